"""Keeps recentring from absorbing a class that is held in continuous control, or repeated in menus.

Recentring assumes that the classes take turns. In menus, only trials that do so are counted. In continuous control,
once a class has led for long, its windows are taken back out of the alignment and wait. The last few are counted when
it is no longer held.

The state is stored in the alignment, and follows from the summaries and the predictions alone.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bcid.arrays import Floats, NamedArrays

if TYPE_CHECKING:
    from bcid.features.base import Extractor

MAX_HOLD_SECONDS = 180.0
"""A shifted electrode looks like a class that is held for ever. After this long it is taken for one."""
MAX_REPEATS = 250
"""The same limit for menus, in trials."""
PREFIX, BEFORE, FORMER = "hold.", "before.", "former."
NONE = -1
"""In place of a class's index."""
LEAST_LEAD = 0.1
"""How far above chance a class's probability must be for it to count as held."""
LEAST_REST = 0.5
"""Rest also leads when the decoder merely cannot tell, so it needs this probability too."""
RECENT_WINDOWS, USUAL_WINDOWS = 2, 8
"""The memory of a run's two moving averages. One stray window should not end it, and drift should move both alike."""
JUMP = 0.3
"""A recent probability this far from the usual one ends a run."""
LEAST_WINDOWS = 8
"""Shorter runs come by chance, and recentring on them does good. A run that gets this long is taken back out."""
FIRST_WINDOWS = 4
"""A run that begins this early in a profile is no hold: it may only show that the centre is still to be found."""
MAX_WAITING = 8


def may_be_held(is_continuous: bool, selection_id: str | None, lit: Collection[str]) -> bool:
    """Whether the person may keep to one class from trial to trial: in continuous control, and in a menu."""
    return is_continuous or (selection_id is not None and not lit)


def skip_repeats(extractor: "Extractor", alignment: NamedArrays, summary: Floats, proba: Floats) -> NamedArrays:
    """A menu's trial is left out if it has the class of the last one that counted, so the centre stays balanced."""
    last, n_repeats = alignment.get(PREFIX + "repeats", (NONE, 0))
    own, leader = without_hold(alignment), Run(1, proba, proba).leader(NONE)
    n_repeats = n_repeats + 1 if leader in (last, NONE) else 0
    if leader == NONE or not 0 < n_repeats <= MAX_REPEATS:
        own = extractor.adapt(own, summary)
    return {**own, PREFIX + "repeats": np.array([last if leader == NONE else leader, n_repeats])}


class Run(NamedTuple):
    """Consecutive windows with much the same probabilities."""

    length: int
    usual: Floats
    recent: Floats

    def leader(self, rest: int) -> int:
        best = int(self.usual.argmax())
        least = max(1 / len(self.usual) + LEAST_LEAD, LEAST_REST if best == rest else 0)
        return best if self.usual[best] >= least else NONE

    def then(self, proba: Floats, rest: int) -> Self:
        """This run one window longer, or a new one."""
        leader, chance = self.leader(rest), 1 / len(proba)
        recent = self.recent + (proba - self.recent) / RECENT_WINDOWS
        # A weak movement ends with less than a jump.
        let_go = leader != rest and recent[leader] - chance < (self.usual[leader] - chance) / 2
        if leader == NONE or let_go or abs(recent - self.usual).max() >= JUMP:
            return type(self)(1, proba, proba)
        usual = self.usual + (proba - self.usual) / min(self.length + 1, USUAL_WINDOWS)
        return type(self)(self.length + 1, usual, recent)


