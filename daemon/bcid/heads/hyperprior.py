"""How far apart two classes are expected to lie, for the heads that choose their prior's scale from the labels."""

from typing import Any

import numpy as np

from bcid.arrays import Floats

TYPICAL_VARIANCE = 2.0
"""Of the log odds between two classes, which is also their squared Mahalanobis distance. About three trials in four
are then classified rightly."""


def variance_log_prior(variance: float | Floats) -> Any:
    """A Student-t on the logarithm, around the typical variance."""
    return -2.5 * np.log1p((np.log(variance / TYPICAL_VARIANCE) / 1.5) ** 2 / 4)
