"""A session's selections: which are open, and when each ends."""

import math
from collections import OrderedDict
from dataclasses import dataclass

from bcid.arrays import Floats
from bcid.engine.pipeline import Pipeline
from bcid.engine.trial_queue import Announced
from bcid.errors import Refusal
from bcid.paradigms.selection import TINY, Evidence, PredictedTrial, Standing
from bcid.protocol.commands import OpenSelection
from bcid.protocol.events import SelectionReason

MAX_OPEN = 64
REMEMBERED = 1000


@dataclass
class Selection:
    definition: OpenSelection
    evidence: Evidence
    n_trials: int = 0
    n_resolved: int = 0
    n_waiting: int = 0
    last_trial: float | None = None
    finishing: bool = False


@dataclass(frozen=True)
class Outcome:
    definition: OpenSelection
    choice: str | None
    reason: SelectionReason
    proba: Floats
    n_trials: int
    n_attempts: int
    """How many trials it counts for between spot checks."""


class Selections:
    def __init__(self, pipeline: Pipeline, stored: list[tuple[OpenSelection, bool]]) -> None:
        self._settings, self._selector = pipeline.config.selection, pipeline.selector()
        self._known = OrderedDict((definition.selection_id, definition) for definition, _ in stored)
        self._open = {each.selection_id: self._start(each) for each, ended in stored if not ended}

    def knows(self, selection_id: str) -> bool:
        return selection_id in self._known

    def open(self, definition: OpenSelection) -> bool:
        """False for a retry."""
        name = definition.selection_id
        if name in self._known:
            if self._known[name] != definition:
                raise Refusal("duplicate_id", f"this session already has another selection {name!r}")
            return False
        self._selector.check(definition)
        if len(self._open) >= MAX_OPEN:
            raise Refusal("busy", f"{MAX_OPEN} selections are open; finish or cancel some")
        self._known[name], self._open[name] = definition, self._start(definition)
        if len(self._known) > REMEMBERED + MAX_OPEN:
            del self._known[next(known for known in self._known if known not in self._open)]
        return True

    def check_trial(self, selection_id: str | None, lit: tuple[str, ...] | None) -> None:
        if selection_id is None:
            if lit is not None:
                raise Refusal("bad_command", "lit: needs a selection_id")
            return
        options = self._definition(selection_id).options
        self._selector.check_trial(lit)
        if unknown := set(lit or ()).difference(options):
            raise Refusal("unknown_option", f"lit: {unknown.pop()!r} is not among the options")

    def has_ended(self, selection_id: str | None) -> bool:
        return selection_id in self._known and selection_id not in self._open

    def announced(self, trial: Announced) -> None:
        if selection := self._open.get(trial.selection_id or ""):
            selection.n_waiting += 1

    def is_sure(self, trial: Announced, proba: Floats) -> bool:
        """Whether a running trial may end with this prediction: for its selection's sake, or else for its own."""
        confidence = self._settings.confidence
        if selection := self._open.get(trial.selection_id or ""):
            confidence = selection.definition.confidence or confidence
            if standing := self._selector.preview(selection.evidence, proba):
                return _is_confident(standing, int(standing.proba.argmax()), confidence)
        return min(max(proba.tolist()), 1 - TINY) >= confidence

    def resolve(self, trial: Announced, now: float, predicted: PredictedTrial | None) -> Outcome | None:
        """A flash still in flight when its selection ended changes nothing. A rejected trial adds no evidence."""
        selection = self._open.get(trial.selection_id or "")
        if selection is None:
            return None
        selection.n_waiting -= 1
        selection.n_resolved += 1
        selection.last_trial = now
        if predicted is not None:
            selection.n_trials += 1
            selection.evidence.add(predicted)
        return self._conclude(selection)

    def finish(self, selection_id: str) -> Outcome | None:
        self._definition(selection_id)
        if selection := self._open.get(selection_id):
            selection.finishing = True
            return self._conclude(selection)
        return None

    def cancel(self, selection_id: str) -> Outcome | None:
        self._definition(selection_id)
        selection = self._open.get(selection_id)
        return self._end(selection, None, "cancelled") if selection else None

    def cancel_all(self) -> list[Outcome]:
        return [self._end(selection, None, "cancelled") for selection in list(self._open.values())]

    def next_idle(self, now: float) -> Outcome | None:
        """Ends one selection whose trials have stopped coming."""
        for name, each in self._open.items():
            if (
                not each.n_waiting
                and each.last_trial is not None
                and now - each.last_trial > self._settings.idle_seconds
            ):
                return self.finish(name)
        return None

    def _definition(self, selection_id: str) -> OpenSelection:
        if selection_id not in self._known:
            raise Refusal("unknown_selection", f"this session has no selection {selection_id!r}")
        return self._known[selection_id]

    def _start(self, definition: OpenSelection) -> Selection:
        return Selection(definition, self._selector.open(definition))

    def _conclude(self, selection: Selection) -> Outcome | None:
        definition, standing = selection.definition, selection.evidence.standing()
        best, confidence = int(standing.proba.argmax()), definition.confidence or self._settings.confidence
        choice = definition.options[best] if best < len(definition.options) else None
        if selection.n_trials and _is_confident(standing, best, confidence):
            return self._end(selection, choice, "confident")
        at_limit = selection.n_resolved >= (definition.max_trials or self._settings.max_trials)
        if at_limit or (selection.finishing and not selection.n_waiting):
            proba = self._selector.guess(standing, best)
            return self._end(selection, None if proba is None else choice, "limit", proba)
        return None

    def _end(
        self, selection: Selection, choice: str | None, reason: SelectionReason, proba: Floats | None = None
    ) -> Outcome:
        del self._open[selection.definition.selection_id]
        proba = selection.evidence.standing().proba if proba is None else proba
        n_attempts = self._selector.close(selection.evidence, choice, selection.n_trials)
        return Outcome(selection.definition, choice, reason, proba, selection.n_trials, n_attempts)


def _is_confident(standing: Standing, best: int, confidence: float) -> bool:
    """The EEG alone must show attention, and give at least half of the log odds that `confidence` asks for."""
    # A probability can round to 1, but a confidence of 1 asks for every trial.
    if min(standing.proba[best], 1 - TINY) < confidence or not standing.stands_out[best]:
        return False
    return standing.lead(best) > max(math.log(confidence / (1 - confidence)) / 2, TINY)
