"""Predictions from a Gaussian posterior over softmax weights."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from bcid.arrays import Floats
from bcid.heads.gaussian_weights import TO_LOG_ODDS, GaussianWeights, contrasts, latent_covariance
from bcid.heads.scatter import gram_root
from bcid.heads.snapshot import ROWS_AT_ONCE, moderation, softmax


class Design:
    """Turns feature rows into what the weights multiply: [(X - centre) * gain @ axes, 1]."""

    def __init__(self, centre: Floats | float = 0.0, gain: Floats | float = 1.0, axes: Floats | None = None) -> None:
        self._centre, self._gain = centre, gain
        self.mapping = None if axes is None else np.pad(axes * np.reshape(gain, (-1, 1)), ((0, 0), (0, 1)))
        """The gain, the axes and room for the intercept in one matrix, as each call counts on a single row."""

    def __call__(self, X: Floats) -> Floats:
        if self.mapping is None:
            rows = np.empty((len(X), X.shape[1] + 1))
            features = np.subtract(X, self._centre, out=rows[:, :-1])
            features *= self._gain
        else:
            rows = (X - self._centre) @ self.mapping
        rows[:, -1] = 1
        return rows


def moderated_softmax(logits: Floats, covariance: Floats) -> Floats:
    """Each pair of classes' log odds is moderated by its own variance; see `moderation`."""
    own = covariance.diagonal(axis1=1, axis2=2)
    odds = (logits[:, None, :] - logits[:, :, None]) * moderation(own[:, None, :] + own[:, :, None] - 2 * covariance)
    return softmax(-np.logaddexp.reduce(odds, axis=2))


@dataclass(frozen=True, eq=False)
class SoftmaxSnapshot:
    """The last weight of each contrast is its intercept."""

    classes_: np.ndarray
    weights: GaussianWeights
    design: Design = field(default_factory=Design)

    @property
    def n_features_in_(self) -> int:
        return self.weights.mean.shape[1] - 1 if self.design.mapping is None else len(self.design.mapping)

    def predict_proba(self, X: Floats) -> Floats:
        mean = self.weights.mean
        n_contrasts = len(mean)
        step = max(ROWS_AT_ONCE // n_contrasts, 1)
        if len(X) > step:
            return np.vstack([self.predict_proba(X[start : start + step]) for start in range(0, len(X), step)])
        rows = self.design(X)
        if n_contrasts == 1:
            return expit(rows @ mean.T * moderation(2 * self._odds_variance(rows)) * TO_LOG_ODDS)
        basis = contrasts(n_contrasts + 1)
        return moderated_softmax(rows @ mean.T @ basis, basis.T @ self._latent_covariance(rows) @ basis)

    def sample_logits(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        mean = self.weights.mean
        n_contrasts, n_features = mean.shape
        basis = contrasts(n_contrasts + 1)
        if len(X) < min(n_features, ROWS_AT_ONCE):
            # Few rows' scores are cheaper to draw than the weights behind them.
            rows = self.design(X)
            root = gram_root(self._score_covariance(rows))
            scores = rng.standard_normal((n_samples, root.shape[1])) @ root.T + (mean @ rows.T).ravel()
            return np.tensordot(basis, scores.reshape(n_samples, n_contrasts, len(X)), (0, 1)).transpose(1, 2, 0)
        draws = mean + self._deviations(n_samples, rng).reshape(n_samples, *mean.shape)
        relative = np.tensordot(basis[:, 1:] - basis[:, :1], draws, (0, 1))
        # Classes are outermost in memory, which makes sums over them many times faster.
        logits = np.zeros((n_contrasts + 1, n_samples, len(X)))
        for start in range(0, len(X), ROWS_AT_ONCE):
            logits[1:, :, start : start + ROWS_AT_ONCE] = relative @ self.design(X[start : start + ROWS_AT_ONCE]).T
        return logits.transpose(1, 2, 0)

    def _odds_variance(self, rows: Floats) -> Floats:
        """Of the one contrast of two classes, as a column."""
        return np.vecdot(rows @ self.weights.covariance, rows)[:, None]

    def _latent_covariance(self, rows: Floats) -> Floats:
        return latent_covariance(self.weights, rows)

    def _score_covariance(self, rows: Floats) -> Floats:
        """Between all the scores, one contrast after another."""
        mean, covariance = self.weights
        gain = (rows @ covariance.reshape(*mean.shape, mean.size)).reshape(-1, mean.shape[1])
        return (gain @ rows.T).reshape(len(mean) * len(rows), -1)

    def _deviations(self, n_samples: int, rng: np.random.Generator) -> Floats:
        """Draws of the weights, less their mean."""
        root = gram_root(self.weights.covariance)
        return rng.standard_normal((n_samples, root.shape[1])) @ root.T
