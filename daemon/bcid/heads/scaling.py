"""Puts features of any scale on one footing, so that one prior suits them all."""

import numpy as np
from scipy.special import zeta

from bcid.arrays import Floats

_ROUNDING = 1e-11
"""A spread this small beside a feature's mean is rounding error."""


def feature_gains(centre: Floats, sum_of_squares: Floats, n_rows: int) -> Floats:
    """What to multiply centred features by for a mean variance of one. Features that never vary get zero.

    Few rows give noisy variances. Their logarithms are pulled together by the share of their spread that chance
    explains, so features of one scale keep their proportions and features in different units are evened out.
    """
    gains = np.zeros(len(centre))
    varies = sum_of_squares > n_rows * (_ROUNDING * centre) ** 2
    if n_rows < 2 or not varies.any():
        return gains
    variance = sum_of_squares[varies] / (n_rows - 1)
    logs = np.log(variance)
    logs -= logs.sum() / len(logs)
    spread = logs @ logs / max(len(logs) - 1, 1)
    by_chance = zeta(2, (n_rows - 1) / 2)  # The variance of the logarithm of a chi-square.
    squared = np.exp(-logs * (1 - by_chance / max(spread, by_chance)))
    gains[varies] = np.sqrt(squared * (len(logs) / (squared @ variance)))
    return gains
