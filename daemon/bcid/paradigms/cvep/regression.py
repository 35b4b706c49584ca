"""The response and the background, fitted together to trials whose keys are known or guessed.

Each bin is a linear function of the bins before it and of the design, plus Gaussian noise: a vector autoregression with
inputs (Lütkepohl 2005, chapter 10). The response's weights have a Gaussian prior, whose covariance over the channels
is estimated too. So directions without a response shrink to nothing, and no rank has to be chosen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bcid.arrays import Floats
from bcid.features.matrices import TINY, eigen, power, shrunk

RIDGE = 1e-4
"""As a share of the signal's power. Bands that the filter has emptied must not be blown up by the whitening."""
TYPICAL_VARIANCE = 0.02
"""Of a weight in the best direction, with the noise at 1. The estimate starts here."""
NEGLIGIBLE = 0.01
"""A trial is not fitted as a key that has less probability than this."""
CHANCE_MARGIN = 0.5
"""Even in noise, the strongest direction looks like a response. This many of its deviations are taken off."""


class Response(NamedTuple):
    autoregression: Floats
    """(order * channels, channels)."""
    weights: Floats
    """(design columns, channels)."""
    noise: Floats
    """The covariance of what is left."""


def with_history(bins: Floats, order: int, copy: bool = True) -> Floats:
    """Each bin from the `order`-th on, after those before it: (bins - order, (order + 1) * channels)."""
    n_channels = bins.shape[1]
    shape = (max(len(bins) - order, 0), (order + 1) * n_channels)
    view = np.ndarray(shape, float, np.ascontiguousarray(bins), strides=(8 * n_channels, 8))
    return view.copy() if copy else view


def whitener(response: Response) -> Floats:
    """From `with_history` to noise that is white over time and channels, plus the response."""
    return np.vstack([-response.autoregression, np.eye(len(response.noise))]) @ power(response.noise, -0.5)


def response_variances(products: Floats, energies: Floats, guess: float | Floats) -> tuple[Floats, Floats]:
    """The prior variance of the weights in each direction over the channels, in rising order, and those directions.

    `products` (..., columns, channels) are of white signal with orthogonal columns, whose squared lengths are
    `energies`. It is one step of Fisher scoring from `guess`, less what chance alone would give.
    """
    n_channels, precision = products.shape[-1], 1 / (energies + 1 / guess) ** 2
    chance, gain = (np.sum(precision * energies**n, axis=-1, keepdims=True) for n in (1, 2))
    spread = np.sqrt(n_channels * np.sum((precision * energies) ** 2, axis=-1, keepdims=True))
    values, directions = np.linalg.eigh((products * precision[..., None]).mT @ products)
    return np.maximum((values - chance - CHANCE_MARGIN * spread) / (gain + TINY), 1e-4 * TYPICAL_VARIANCE), directions


class Regression:
    def __init__(self, trials: Sequence[Floats], order: int) -> None:
        """Each trial is (bins, channels), and longer than `order`."""
        self._n_channels, self._order = trials[0].shape[1], order
        self.trials = [with_history(trial, order) for trial in trials]
        self._moments = np.zeros((self.trials[0].shape[1],) * 2)
        for trial in self.trials:
            self._moments += trial.T @ trial
        self._n_past, self._n_bins = order * self._n_channels, sum(map(len, self.trials))
        diagonal = self._moments.diagonal()
        self._moments += np.diag(RIDGE * (diagonal + 0.01 * diagonal.mean()) + TINY)
        past = slice(self._n_past)
        # With few bins, the past is shrunk toward being of no use, or the noise would look far smaller than it is.
        self._past = cho_factor(
            self._moments[past, past] + np.diag(diagonal[past]) * (self._n_past / self._n_bins) ** 2
        )

    def background(self) -> Response:
        """With no design: the response counts as noise."""
        autoregression = cho_solve(self._past, self._moments[: self._n_past, self._n_past :])
        return Response(autoregression, np.zeros((0, self._n_channels)), self._noise(autoregression))

    def fit(self, designs: Floats, shares: Floats) -> Response:
        """`designs` is (keys, bins, columns), and `shares` (trials, keys) each trial's probability of each key."""
        n_columns, n_past, background = designs.shape[2], self._n_past, self.background()
        gram, cross = np.zeros((n_columns, n_columns)), np.zeros((n_columns, len(self._moments)))
        for design, of_key in zip(designs, shares.T, strict=True):
            members = [(of_key[index], self.trials[index]) for index in np.flatnonzero(of_key > NEGLIGIBLE)]
            n_bins = max((len(trial) for _, trial in members), default=0)
            total, counts = np.zeros((n_bins, len(self._moments))), np.zeros((n_bins, 1))
            for share, trial in members:
                total[: len(trial)] += share * trial
                counts[: len(trial)] += share
            used = design[self._order : self._order + n_bins]
            scaled = used * np.sqrt(counts)
            gram += scaled.T @ scaled
            cross += used.T @ total
        # The past is projected out of the design, which leaves a ridge regression for each direction.
        from_past = cho_solve(self._past, cross[:, :n_past].T)
        energies, axes = eigen(gram - cross[:, :n_past] @ from_past)
        energies = np.maximum(energies, 0)
        products = axes.T @ (cross[:, n_past:] - cross[:, :n_past] @ background.autoregression)
        noise, guess = background.noise, TYPICAL_VARIANCE
        for _ in range(3):
            white = products @ power(noise, -0.5)
            variances, directions = response_variances(white, energies, guess)
            weights = (white @ directions) / (energies[:, None] + 1 / variances) @ directions.T @ power(noise, 0.5)
            explained = weights.T @ products
            noise = shrunk(background.noise - (explained + explained.T) / (2 * self._n_bins), 1e-6)
            guess = variances[-2:].prod() ** 0.5 if len(variances) > 1 else variances[-1]
        return Response(background.autoregression - from_past @ axes @ weights, axes @ weights, noise)

    def _noise(self, autoregression: Floats) -> Floats:
        residual = np.vstack([-autoregression, np.eye(self._n_channels)])
        degrees = max(self._n_bins - self._n_past, self._n_bins / 4)
        return shrunk(residual.T @ self._moments @ residual / degrees, 1e-6)
