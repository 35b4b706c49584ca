"""The covariance of the background EEG, from unlabelled trials of shape (signals, bins)."""

from typing import NamedTuple, Self

import numpy as np

from bcid.arrays import Floats
from bcid.features.matrices import inverse_root, power, shrunk

SHRINKAGE = 0.01
TOEPLITZ_SHARE, TOEPLITZ_TRIALS = 0.6, 50
"""The weight of the block Toeplitz estimate, and the number of trials at which it has half of that."""


class Background(NamedTuple):
    centre: Floats
    space: Floats
    """The covariance between signals."""
    covariance: Floats
    """Of a whole row."""
    whitener: Floats

    @classmethod
    def of(cls, trials: Floats) -> Self:
        """A full covariance would need thousands of trials, so two that need a few dozen are averaged.

        One is a covariance over signals times one over time. The other lets each rhythm have a place of its own.
        """
        n_trials = len(trials)
        centre = trials.sum(0) / (n_trials + 1)
        centred = trials - centre
        space, time = _separable(centred)
        share = TOEPLITZ_SHARE * n_trials / (n_trials + TOEPLITZ_TRIALS)
        covariance = share * _block_toeplitz(centred) + np.kron((1 - share) * space, time)
        return cls(centre.ravel(), space, covariance, inverse_root(covariance))


def _separable(centred: Floats) -> tuple[Floats, Floats]:
    """White noise of size one stands in for the trials that are lacking."""
    n_trials, n_signals, n_bins = centred.shape
    space = (np.tensordot(centred, centred, ((0, 2), (0, 2))) / n_bins + np.eye(n_signals)) / (n_trials + 1)
    space = shrunk(space, SHRINKAGE)
    courses = (power(space, -0.5) @ centred).reshape(-1, n_bins)
    time = (courses.T @ courses + 10 * np.eye(n_bins)) / (len(courses) + 10)
    return space, shrunk(time, SHRINKAGE)


def _block_toeplitz(centred: Floats) -> Floats:
    """The covariance of two bins depends only on the lag between them (Sosulski and Tangermann 2022).

    Each lag's sum is divided by the number of all bins, which tapers long lags and keeps the result semidefinite.
    """
    n_trials, n_signals, n_bins = centred.shape
    rows = centred.reshape(n_trials, n_signals * n_bins)
    full = (rows.T @ rows).reshape(n_signals, n_bins, n_signals, n_bins) / (max(n_trials, 1) * n_bins)
    by_lag = np.array([np.trace(full, lag, 1, 3) for lag in range(1 - n_bins, n_bins)])
    lags = np.arange(n_bins) - np.arange(n_bins)[:, None]
    return by_lag[lags + n_bins - 1].transpose(2, 0, 3, 1).reshape(n_signals * n_bins, -1)
