"""One pass over a person's recordings, with a budget of labels and a way of spending it."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bcid.active_learning.gate import Plan
from bcid.engine.pipeline import Pipeline
from bcid.offline.runner import OfflineRunner
from bcid.offline.script import Script, Trial
from bcid.protocol.commands import OpenSelection
from bcid.protocol.events import Event, LabelRequest, Prediction, SelectionEnded, TrialRejected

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


@dataclass
class Choice:
    """What became of a selection."""

    selection_id: str
    file: int
    onset: float
    meant: str | None
    choice: str | None = None
    probability: float | None = None
    n_flashes: int = 0
    """Its trials up to the decision, rejected ones too."""
    has_ended: bool = False
    queried: bool = False


@dataclass
class Pass:
    budget: Budget
    chooser: Chooser
    outcomes: list[Outcome]
    choices: list[Choice]
    n_labels: int = 0

    def rejections(self) -> Counter[str]:
        return Counter(outcome.rejection.reason for outcome in self.outcomes if outcome.rejection)


def held_out(script: Script, holdout: float) -> list[Trial]:
    known = [trial for trial in script.trials if trial.label is not None]
    return known[len(known) - round(holdout * len(known)) :]


def answerable(script: Script, holdout: float) -> list[str]:
    """The trials and selections that may be labelled, in order."""
    forbidden = {name for trial in held_out(script, holdout) for name in (trial.trial_id, trial.selection_id)}
    return [name for name in script.answers if name not in forbidden]


def run_pass(
    pipeline: Pipeline,
    script: Script,
    holdout: float,
    budget: Budget,
    chooser: Chooser = "gate",
    on_trial: Callable[[], None] = lambda: None,
) -> Pass:
    allowed = answerable(script, holdout)
    limit = budget if isinstance(budget, int) else len(allowed)
    by_gate = chooser == "gate" and budget != "all"
    if chooser == "random":
        allowed = np.random.default_rng(limit).permutation(allowed)[:limit].tolist()
    plan = None if budget == "gate" else Plan(limit if by_gate else 0, len(allowed))
    choices = _open_choices(script)
    result = Pass(budget, chooser, [Outcome(trial) for trial in script.trials], list(choices.values()))
    outcomes, may_answer = {outcome.trial.trial_id: outcome for outcome in result.outcomes}, set(allowed)
    answered: set[str] = set()
    with closing(
        OfflineRunner(pipeline if budget == "gate" else replace(pipeline, stopping_rule=None), plan=plan)
    ) as runner:
        for event in runner.play(script):
            if isinstance(event, Prediction) and event.trial_id in outcomes:
                outcomes[event.trial_id].proba, outcomes[event.trial_id].n_labels = event.proba, len(answered)
            elif isinstance(event, TrialRejected) and event.trial_id in outcomes:
                outcomes[event.trial_id].rejection = event
            elif isinstance(event, SelectionEnded):
                choice = choices[event.selection_id]
                choice.choice, choice.has_ended = event.choice, True
                choice.probability = None if event.choice is None else event.proba[event.choice]
            if isinstance(event, Prediction | TrialRejected) and event.trial_id in outcomes:
                on_trial()
                if (own := choices.get(outcomes[event.trial_id].trial.selection_id or "")) and not own.has_ended:
                    own.n_flashes += 1
            name = asks_about(event) if by_gate else resolves(event)
            if name in may_answer and len(answered) < limit and runner.command(script.answers[name])["ok"]:
                answered.add(name)
    for outcome in result.outcomes:
        trial = outcome.trial
        outcome.queried = outcome.proba is not None and not answered.isdisjoint((trial.trial_id, trial.selection_id))
    for choice in result.choices:
        choice.queried = choice.selection_id in answered
    result.n_labels = len(answered)
    return result


def _open_choices(script: Script) -> dict[str, Choice]:
    choices: dict[str, Choice] = {}
    for file, cues in enumerate(script.cues):
        for cue in cues:
            if isinstance(cue.command, OpenSelection):
                name = cue.command.selection_id
                meant = script.answers[name].label if name in script.answers else None
                choices.setdefault(name, Choice(name, file, cue.time, meant))
    return choices


def asks_about(event: Event) -> str:
    return event.trial_id or event.selection_id or "" if isinstance(event, LabelRequest) else ""


def resolves(event: Event) -> str:
    """The trial or selection that can be labelled after this event."""
    if isinstance(event, SelectionEnded):
        return event.selection_id
    return event.trial_id if isinstance(event, Prediction) else ""
