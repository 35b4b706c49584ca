"""Fits softmax weights within the span of the labelled rows, which is all that the labels can speak of.

The prior is spherical on scaled features. Its `variance` is that of the log odds between two classes, over the rows.
A `HeadPrior` brings its own axes, mean and variances instead, which hold as they are at the typical `variance`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from bcid.arrays import Floats
from bcid.features.head_prior import HeadPrior
from bcid.heads.gaussian_weights import GaussianWeights
from bcid.heads.low_rank_weights import LowRankWeights
from bcid.heads.mixture_softmax import joint_prior
from bcid.heads.scaling import TYPICAL_VARIANCE, feature_gains
from bcid.heads.scatter import gram_root
from bcid.heads.softmax_snapshot import Design

MAX_WEIGHTS = 2200
"""Beyond this, features give way to their principal axes. The covariance then takes 39 MB."""
MIN_AXES = 16
INTERCEPT_VARIANCE = 1.0


@dataclass(frozen=True, eq=False)
class Subspace:
    design: Design
    rows: Floats
    """The labelled rows in the span's coordinates, with a column of ones."""
    basis: Floats | None
    """Orthonormal columns, from the span's coordinates to the design's. None if they are the same."""
    prior_mean: Floats
    variances: Floats
    """Of the prior at the typical variance. Both are in the design's coordinates."""

    @classmethod
    def of(cls, X: Floats, n_classes: int, belief: HeadPrior | None) -> "Subspace":
        if belief:
            design, (mean, covariance) = Design(belief.centre, axes=belief.axes), joint_prior(belief)
            return cls(design, design(X), None, mean, covariance.diagonal().reshape(mean.shape))
        centre = X.mean(axis=0)
        scaled = X - centre
        gains = feature_gains(centre, np.einsum("ij,ij->j", scaled, scaled), len(X))
        gains /= np.sqrt(np.count_nonzero(gains) or 1)
        scaled *= gains
        n_axes = max(MAX_WEIGHTS // (n_classes - 1), MIN_AXES)
        axes = None
        if X.shape[1] > n_axes:
            _, lengths, directions = np.linalg.svd(scaled, full_matrices=False)
            axes = directions[: min(np.count_nonzero(lengths > 1e-8), n_axes)].T.copy()
            scaled = scaled @ axes
        basis = None
        variances = np.full((n_classes - 1, scaled.shape[1] + 1), TYPICAL_VARIANCE / 2)
        variances[:, -1] = INTERCEPT_VARIANCE
        if len(X) < 0.75 * scaled.shape[1]:
            columns, triangle = qr(scaled.T, mode="economic", check_finite=False)
            basis = np.zeros((len(columns) + 1, len(X) + 1))
            basis[:-1, :-1], basis[-1, -1] = columns, 1
            scaled = triangle.T
        return cls(Design(centre, gains, axes), Design()(scaled), basis, np.zeros_like(variances), variances)

    def prior(self, variance: float, in_design: bool = False) -> tuple[Floats, Floats]:
        """Each weight's mean and variance, in the span's coordinates or the design's."""
        kept = slice(None if in_design else -self.rows.shape[1], None)  # Where the two differ, the prior is spherical.
        variances = self.variances[:, kept].copy()
        variances[:, :-1] *= variance / TYPICAL_VARIANCE
        return self.prior_mean[:, kept], variances

    def widen(self, posterior: GaussianWeights, variance: float) -> GaussianWeights | LowRankWeights:
        """The posterior in the design's coordinates. Outside the span it is the prior."""
        if self.basis is None:
            return posterior
        root = gram_root(np.diag(self.prior(variance)[1].ravel()) - posterior.covariance).T
        root = (root.reshape(-1, self.basis.shape[1]) @ self.basis.T).reshape(len(root), -1)
        return LowRankWeights(posterior.mean @ self.basis.T, self.prior(variance, in_design=True)[1], root)
