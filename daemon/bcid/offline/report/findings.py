"""What a report shows, gathered from a profile's store or from an evaluation."""

import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import mne
import numpy as np

from bcid.arrays import Floats, Ints
from bcid.config.schema import Config
from bcid.engine.pipeline import Pipeline
from bcid.offline.borrowing import borrow_profile
from bcid.offline.epochs import epochs_of_recordings, epochs_of_store
from bcid.offline.evaluate import CHOOSER_NAMES, Evaluation, stretches
from bcid.offline.passes import Budget, answerable
from bcid.offline.scoring import Score, describe_gaps, score, tabulate
from bcid.offline.script import Script
from bcid.storage.store import stack
from bcid.worker.rebuild import reconcile

ALL_TRIALS = "all trials, each predicted before its label was seen"
Curve = list[tuple[float, Score | None]]


@dataclass
class Findings:
    title: str
    config: Config
    facts: dict[str, str]
    scope: str
    """Which trials the scores are of."""
    overall: Score | None
    proba: Floats
    y: Ints
    rejected: np.ndarray
    """Of the scored trials. A rejected one has the class rates as its probabilities."""
    n_trials: int
    n_labels: int
    rejections: Counter[str]
    epochs: mne.EpochsArray | None
    curves: dict[str, dict[str, Curve]] = field(default_factory=dict)
    """By what they run against, and then by name."""


def of_profile(pipeline: Pipeline) -> Findings:
    name, store = borrow_profile(pipeline, with_signal=True)
    with closing(store):
        reconcile(store, pipeline, name)
        sessions, montage = store.sessions(), store.channel_layout()
        rejections, n_trials = Counter[str](), 0
        for trial in (trial for session in sessions for trial in store.trials(session["key"])):
            n_trials += 1
            rejections.update([trial["reason"]] if trial["reason"] else [])
        n_asked = sum(store.tally(session["key"]).n_asked for session in sessions)
        labelled = sorted(store.labelled(), key=lambda trial: trial["key"])
        epochs = epochs_of_store(store, pipeline)
    proba = stack(labelled, "proba", len(pipeline.classes))
    y = np.array([pipeline.classes.index(trial["label"]) for trial in labelled], dtype=np.intp)
    days = dict.fromkeys(
        time.strftime("%Y-%m-%d", time.localtime(each["started"])) for each in sessions[:1] + sessions[-1:]
    )
    facts = {"Sessions": f"{len(sessions)}, {' to '.join(days)}" if sessions else "none"}
    facts |= {"Signal": _signal(montage.channels, montage.rate)} if montage else {}
    scope = "Scores are of the labelled trials, each as it was predicted before its label was seen."
    if n_asked:
        scope += " The gate asks about doubtful trials, so they are likely to understate the decoder."
    if len(y) and (gaps := describe_gaps(y, pipeline.classes)):
        scope += f" {gaps}"
    runs = stretches([trial["label"] for trial in labelled], pipeline.classes)
    curve = [((first + stop + 1) / 2, score(proba[first:stop], y[first:stop])) for first, stop in runs]
    return Findings(
        title=f"Profile {name}",
        config=pipeline.config,
        facts=facts,
        scope=scope,
        overall=score(proba, y),
        proba=proba,
        y=y,
        rejected=np.zeros(len(y), np.bool_),
        n_trials=n_trials,
        n_labels=len(y),
        rejections=rejections,
        epochs=epochs,
        curves={"labelled trials, in order": {"as predicted": curve}},
    )


def default_budgets(script: Script, holdout: float) -> list[Budget]:
    n = len(answerable(script, holdout))
    return ["gate", *dict.fromkeys((0, n // 16, n // 8, n // 4, n // 2)), "all"]


def of_evaluation(pipeline: Pipeline, evaluation: Evaluation) -> Findings:
    """All but the curve against labels are of the first budget's pass."""
    script, main = evaluation.script, evaluation.passes[0]["gate"]
    epochs = epochs_of_recordings(pipeline, script)
    facts = {"Recordings": f"{', '.join(path.name for path in script.paths)} ({script.seconds / 60:.1f} min)"}
    facts |= {"Signal": _signal(epochs.ch_names, epochs.info["sfreq"])} if epochs is not None else {}
    scored = evaluation.scored_outcomes(main)
    which = f"the last {len(scored)} trials, which were never labelled" if evaluation.holdout else ALL_TRIALS
    spent = " that the configured gate asked for" if main.budget == "gate" else ""
    scope = f"Scores are of {which}, with {main.n_labels} labels{spent}."
    proba, y = evaluation.scored(main)
    rejected = np.array([outcome.proba is None for outcome in scored if outcome.trial.label is not None])
    guesses = f"Rejected trials ({rejected.sum()}) count as guesses at the class rates." if rejected.any() else None
    scope = " ".join(filter(None, (scope, guesses, describe_gaps(y, pipeline.classes), evaluation.doubt)))
    by_labels: dict[str, Curve] = {}
    ladder = [group for group in evaluation.passes if group["gate"].budget != "gate"]
    for group in sorted(ladder, key=lambda group: group["gate"].n_labels):
        # Where all labels are taken, or none, there is no choice to make.
        for chooser in CHOOSER_NAMES if any(len(each) > 1 for each in evaluation.passes) else group:
            one = group.get(chooser, group["gate"])
            by_labels.setdefault(CHOOSER_NAMES[chooser], []).append((one.n_labels, score(*evaluation.scored(one))))
    by_trials = {
        CHOOSER_NAMES[chooser]: [
            ((first + stop + 1) / 2, score(*tabulate(one.outcomes[first:stop], pipeline.classes)))
            for first, stop in stretches([trial.label for trial in script.trials], pipeline.classes)
        ]
        for chooser, one in evaluation.passes[0].items()
    }
    return Findings(
        title="Evaluation of recordings",
        config=pipeline.config,
        facts=facts,
        scope=scope,
        overall=score(proba, y),
        proba=proba,
        y=y,
        rejected=rejected,
        n_trials=len(main.outcomes),
        n_labels=main.n_labels,
        rejections=main.rejections(),
        epochs=epochs,
        curves={**({"labels": by_labels} if ladder[1:] else {}), f"trials, with {main.n_labels} labels": by_trials},
    )


def _signal(channels: tuple[str, ...], rate: float) -> str:
    return f"{len(channels)} channels at {rate:g} Hz: {', '.join(channels)}"
