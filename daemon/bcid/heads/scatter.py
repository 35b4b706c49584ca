"""Sums of outer products, and the square roots of their regularised inverses.

A scatter of few rows is kept as those rows. It then costs rows x features to use, and never more than features squared.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from bcid.arrays import Floats

_DENSE_FROM = 0.25
"""Rows per feature beyond which the matrix is the cheaper form."""


@dataclass(frozen=True, eq=False)
class Scatter:
    """matrix + rows' rows."""

    rows: Floats
    matrix: Floats | None = None

    @classmethod
    def of(cls, rows: Floats, matrix: Floats | None = None) -> "Scatter":
        if not len(rows) or (matrix is None and len(rows) <= _DENSE_FROM * rows.shape[1]):
            return cls(rows, matrix)
        total = np.dot(rows.T, rows) if matrix is None else blas.dgemm(1, rows, rows, 1, matrix.T, trans_a=True).T
        return cls(np.empty((0, rows.shape[1])), total)

    def plus_rows(self, rows: Floats) -> "Scatter":
        return Scatter.of(np.concatenate([self.rows, rows]), self.matrix)

    def plus(self, other: "Scatter", weight: float = 1) -> "Scatter":
        matrix = self.matrix
        if other.matrix is not None:
            matrix = weight * other.matrix
            if self.matrix is not None:
                matrix += self.matrix
        return Scatter.of(np.concatenate([self.rows, np.sqrt(weight) * other.rows]), matrix)

    def scaled(self, gains: Floats) -> "Scatter":
        """The scatter of the same rows, each multiplied by `gains`."""
        if self.matrix is None:
            return Scatter(self.rows * gains)
        matrix = self.matrix * gains
        matrix *= gains[:, None]
        return Scatter(self.rows, matrix)

    def blend_whitener(self, gains: Floats, row: Floats, other: "Scatter", weight: float, ridge: float) -> "Whitener":
        """For this scatter scaled by `gains`, plus one row, `weight` times the other, and ridge * I."""
        scaled = self.scaled(gains)
        if scaled.matrix is None or other.matrix is None:
            return scaled.plus_rows(row[None]).plus(other, weight).whitener(ridge)
        # In place, as each copy of a large matrix costs a third of its factorisation.
        total = blas.daxpy(other.matrix.ravel(), scaled.matrix.ravel(), a=weight).reshape(len(row), -1)
        return _DenseWhitener.of(blas.dger(1, row, row, a=total.T, overwrite_a=True).T, ridge)

    def diagonal(self) -> Floats:
        return np.einsum("ij,ij->j", self.rows, self.rows) if self.matrix is None else self.matrix.diagonal()

    def squared_norm(self) -> float:
        square = self.rows @ self.rows.T if self.matrix is None else self.matrix
        return float(np.vdot(square, square))

    def whitener(self, ridge: float) -> "Whitener":
        """For ridge * I + this scatter."""
        if self.matrix is None:
            return LowRankWhitener.of(self.rows, ridge)
        return _DenseWhitener.of(self.matrix.copy(), ridge)


@dataclass(frozen=True, eq=False)
class LowRankWhitener:
    """T = (I - left' right) / sqrt(ridge)."""

    left: Floats
    right: Floats
    ridge: float
    log_det: float

    @classmethod
    def of(cls, rows: Floats, ridge: float) -> "LowRankWhitener":
        """With R = rows / sqrt(ridge) and L L' = I + R R': left = inv(L) R and right = inv(L + I) R."""
        n_rows, n_features = rows.shape
        if n_rows == 0:
            return cls(rows, rows, ridge, n_features * np.log(ridge))
        rows = rows * ridge**-0.5
        factor = _cholesky(rows @ rows.T, 1)
        log_det = n_features * np.log(ridge) + 2 * np.log(factor.diagonal()).sum()
        left, right = (lapack.dtrtri(each, lower=True)[0] @ rows for each in (factor, factor + np.eye(n_rows)))
        return cls(left, right, ridge, float(log_det))

    def whiten(self, rows: Floats) -> Floats:
        scale = self.ridge**-0.5
        if not len(self.left):
            return rows * scale
        return blas.dgemm(-scale, self.right.T, (rows @ self.left.T).T, scale, rows.T, overwrite_c=True).T


@dataclass(frozen=True, eq=False)
class _DenseWhitener:
    factor: Floats
    ridge: float
    log_det: float

    @classmethod
    def of(cls, matrix: Floats, ridge: float) -> "_DenseWhitener":
        """It overwrites the matrix."""
        factor = _cholesky(matrix, ridge)
        return cls(factor, ridge, 2 * float(np.log(factor.diagonal()).sum()))

    def whiten(self, rows: Floats) -> Floats:
        # The matrix routine first copies the whole factor, which is most of its time on a row or two.
        if 0 < len(rows) <= 3:
            return np.array([blas.dtrsv(self.factor, row, lower=True) for row in rows])
        return blas.dtrsm(1, self.factor, rows.T, lower=True, overwrite_b=True).T


Whitener = LowRankWhitener | _DenseWhitener
"""T, where T T' inverts ridge * I + a scatter, and that sum's `log_det`. `whiten` is rows @ T, and may overwrite."""


def gram_root(gram: Floats) -> Floats:
    """R, with as many columns as `gram` has rank, for which R R' = gram. It may be singular."""
    factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
    return np.tril(factor)[np.argsort(pivots), : max(rank, 1)] * (rank > 0)


def _cholesky(symmetric: Floats, ridge: float) -> Floats:
    """The lower factor of symmetric + ridge * I, made in place."""
    symmetric.flat[:: len(symmetric) + 1] += ridge
    factor, failed = lapack.dpotrf(symmetric.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance is not positive definite; use a stronger prior.")
    return factor