class Hold:
    """One window's step, on the state that an alignment holds."""

    def __init__(self, extractor: "Extractor", alignment: NamedArrays) -> None:
        self._extractor, layout = extractor, extractor.layout
        self._rest = next((i for i, name in enumerate(layout.classes) if layout.roles.get(name) == "rest"), NONE)
        self._own, state = without_hold(alignment), _under(PREFIX, alignment)
        self._run = Run(int(state["length"]), state["usual"], state["recent"]) if "length" in state else None
        self._counted = list(state.get("counted", ()))
        """The summaries of a run that is still too short to be a hold."""
        self._before = _under(BEFORE, state)
        """The alignment without them."""
        self._waiting = list(state.get("waiting", ()))
        self._classes = list(state.get("classes", ()))
        """The class that was held in each waiting window."""
        self._n_held = int(state.get("n_held", 0))
        self._n_seen = int(state.get("n_seen", 0)) + 1
        self._had_centre = bool(state.get("had_centre", bool(self._own)))
        self._former = _under(FORMER, state)
        """The alignment from before a hold outlasted its limit and was absorbed."""

    def step(self, summary: Floats, proba: Floats) -> NamedArrays:
        run = self._run.then(proba, self._rest) if self._run else Run(1, proba, proba)
        leader = run.leader(self._rest)
        if self._former and leader != NONE and self._classes[-1:] != [leader]:
            self._undo_absorption(summary)
        if run.length == 1:
            self._before, self._counted = self._own, []
        goes_on = self._classes[-1:] == [leader]
        if self._waiting and self._classes[0] != leader:
            self._release_one()
        if goes_on:
            self._hold(summary, leader)
        elif leader != NONE and self._is_hold(run):
            self._own, self._n_held = self._before, 0
            for each in (*self._counted, summary):
                self._hold(each, leader)
        else:
            self._own = self._extractor.adapt(self._own, summary)
            self._counted = [*self._counted, summary][-LEAST_WINDOWS:]
        state = {
            **run._asdict(),
            **{BEFORE + key: value for key, value in self._before.items()},
            **{FORMER + key: value for key, value in self._former.items()},
            "had_centre": self._had_centre,
            "counted": self._counted,
            "waiting": self._waiting,
            "classes": self._classes,
            "n_held": self._n_held,
            "n_seen": self._n_seen,
        }
        return {**self._own, **{PREFIX + key: np.asarray(value) for key, value in state.items()}}

    def _is_hold(self, run: Run) -> bool:
        if not self._had_centre:
            return LEAST_WINDOWS <= run.length <= self._n_seen - FIRST_WINDOWS
        # A session's first windows move the centre so far that a run would fade before it was long enough.
        return run.length >= LEAST_WINDOWS or self._n_seen <= LEAST_WINDOWS

    def _undo_absorption(self, summary: Floats) -> None:
        """A signal that is back nearer the former centre shows that it was a hold after all."""
        former, own = (np.linalg.norm(self._extractor.row(each, summary)) for each in (self._former, self._own))
        if former < own:
            self._own, self._before, self._former = self._former, self._former, {}
            self._counted, self._waiting, self._classes = [], [], []

    def _hold(self, summary: Floats, leader: int) -> None:
        self._n_held += 1
        if leader == self._rest:
            self._own = self._extractor.adapt_at_rest(self._own, summary, self._n_held)
        if leader == self._rest or self._n_held * self._extractor.layout.duration <= MAX_HOLD_SECONDS:
            self._waiting = [*self._waiting, summary][-MAX_WAITING:]
            self._classes = [*self._classes, leader][-MAX_WAITING:]
        else:
            self._former = self._former or self._own
            self._own = self._extractor.adapt(self._own, summary)
        self._before, self._counted = self._own, []

    def _release_one(self) -> None:
        """One a window, so that a moment's doubt within a hold costs little."""
        summary, self._classes = self._waiting.pop(0), self._classes[1:]
        self._own, self._before = (self._extractor.adapt(each, summary) for each in (self._own, self._before))
        self._n_held //= 2


def without_hold(alignment: NamedArrays) -> NamedArrays:
    return {key: value for key, value in alignment.items() if not key.startswith(PREFIX)}


def _under(prefix: str, arrays: NamedArrays) -> NamedArrays:
    return {key.removeprefix(prefix): value for key, value in arrays.items() if key.startswith(prefix)}
