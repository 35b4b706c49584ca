"""Fits softmax weights within the span of the labelled rows, which is all that the labels can speak of.

The prior is spherical on scaled features. Its `variance` is that of the log odds between two classes, over the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from bcid.arrays import Floats
from bcid.heads.scaling import feature_gains
from bcid.heads.softmax_snapshot import Design
from bcid.heads.weights import GaussianWeights

MAX_WEIGHTS = 2200
"""Beyond this, features give way to their principal axes. The covariance then takes 39 MB."""
MIN_AXES = 16
INTERCEPT_VARIANCE = 1.0


@dataclass(frozen=True, eq=False)
class Span:
    design: Design
    rows: Floats
    """The labelled rows in the span's coordinates, with a column of ones."""
    basis: Floats | None
    """Orthonormal columns, from the span's coordinates to the design's. None if they are the same."""
    n_contrasts: int

    @classmethod
    def of(cls, X: Floats, n_classes: int) -> "Span":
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
        if len(X) < 0.75 * scaled.shape[1]:
            columns, triangle = qr(scaled.T, mode="economic", check_finite=False)
            basis = np.zeros((len(columns) + 1, len(X) + 1))
            basis[:-1, :-1], basis[-1, -1] = columns, 1
            scaled = triangle.T
        return cls(Design(centre, gains, axes), Design()(scaled), basis, n_classes - 1)

    def prior_variance(self, variance: float, in_design: bool = False) -> Floats:
        """Of each weight, in the span's coordinates or the design's."""
        width = len(self.basis) if in_design and self.basis is not None else self.rows.shape[1]
        variances = np.full((self.n_contrasts, width), variance / 2)
        variances[:, -1] = INTERCEPT_VARIANCE
        return variances

    def widen(self, belief: GaussianWeights, variance: float) -> GaussianWeights:
        """The belief in the design's coordinates. Outside the span it is the prior."""
        if self.basis is None:
            return belief
        basis = np.kron(np.eye(self.n_contrasts), self.basis)
        learned = belief.covariance - np.diag(self.prior_variance(variance).ravel())
        covariance = basis @ learned @ basis.T
        covariance.flat[:: len(covariance) + 1] += self.prior_variance(variance, in_design=True).ravel()
        return GaussianWeights(belief.mean @ self.basis.T, covariance)
