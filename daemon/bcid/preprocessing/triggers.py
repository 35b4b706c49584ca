"""Events from a trigger channel.

As in `mne.find_events`, every rise of the line is an event. Where MNE passes over every fall, a fall is an event here
if its code is new in the pulse, which lasts until the line is idle again: 2 then 1 gives both, and 1, 9, 1 gives no
second 1. A line that is never idle has one long pulse, so a code's return can be an event too.
"""

from collections.abc import Callable, Collection

import numpy as np

from bcid.arrays import Floats
from bcid.preprocessing.markers import marker_key

MAX_CODES = 256
LONG_PULSE_SECONDS = 1.5
"""From then on, a code that returns after another trial's code is an event."""
LONG_ABSENCE_SECONDS = 2.0
"""So is a code that was off for this long, which is more than a button press takes."""


def line_levels(column: np.ndarray, mask: int | None) -> Floats:
    """A negative value is a port's unsigned 16 or 32 bits, sent as a signed number."""
    levels = column.astype(np.float64)
    levels[~(np.abs(levels) < 2**53)] = 0
    if mask is not None:
        return (np.rint(levels).astype(np.int64) & mask).astype(np.float64)
    return np.where(levels > -1, np.maximum(levels, 0), levels % np.where(levels < -(2**15), 2**32, 2**16))


def mask_advice(seen: Collection[str], wanted: Collection[str]) -> str | None:
    """What to tell the user if no code that was seen is a wanted one, but some would be without their high bits."""
    if any(code in wanted for code in seen):
        return None
    for mask in (2**bits - 1 for bits in (16, 8, 7, 6, 5, 4, 3, 2)):
        for code in seen:
            if code.isdecimal() and (masked := int(code) & mask) and str(masked) in wanted:
                return (
                    f"The trigger code {code} (0x{int(code):X}) is {masked} with higher bits set."
                    f" To ignore those bits, set stream.trigger_mask = 0x{mask:X}."
                )
    return None


class OnsetFinder:
    """Finds (sample, code) in a line's levels, in any chunking. A code is judged once its next sample is there."""

    def __init__(
        self, idle: float, rate: float, is_trial: Callable[[str], bool] | None = None, may_slope: bool = False
    ) -> None:
        """If it `may_slope`, one sample on the way from one level to another is no code."""
        self.idle = self._level = self._previous = idle
        """The level at the start, until the line has been at zero."""
        self._rate, self._is_trial, self._may_slope = rate, is_trial, may_slope
        self._pulse: dict[float, int] = {}
        """The levels of this pulse, each with the sample at which the line last left it."""
        self._pulse_start, self._last_trial = 0, -1
        self._added = (0, 0.0)
        """The latest change's sample, and the bits that it added to another code."""
        self._unjudged: int | None = None

    @property
    def is_judged(self) -> bool:
        return self._unjudged is None

    def find(self, levels: Floats, first: int) -> list[tuple[int, str]]:
        onsets = []
        for index in np.flatnonzero(np.diff(levels, prepend=self._level)).tolist():
            level = levels.item(index)
            if self._unjudged == first + index - 1 and self._is_transition(level):
                self._unjudged = None
            onsets += self.flush()
            self._level, self._unjudged = level, first + index
        if self._unjudged != first + len(levels) - 1:
            onsets += self.flush()
        return onsets

    def flush(self) -> list[tuple[int, str]]:
        if (index := self._unjudged) is None:
            return []
        level, previous = self._level, self._previous
        code, before = (marker_key(round(each, 6)) for each in (level, previous))
        is_trial, was_trial = (bool(self._is_trial and self._is_trial(each)) for each in (code, before))
        stays_on = round(previous) & round(level) == round(level)
        if previous == self.idle and not was_trial:
            self._pulse, self._pulse_start = {}, index
        if len(self._pulse) > MAX_CODES:  # An analogue channel has any number of levels.
            del self._pulse[next(iter(self._pulse))]
        self._pulse[previous] = index
        is_onset = level > previous or (level > 0 and self._is_new(level, index, stays_on))
        # A cue that came while a button was held shows only when the button is let go.
        onset = self._added[0] if is_trial and not was_trial and level == self._added[1] else index
        adds_bits = previous and round(previous) & round(level) == round(previous)
        self._added = (index, level - previous if adds_bits else 0.0)
        if is_onset and is_trial:
            self._last_trial = index
        if not level:
            self.idle = 0.0
        self._previous, self._unjudged = level, None
        return [(onset, code)] if is_onset else []

    def _is_new(self, level: float, index: int, stays_on: bool) -> bool:
        if (left := self._pulse.get(level)) is None:
            return True
        if self._last_trial >= left and index - self._pulse_start >= LONG_PULSE_SECONDS * self._rate:
            return True
        return not stays_on and index - left >= LONG_ABSENCE_SECONDS * self._rate

    def _is_transition(self, following: float) -> bool:
        """A port's bits do not all change at once, so one sample between two codes can hold some bits of each."""
        if following == self._previous or not self._level:
            return False
        if self._may_slope and (self._level - self._previous) * (following - self._level) > 0:
            return True
        return not round(self._level) & ~(round(self._previous) | round(following))
