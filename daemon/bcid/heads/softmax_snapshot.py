"""Predictions from a Gaussian belief about softmax weights."""

from dataclasses import dataclass

import numpy as np

from bcid.arrays import Floats
from bcid.heads.snapshot import linear_draws, moderation, softmax
from bcid.heads.weights import GaussianWeights, contrasts, latent_covariance

_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Design:
    """Turns feature rows into what the weights multiply: [(X - centre) * gain @ axes, 1]."""

    centre: Floats | float = 0.0
    gain: Floats | float = 1.0
    axes: Floats | None = None

    def __call__(self, X: Floats) -> Floats:
        rows = np.empty((len(X), X.shape[1] + 1))
        features = np.subtract(X, self.centre, out=rows[:, :-1])
        features *= self.gain
        rows[:, -1] = 1
        return rows if self.axes is None else np.column_stack([features @ self.axes, rows[:, -1]])


@dataclass(frozen=True, eq=False)
class SoftmaxSnapshot:
    """The last weight of each contrast is its intercept."""

    classes_: np.ndarray
    weights: GaussianWeights
    design: Design = Design()

    @property
    def n_features_in_(self) -> int:
        return self.weights.mean.shape[1] - 1 if self.design.axes is None else len(self.design.axes)

    def predict_proba(self, X: Floats) -> Floats:
        """Each pair of classes' log odds is moderated by its own variance; see `moderation`."""
        mean, covariance = self.weights
        n_contrasts = len(mean)
        n_parts = min(len(X), len(X) * mean.size * n_contrasts // _VALUES_AT_ONCE + 1)
        if n_parts > 1:
            return np.concatenate([self.predict_proba(part) for part in np.array_split(X, n_parts)])
        rows = self.design(X)
        basis = contrasts(n_contrasts + 1)
        logits = rows @ mean.T @ basis
        if n_contrasts == 1:
            return softmax(logits * moderation(2 * np.vecdot(rows @ covariance, rows))[:, None])
        between = basis.T @ latent_covariance(self.weights, rows) @ basis
        own = between.diagonal(axis1=1, axis2=2)
        odds = (logits[:, None, :] - logits[:, :, None]) * moderation(own[:, None, :] + own[:, :, None] - 2 * between)
        return softmax(-np.logaddexp.reduce(odds, axis=2))

    def sample_logits(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        mean, covariance = self.weights
        noise = rng.standard_normal((n_samples, mean.size)) @ np.linalg.cholesky(covariance).T
        draws = mean + noise.reshape(n_samples, *mean.shape)
        return linear_draws(self.design(X), np.tensordot(contrasts(len(self.classes_)), draws, axes=(0, 1)))
