"""What a motor imagery row measures, and in which columns."""

from typing import NamedTuple, Self

import numpy as np

from bcid.arrays import Floats, Ints

LOWEST, HIGHEST = 7.0, 32.0
BAND_CENTRES = (8.0, 10.0, 12.0, 14.0, 17.0, 21.0, 26.0)
"""In Hz. Each band is a triangle that reaches to its neighbours' centres, so no peak falls between two."""
N_PARTS = 3
"""A rhythm may fall early or late, or rebound after a movement. So the window is also measured in thirds."""


class Columns(NamedTuple):
    """Indices into a row. All but the correlations are log powers."""

    tangent: Ints
    """An upper triangle: the whitened signals' powers, and sqrt(2) times their correlations.

    To first order this is the tangent vector of Barachant et al. (2012), and it needs no eigendecomposition.
    """
    broad: Ints
    """Of shape (sources,): from `LOWEST` to `HIGHEST`."""
    bands: Ints
    """Of shape (sources, bands)."""
    parts: Ints
    """Of shape (signals, parts)."""
    size: int

    @classmethod
    def of(cls, n_signals: int) -> Self:
        first, second = np.triu_indices(n_signals)
        # The correlations come first in a row, so that the log powers lie together.
        tangent = np.argsort(np.argsort(first == second, kind="stable"))
        spectral = len(tangent) + np.arange(n_signals * (1 + len(BAND_CENTRES))).reshape(n_signals, -1)
        parts = len(tangent) + spectral.size + np.arange(n_signals * N_PARTS).reshape(n_signals, -1)
        return cls(tangent, spectral[:, 0], spectral[:, 1:], parts, len(tangent) + spectral.size + parts.size)


def band_weights(n_samples: int, rate: float) -> tuple[Ints, Floats]:
    """The Fourier bins in use, and the weights of their real and imaginary parts in the broad band and the others."""
    frequencies = np.fft.rfftfreq(n_samples, 1 / rate)
    bins = np.arange(*frequencies.searchsorted([LOWEST, HIGHEST]))
    inside = frequencies[bins]
    triangles = [np.interp(inside, BAND_CENTRES, peak) for peak in np.eye(len(BAND_CENTRES))]
    return bins, np.column_stack([np.ones(len(inside)), *triangles]).repeat(2, axis=0)


def part_weights(n_samples: int) -> Floats:
    """Of shape (samples, parts)."""
    return np.eye(N_PARTS)[np.arange(n_samples) * N_PARTS // n_samples]
