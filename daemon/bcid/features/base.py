"""What the engine asks of a feature extractor."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from bcid.arrays import Floats, NamedArrays


@dataclass(frozen=True)
class TrialLayout:
    """The shape and meaning of the windows that an extractor is built for."""

    channels: tuple[str, ...]
    rate: float
    n_samples: int
    start: float
    """Seconds from the onset to the window's first sample."""
    classes: tuple[str, ...]
    frequencies: Mapping[str, float] = field(default_factory=dict)
    """Stimulus frequency in Hz by class, for SSVEP."""


class Extractor(ABC):
    """Turns a window into a feature row, in two steps: a summary, then a row relative to the alignment.

    The alignment is what a sitting's trials have taught without labels. An extractor keeps no state of its own and
    never changes its arguments, so the engine can store, restore and share alignments. Only `summarize` and `row`
    stand between a trial's last sample and its prediction.
    """

    def __init__(self, layout: TrialLayout) -> None:
        self.layout = layout

    @abstractmethod
    def summarize(self, window: Floats) -> Floats:
        """What matters of one filtered window of shape (channels, samples), in microvolts."""

    def start(self, previous: NamedArrays | None) -> NamedArrays:
        """The alignment that a sitting begins with, given the one that the person's last sitting ended with."""
        return {}

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        """The alignment after one more trial, labelled or not."""
        return alignment

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        """The feature row, of shape (features,)."""
        return summary.ravel()
