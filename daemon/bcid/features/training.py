"""What an extractor may learn from. It all comes from the store, and no guess in it counts as a label."""

from collections.abc import Mapping
from typing import NamedTuple

from bcid.arrays import Floats, Ints

UNLABELLED = -1


class PastSelection(NamedTuple):
    options: tuple[str, ...]
    prior: Mapping[str, float] | None
    classes: Mapping[str, str] | None
    label: str | None
    choice: str | None
    """The decoder's own, which may be wrong."""
    probability: float | None
    trials: Ints
    """Indices into the training set's `rows`."""
    lit: list[tuple[str, ...]]
    """For each of those trials."""


class TrainingSet(NamedTuple):
    rows: Floats
    """Of the latest trials, in order, labelled or not."""
    labels: Ints
    """Each one's class index, or `UNLABELLED`."""
    proba: Floats
    """As each was predicted."""
    sessions: Ints
    """Numbers that rise from one session to the next."""
    selections: list[PastSelection]
    """Those among the trials that have ended, for an extractor that learns from choices."""
    labelled_rows: Floats
    """Of every label, however old, in the order given, for an extractor that learns from labels."""
    y: Ints
    labelled_sessions: Ints
