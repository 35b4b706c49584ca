"""Recognises the same samples in two signals, whatever their unit, offset, format, cropping or order of channels.

A landmark is a hash of a run of peaks on one channel: how far apart they lie, and which is higher than which. Two
signals share a stretch where many landmarks agree on one shift in time, as in audio fingerprinting (Wang, 2003).
A hash holds no amplitude, so no EEG can be made from it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d

from bcid.arrays import Ints

PEAK_SECONDS = 0.016
"""A peak is the highest sample within this time on either side."""
N_PEAKS = 14
MIN_DISTINCT_GAPS, MAX_RECURRENCES = 4, 3
"""Mains hum and test signals are alike in any recording. Their peaks are evenly spaced, or their pattern recurs."""
MIN_CHANGING = 0.2
"""A channel on which a smaller share of the samples differ from the one before is flat, or carries pulses."""
MIN_VOTES = 8
"""Neighbouring landmarks overlap, so one that agrees by chance can bring a few more."""
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Fingerprint:
    hashes: np.ndarray
    """Sorted."""
    positions: Ints
    """The sample at the middle of each landmark."""

    def thinned(self, size: int) -> "Fingerprint":
        """The lowest hashes, which are an even sample of the signal."""
        return Fingerprint(self.hashes[:size], self.positions[:size])


def fingerprint(stretches: Iterable[tuple[int, np.ndarray]], rate: float) -> Fingerprint:
    """Each stretch is the number of its first sample, and one electrode's samples."""
    radius = max(2, round(PEAK_SECONDS * rate))
    found = [_landmarks(row, radius, first) for first, row in stretches]
    hashes = np.concatenate([np.empty(0, np.uint64), *(each for each, _ in found)])
    positions = np.concatenate([np.empty(0, np.intp), *(each for _, each in found)])
    order = np.lexsort((positions, hashes))
    hashes, positions = hashes[order], positions[order]
    # Neighbouring electrodes can peak alike, which is one landmark.
    is_new = np.ones(len(hashes), np.bool_)
    is_new[1:] = (hashes[1:] != hashes[:-1]) | (positions[1:] != positions[:-1])
    hashes, positions = hashes[is_new], positions[is_new]
    counts = np.unique(hashes, return_counts=True)[1]
    is_rare = np.repeat(counts <= MAX_RECURRENCES, counts)
    return Fingerprint(hashes[is_rare], positions[is_rare])


def shared(earlier: Fingerprint, later: Fingerprint, min_votes: int = MIN_VOTES) -> tuple[Ints, Ints]:
    """The positions in `earlier` of signal that `later` has too, in order, and how much further on it lies there.

    A fingerprint that is compared with itself gives the signal that comes again.
    """
    first, stop = (later.hashes.searchsorted(earlier.hashes, side) for side in ("left", "right"))
    ours, nth = np.nonzero((stop - first)[:, None] > np.arange(MAX_RECURRENCES))
    positions = earlier.positions[ours]
    shifts = later.positions[first[ours] + nth] - positions
    if earlier is later:
        positions, shifts = positions[shifts > 0], shifts[shifts > 0]
    _, which, votes = np.unique(shifts, return_inverse=True, return_counts=True)
    agreed = np.flatnonzero(votes[which] >= min_votes)
    agreed = agreed[positions[agreed].argsort()]
    return positions[agreed], shifts[agreed]


def _landmarks(samples: np.ndarray, radius: int, first: int) -> tuple[np.ndarray, Ints]:
    samples = np.nan_to_num(samples)
    is_top = samples == maximum_filter1d(samples, 2 * radius + 1)
    peaks = np.flatnonzero(is_top[1:] & (samples[1:] > samples[:-1])) + 1
    if len(peaks) < N_PEAKS or np.mean(samples[1:] != samples[:-1]) < MIN_CHANGING:
        return np.empty(0, np.uint64), np.empty(0, np.intp)
    gaps, heights = np.diff(peaks), samples[peaks]
    n = len(peaks) - N_PEAKS + 1
    hashes = np.zeros(n, np.uint64)
    for index in range(1, N_PEAKS):
        symbols = gaps[index - 1 :][:n]
        for before in range(max(0, index - 3), index):
            symbols = 2 * symbols + (heights[index:][:n] > heights[before:][:n])
        hashes = (hashes + symbols.astype(np.uint64)) * MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    gap_bits = np.uint64(1) << (gaps % 64).astype(np.uint64)
    n_distinct = np.bitwise_count(np.bitwise_or.reduce(sliding_window_view(gap_bits, N_PEAKS - 1), axis=1))
    is_uneven = n_distinct >= MIN_DISTINCT_GAPS
    return hashes[is_uneven], first + peaks[N_PEAKS // 2 :][:n][is_uneven]
