"""From the numbers in a trigger channel to the levels of its port, as amplifiers' programs send them."""

from collections.abc import Callable, Collection

import numpy as np

from bcid.arrays import Floats
from bcid.preprocessing.triggers import line_levels

BIOSEMI_NAMES = {"status", "trig1"}
BIOSEMI_MASK = 0xFFFF
"""BioSemi keeps the amplifier's own state in the bits above the sixteenth."""
EGI_NAME, EGI_IDLE = "din", 0xFFFF
"""EGI's inputs are active low, and some versions of its program pass them on as they are."""
NO_CHANGE = -1
"""Brain Products' programs send a code in the one sample at which the port changes, and this in all others."""
WHOLE = 1e-3
"""A value that is nearer to a whole number is one, and was only scaled by a file."""


class LineLevels:
    """Call it with one channel's chunks in turn."""

    def __init__(self, names: Collection[str], mask: int | None, is_trial: Callable[[str], bool]) -> None:
        names = {name.lower() for name in names}
        self.may_slope = is_biosemi = bool(names & BIOSEMI_NAMES)
        """Whether its program can resample it, with a status so large that float32 holds no fraction beside it."""
        self._mask = BIOSEMI_MASK if mask is None and is_biosemi else mask
        # With a mask, an analogue input's noise is rounded away.
        self._may_smear = is_biosemi or mask is None
        wants_raw = any(is_trial(str(EGI_IDLE ^ (1 << bit))) for bit in range(16))
        self._inverts = EGI_NAME in names and not wants_raw
        self.is_smeared = False
        """Once it is, the levels end: a filter's slopes and ringing pass through other codes."""
        self._last: Floats = np.empty(0)
        self._may_mark_changes, self._marks_changes = True, False
        self._held, self._holds = 0.0, False

    @property
    def is_steady(self) -> bool:
        """Whether more samples like the last can be left out."""
        return len(self._last) == 2 and self._last[0] == self._last[1]

    def __call__(self, column: np.ndarray) -> Floats:
        values = column.astype(np.float64)
        values[~np.isfinite(values)] = 0
        if not len(self._last):
            self._may_mark_changes = values[0] >= NO_CHANGE  # Else the port's top bit is on, and -1 is a code.
        recent = np.concatenate((self._last, values))
        if self._may_smear and (smeared := self._smeared(recent)).any():
            self.is_smeared, values = True, values[: max(0, smeared.argmax() - len(self._last))]
        self._last = recent[-2:]
        self._marks_changes |= self._may_mark_changes and NO_CHANGE in values
        if self._marks_changes and len(values):
            values = self._filled(values)
        if self._inverts:
            values = np.where(values > EGI_IDLE / 2, EGI_IDLE - values, values)
        return line_levels(values, self._mask)

    def _smeared(self, values: Floats) -> np.ndarray:
        """The samples that show it: a second change in a row, to or from a fraction; or a dip below BioSemi's idle."""
        found, steps = np.zeros(len(values), np.bool_), values[1:] - values[:-1]
        if (fraction := np.abs(values - np.rint(values)) > WHOLE).any():
            moves_on = (steps[1:] != 0) & (steps[:-1] != 0) & (values[2:] != values[:-2])
            found[2:] = moves_on & (fraction[1:-1] | fraction[2:])
        if self.may_slope and (steps < 0).any():
            found[1:] |= (steps < 0) & (steps > -256) & (np.diff(values // (BIOSEMI_MASK + 1)) < 0)
        return found

    def _filled(self, values: Floats) -> Floats:
        """A code lasts until the next change, once the channel has shown that it also marks the returns to zero."""
        is_change = values != NO_CHANGE
        changes = np.append(self._held, values[is_change])
        lasting = changes[np.cumsum(is_change)]
        if not self._holds:
            returns = np.flatnonzero(is_change)[(changes[1:] == 0) & (changes[:-1] > 0)]
            self._holds = bool(len(returns))
            before = slice(returns[0] if self._holds else None)
            lasting[before] *= is_change[before]
        self._held = changes[-1]
        return lasting
