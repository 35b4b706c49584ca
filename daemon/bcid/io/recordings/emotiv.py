"""What the extra columns of an Emotiv export, in CSV or EDF, say about its markers and samples."""

import numpy as np

from bcid.arrays import Floats
from bcid.io.recordings.recording import Annotation

LONGEST_FILL_SECONDS = 0.05
"""A few interpolated samples are usual, and change little."""


def interval_ends(index: Floats, kind: Floats) -> np.ndarray:
    """Which rows close an interval, from `MarkerIndex` and `MarkerType`. They repeat its value, but are no cue."""
    index, kind = np.nan_to_num(index), np.nan_to_num(kind)
    runs = np.cumsum(np.diff(index, prepend=index[:1]) != 0)
    _, firsts, numbers = np.unique(index, return_index=True, return_inverse=True)
    comes_again = (index != 0) & (runs != runs[firsts][numbers])
    return (index < 0) | (kind < 0) | (comes_again & (kind != 1))


def filled_spans(interpolated: Floats, stamps: Floats, rate: float) -> list[Annotation]:
    """Where the program has made up the samples that the headset lost."""
    edges = np.flatnonzero(np.diff(interpolated > 0.5, prepend=False, append=False)).reshape(-1, 2)
    return [
        Annotation(stamps.item(first), (end - first) / rate, "BAD_interpolated")
        for first, end in edges.tolist()
        if end - first > LONGEST_FILL_SECONDS * rate
    ]
