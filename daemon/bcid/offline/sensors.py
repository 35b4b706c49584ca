"""Which channels of a stream that has no labels look like other sensors than electrodes."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from bcid.preprocessing.quality import ChannelHealth

ALIKE, UNLIKE = 3.0, 5.0
"""Ratios of amplitudes in the band. Electrodes of one cap are within the first of their typical one."""
AXES = 3
"""A motion sensor takes this many channels in a row."""
COARSE = 0.1
"""A sensor of few bits, or one that is read seldom, has under this share of an electrode's distinct values."""


def unlike_electrodes(health: Sequence[ChannelHealth], data: np.ndarray) -> list[int]:
    """Of those that pass as good. `data` is (samples, the same channels), unfiltered."""
    good = [index for index, each in enumerate(health) if each.state == "good" and each.rms > 0]
    if len(good) < 2:
        return []
    sizes = np.log([health[index].rms for index in good])
    # Amplifiers send their electrodes first, so of several groups of like size the earliest is theirs.
    n_alike = (np.abs(sizes - sizes[:, None]) < np.log(ALIKE)).sum(axis=1)
    leader = np.argmax(2 * n_alike >= n_alike.max())
    group = np.abs(sizes - sizes[leader]) < np.log(ALIKE)
    ratios = np.exp(sizes - np.median(sizes[group]))
    n_values = np.array([len(np.unique(data[:, index])) for index in good])
    is_faint = (ratios < 1 / UNLIKE) | (n_values < COARSE * np.median(n_values[group]))
    found = {index for index, faint in zip(good, is_faint, strict=True) if faint}
    strong = {index for index, ratio in zip(good, ratios, strict=True) if ratio > UNLIKE}
    has_sensors = bool(found or strong) or any(each.state == "counter" for each in health)
    others = range(good[leader], len(health))
    for is_other, run in groupby(others, lambda index: index not in good or index in found or index in strong):
        # One strong channel is a poor contact. After a whole sensor, no electrode follows.
        if is_other and has_sensors and len(indices := list(run)) >= AXES:
            return sorted(found | {index for index in good if index >= indices[0]})
    return sorted(found)
