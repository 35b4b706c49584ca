"""The scale of the features, evened out so that one prior suits them all, and the scale of that prior."""

from typing import Any

import numpy as np
from scipy.special import zeta

from bcid.arrays import Floats

TYPICAL_VARIANCE = 2.0
"""Of the log odds between two classes, which is also their squared Mahalanobis distance. About three trials in four
are then classified rightly."""
_ROUNDING = 1e-11
"""A spread this small beside a feature's mean is rounding error."""


def variance_log_prior(variance: float | Floats) -> Any:
    """A Student-t on the logarithm, around the typical variance."""
    return -2.5 * np.log1p((np.log(variance / TYPICAL_VARIANCE) / 1.5) ** 2 / 4)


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
