"""What every reader gives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bcid.arrays import Floats
from bcid.preprocessing.description import StreamDescription

Markers = list[tuple[float, str]]
Wanted = Callable[[str], bool]
"""Whether a marker starts a trial, which decides between several sources of markers."""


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
