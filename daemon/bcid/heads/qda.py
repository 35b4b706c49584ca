"""Quadratic discriminant analysis with a conjugate prior."""

from pydantic import PositiveFloat

from bcid.arrays import Floats, Ints
from bcid.heads.conjugate import ClassMoments, pooled_posterior
from bcid.heads.estimator import BayesianHead
from bcid.heads.snapshot import Snapshot
from bcid.heads.student import QdaSnapshot


class BayesianQDA(BayesianHead):
    """Gaussian classes, each with its own covariance. Probabilities are the Student-t posterior predictive.

    Each class's prior is centred on the covariance that `BayesianLDA` finds with the same strengths, with a weight of
    `pooling` imagined rows. Left as None, that is two more than the covariance has free entries.
    """

    def __init__(
        self,
        covariance_strength: PositiveFloat | None = None,
        mean_strength: PositiveFloat | None = None,
        pooling: PositiveFloat | None = None,
    ) -> None:
        self.covariance_strength = covariance_strength
        self.mean_strength = mean_strength
        self.pooling = pooling

    def _start(self) -> None:
        self._moments = ClassMoments(len(self.classes_), self.n_features_in_, pooled=False)

    def _regroup(self, positions: Ints) -> None:
        self._moments.regroup(positions, len(self.classes_))

    def _learn(self, X: Floats, y: Ints) -> None:
        self._moments.add(X, y)

    def _freeze(self) -> Snapshot:
        pooled = pooled_posterior(self._moments, self.covariance_strength, self.mean_strength)
        return QdaSnapshot.of(self.classes_.copy(), pooled, self._moments, self.pooling)
