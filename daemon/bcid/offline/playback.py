"""Plays recordings through the engine and answers their labels: all of them, or one pass's budget."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bcid.active_learning.gate import Plan
from bcid.config.sections import TrialSettings
from bcid.engine.pipeline import Pipeline
from bcid.io.recordings.spans import is_marked_bad
from bcid.offline.dataset import Dataset, Trial
from bcid.offline.runner import OfflineRunner
from bcid.protocol.commands import OpenSelection
from bcid.protocol.events import Event, LabelRequest, Prediction, SelectionEnded, TrialRejected
from bcid.storage.store import Store

Budget = int | Literal["all", "gate"]
"""A number of labels, every one allowed, or as many as the configured gate and stopping rule ask for."""
Chooser = Literal["gate", "random", "first"]


@dataclass
class Outcome:
    trial: Trial
    proba: dict[str, float] | None = None
    rejection: TrialRejected | None = None
    queried: bool = False
    n_labels: int = 0
    """How many answers the model had when it predicted."""
    seconds: float | None = None


@dataclass
class Choice:
    """What became of a selection."""

    selection_id: str
    file: int
    onset: float
    meant: str | None
    ended: SelectionEnded | None = None
    n_flashes: int = 0
    """Its trials up to the decision, rejected ones too."""
    queried: bool = False

    @property
    def is_right(self) -> bool:
        return self.ended is not None and self.ended.choice == self.meant


@dataclass
class Pass:
    budget: Budget
    outcomes: list[Outcome]
    choices: list[Choice]
    n_labels: int


def rejections(outcomes: list[Outcome]) -> Counter[str]:
    return Counter(outcome.rejection.reason for outcome in outcomes if outcome.rejection)


def _explained(rejection: TrialRejected, trial: Trial, dataset: Dataset, window: TrialSettings) -> TrialRejected:
    """The engine sees a gap where a file marks its signal as bad."""
    spans = dataset.recordings[trial.file].spans if rejection.reason == "gap" else ()
    for span in filter(is_marked_bad, spans):
        if span.onset < trial.onset + window.stop and span.onset + span.duration >= trial.onset + window.start:
            return replace(rejection, reason="marked_bad", message=f"The file marks this signal as {span.text!r}.")
    return rejection


def _resolved_id(event: Event) -> str | None:
    """The trial or selection that can be labelled after this event."""
    if isinstance(event, SelectionEnded):
        return event.selection_id
    return event.trial_id if isinstance(event, Prediction) else None


def play_and_label(
    runner: OfflineRunner,
    dataset: Dataset,
    pick: Callable[[Event], str | None] = _resolved_id,
) -> Iterator[tuple[Event, str | None]]:
    """Each event, and the trial or selection that was labelled upon it. `pick` names the one to label, if any."""
    for event in runner.play(dataset):
        name = pick(event) or ""
        yield event, name if name in dataset.answers and runner.command(dataset.answers[name])["ok"] else None


def held_out(dataset: Dataset, holdout: float) -> list[Trial]:
    known = [trial for trial in dataset.trials if trial.label is not None]
    return known[len(known) - round(holdout * len(known)) :]


def answerable(dataset: Dataset, holdout: float) -> list[str]:
    """The trials and selections that may be labelled, in order."""
    forbidden = {name for trial in held_out(dataset, holdout) for name in (trial.trial_id, trial.selection_id)}
    return [name for name in dataset.answers if name not in forbidden]


def run_pass(
    pipeline: Pipeline,
    dataset: Dataset,
    holdout: float,
    budget: Budget,
    chooser: Chooser = "gate",
    on_trial: Callable[[], None] = lambda: None,
    read_store: Callable[[Store], None] | None = None,
) -> Pass:
    """With `read_store`, the store keeps the signal, and is handed over at the end."""
    allowed = answerable(dataset, holdout)
    limit = budget if isinstance(budget, int) else len(allowed)
    by_gate = chooser == "gate" and budget != "all"
    if chooser == "random":
        allowed = np.random.default_rng(limit).permutation(allowed)[:limit].tolist()
    plan = None if budget == "gate" else Plan(limit if by_gate else 0, len(allowed))
    outcomes, choices = {trial.trial_id: Outcome(trial) for trial in dataset.trials}, _open_choices(dataset)
    may_answer, answered = set(allowed), set[str]()

    def pick(event: Event) -> str | None:
        asked = event.trial_id or event.selection_id if isinstance(event, LabelRequest) else None
        name = asked if by_gate else _resolved_id(event)
        return name if name in may_answer and len(answered) < limit else None

    pipeline = pipeline if budget == "gate" else replace(pipeline, stopping_rule=None)
    with closing(OfflineRunner(pipeline, plan=plan, lasting=read_store is not None)) as runner:
        runner.handler.trainer.defer_updates()
        for event, labelled in play_and_label(runner, dataset, pick):
            if isinstance(event, SelectionEnded):
                choices[event.selection_id].ended = event
            elif isinstance(event, Prediction | TrialRejected) and (outcome := outcomes.get(event.trial_id)):
                on_trial()
                if isinstance(event, Prediction):
                    outcome.proba, outcome.n_labels, outcome.seconds = event.proba, len(answered), event.seconds
                else:
                    outcome.rejection = _explained(event, outcome.trial, dataset, pipeline.config.trial)
                if (own := choices.get(outcome.trial.selection_id or "")) and not own.ended:
                    own.n_flashes += 1
            if labelled:
                answered.add(labelled)
        if read_store:
            read_store(runner.store)
    for outcome in outcomes.values():
        trial = outcome.trial
        outcome.queried = outcome.proba is not None and not answered.isdisjoint((trial.trial_id, trial.selection_id))
    for choice in choices.values():
        choice.queried = choice.selection_id in answered
    return Pass(budget, list(outcomes.values()), list(choices.values()), len(answered))


def _open_choices(dataset: Dataset) -> dict[str, Choice]:
    choices: dict[str, Choice] = {}
    for file, timeline in enumerate(dataset.timeline):
        for timed in timeline:
            if isinstance(timed.command, OpenSelection):
                name = timed.command.selection_id
                meant = dataset.answers[name].label if name in dataset.answers else None
                choices.setdefault(name, Choice(name, file, timed.time, meant))
    return choices
