"""Judges a selection's options by the head's log odds, for features or a head other than the default ones."""

import math

import numpy as np

from bcid.arrays import Floats
from bcid.paradigms.selection import TINY, normalized, safe_log

IDLE = 0.1
"""The chance, before its first flash, that the person attends to no option of a selection."""
SEPARATIONS = np.r_[0.0, np.geomspace(0.25, 8, 16)]
"""How far attended flashes may score above the others, in standard deviations. At 0 the person attends to none."""
_USUAL = np.exp(-((np.log(SEPARATIONS[1:] / 1.3) / 0.7) ** 2) / 2)
SEPARATION_PRIOR = np.r_[IDLE, (1 - IDLE) * _USUAL / _USUAL.sum()]
CHANGE = 0.3
"""The chance that the separation is another from one selection to the next, as attention and the model change."""


class SeparationTest:
    """Each flash's log odds are taken as level + scale * (separation * attended + Gaussian noise).

    Adding up log odds would trust the head's level and scale, and after few labels both are off for every flash alike.
    So all three are integrated out: level and scale as in a Bayesian t test, and the separation over its prior.
    """

    def __init__(self, n_options: int, separation_prior: Floats) -> None:
        self._separation_prior = separation_prior
        self._n, self._mean, self._squares = 0, 0.0, 0.0
        self._n_lit, self._sum_lit = np.zeros((2, n_options, 1))

    def add(self, score: float, lit: Floats) -> None:
        self._n += 1
        surprise = score - self._mean
        self._mean += surprise / self._n
        self._squares += surprise * (score - self._mean)
        self._n_lit += lit[:, None]
        self._sum_lit += score * lit[:, None]

    @property
    def idle(self) -> float:
        return float(self._separation_prior[0])

    def log_factors(self) -> Floats:
        """For each option, the log Bayes factor against a person who attends to none."""
        factors = self._by_separation() + np.log(self._separation_prior)
        return np.logaddexp.reduce(factors[:, 1:], axis=1) - math.log(1 - self.idle)

    def next_prior(self, option_prior: Floats) -> Floats:
        """The probability of each of `SEPARATIONS` in the selection after this one."""
        joint = normalized(safe_log(option_prior)[:, None] + np.log(self._separation_prior) + self._by_separation())
        return (1 - CHANGE) * joint.sum(axis=0) + CHANGE * SEPARATION_PRIOR

    def _by_separation(self) -> Floats:
        """Of shape (options, separations)."""
        if self._squares < TINY:
            return np.zeros((len(self._n_lit), len(SEPARATIONS)))
        freedom, n_lit = self._n - 1, self._n_lit
        fit = SEPARATIONS * (self._sum_lit - n_lit * self._mean) / math.sqrt(self._squares)
        # Laplace's approximation of log E[exp(fit * u)], where u, the inverse scale, has a chi distribution.
        u = (fit + np.sqrt(fit**2 + 4 * freedom)) / 2
        reward = freedom * np.log(u) + fit * u / 2 - np.log(u**2 + freedom) / 2
        return reward - reward[:, :1] - SEPARATIONS**2 * n_lit * (1 - n_lit / self._n) / 2
