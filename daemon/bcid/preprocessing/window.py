"""What becomes of a trial's stretch of signal."""

from typing import NamedTuple

from bcid.arrays import Floats


class Window(NamedTuple):
    data: Floats
    """(channels, samples) in microvolts, filtered and referenced."""
    end: float
    """The time of the last sample."""
    segment: int
    """Which unbroken stretch of the stream it lies in."""
    first: int
    """The first sample's index in the segment."""
    repaired: tuple[str, ...] = ()
    """The electrodes that were interpolated from the others."""


class Rejection(NamedTuple):
    reason: str
    """A short code."""
    detail: str
    """A sentence that an operator can act on."""
