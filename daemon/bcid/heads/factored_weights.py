"""A posterior over softmax weights for many classes, which leaves out how one class's weights covary with another's.

Only the prior's modes still tie the classes together. A label then costs classes * features², where the full
covariance of `gaussian_weights` costs classes³ * features².
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats
from bcid.features.head_prior import GaussianComponent
from bcid.heads.snapshot import ROWS_AT_ONCE, moderation, softmax
from bcid.heads.softmax_snapshot import Design, moderated_softmax


class FactoredWeights(NamedTuple):
    mean: Floats
    """Of shape (classes, features)."""
    covariances: Floats
    """Of each class's own part: (classes, features, features)."""
    modes: Floats
    """(modes, classes, features). Each is added to the weights, times a standard normal number."""


def factored_prior(component: GaussianComponent) -> FactoredWeights:
    mean, modes = component.mean, np.reshape(component.modes, (-1, *component.mean.shape))
    covariances = np.tile(np.diag(component.spread**2 / 2), (len(mean), 1, 1))
    return FactoredWeights(mean, covariances, modes - modes.mean(1, keepdims=True))


def factored_step(posterior: FactoredWeights, x: Floats, y: int) -> tuple[FactoredWeights, Floats]:
    """As `gaussian_weights.filter_step`, after which the new covariances between classes are dropped."""
    mean, covariances, modes = posterior
    gain, loadings = covariances @ x, modes @ x
    scale = moderation(2 * ((gain @ x).max() + np.square(loadings).sum()))
    proba = softmax(scale * (mean @ x))
    gradient = scale * ((np.arange(len(mean)) == y) - proba)
    mean = mean + gradient[:, None] * gain + np.tensordot(loadings @ gradient, modes, 1)
    covariances = covariances - (scale**2 * proba * (1 - proba))[:, None, None] * gain[:, :, None] * gain[:, None]
    centred = scale * (loadings - (loadings @ proba)[:, None])
    left = np.linalg.cholesky(np.eye(len(modes)) - (centred * proba) @ centred.T)
    return FactoredWeights(mean, covariances, np.tensordot(left.T, modes, 1)), proba


def merge_factored(posteriors: Sequence[FactoredWeights], shares: Floats) -> FactoredWeights:
    """With the mean and covariance of their mixture."""
    mean = np.tensordot(shares, [each.mean for each in posteriors], 1)
    modes = [
        np.sqrt(share) * np.vstack([each.modes, [each.mean - mean]])
        for each, share in zip(posteriors, shares, strict=True)
    ]
    return FactoredWeights(mean, np.tensordot(shares, [each.covariances for each in posteriors], 1), np.vstack(modes))


@dataclass(frozen=True, eq=False)
class FactoredSnapshot:
    classes_: np.ndarray
    weights: FactoredWeights
    design: Design

    @property
    def n_features_in_(self) -> int:
        assert self.design.mapping is not None
        return len(self.design.mapping)

    def predict_proba(self, X: Floats) -> Floats:
        mean, covariances, modes = self.weights
        step = max(ROWS_AT_ONCE // len(mean), 1)
        if len(X) > step:
            return np.vstack([self.predict_proba(X[start : start + step]) for start in range(0, len(X), step)])
        rows = self.design(X)
        loadings, own = np.tensordot(rows, modes, (1, 2)), np.vecdot(rows @ covariances, rows).T
        return moderated_softmax(rows @ mean.T, loadings.mT @ loadings + own[:, None] * np.eye(len(mean)))

    def sample_logits(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        mean, covariances, modes = self.weights
        own = np.linalg.cholesky(covariances) @ rng.standard_normal((*mean.shape, n_samples))
        draws = mean + own.transpose(2, 0, 1) + np.tensordot(rng.standard_normal((n_samples, len(modes))), modes, 1)
        return self.design(X) @ draws.mT
