"""What every reader gives."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats
from bcid.preprocessing.description import StreamDescription

JOIN_SECONDS = 1.0
Markers = list[tuple[float, str]]
Wanted = Callable[[str], bool]
"""Whether a marker starts a trial, which decides between several sources of markers."""


class Annotation(NamedTuple):
    onset: float
    duration: float
    text: str


@dataclass(frozen=True)
class Recording:
    description: StreamDescription
    data: np.ndarray
    """(samples, channels), in the description's units."""
    stamps: Floats
    """Seconds from the first sample, as recorded."""
    markers: Markers
    """(onset, text). From `read_recording` they are `marker_key`s in order of time, with a trigger channel's events."""
    marker_streams: tuple[str, ...] = ()
    """The names of the LSL streams that the markers came from."""
    clock_problem: str | None = None
    """What shows that the stamps are not on the LSL clock."""
    spans: tuple[Annotation, ...] = ()
    """Where the file says that its signal is bad or broken off. `read_recording` has made a gap of each."""
    notes: tuple[str, ...] = ()
    """What a user who misses markers should know about the file."""
    joins: tuple[float, ...] = ()
    """When the signal goes on after each join. `read_recording` has put `JOIN_SECONDS` in there."""

    def time_in_file(self, time: float) -> float:
        """As other programs show it, which put no time in at a join."""
        n_joins = bisect(self.joins, time + JOIN_SECONDS / 2)
        return round(time - JOIN_SECONDS * n_joins, 9) if n_joins else time
