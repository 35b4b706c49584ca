"""Events from a trigger channel."""

from collections import deque

import numpy as np

from bcid.preprocessing.clock import SampleClock
from bcid.preprocessing.markers import marker_key

BIOSEMI_NAMES = ("status", "trig1")


class TriggerReader:
    """An event is a change to a code above zero. It is reported once its sample's time is settled."""

    def __init__(self, name: str) -> None:
        # BioSemi keeps the amplifier's own state in the bits above the sixteenth.
        self._modulus = 2**16 if name.lower() in BIOSEMI_NAMES else None
        self._last: float | None = None
        self._waiting: deque[tuple[int, str]] = deque()

    def read(self, column: np.ndarray, clock: SampleClock) -> list[tuple[float, str]]:
        """`column` holds the samples that `clock` has just been given, or none."""
        if len(column) and (self._last is None or (column != self._last).any()):
            self._find(column, clock.count - len(column))
        events = []
        while self._waiting and self._waiting[0][0] < clock.settled:
            index, code = self._waiting.popleft()
            if segment := clock.segment_of(index):
                events.append((clock.time_of(segment, index), code))
        return events

    def _find(self, column: np.ndarray, first: int) -> None:
        # A level that is there from the start is the line's idle state, or an event whose onset was missed.
        levels = np.concatenate(([column[0] if self._last is None else self._last], column), dtype=np.float64)
        levels[~np.isfinite(levels)] = 0
        self._last = levels.item(-1)
        codes = levels % self._modulus if self._modulus else levels
        for index in np.flatnonzero((codes[1:] != codes[:-1]) & (codes[1:] > 0)).tolist():
            self._waiting.append((first + index, marker_key(round(codes.item(index + 1), 6))))
