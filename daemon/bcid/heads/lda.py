"""Linear discriminant analysis with a conjugate prior."""

from pydantic import PositiveFloat

from bcid.arrays import Floats, Ints
from bcid.heads.conjugate import ClassMoments, pooled_posterior
from bcid.heads.estimator import BayesianHead
from bcid.heads.snapshot import Snapshot
from bcid.heads.student import LdaSnapshot


class BayesianLDA(BayesianHead):
    """Gaussian classes that share a covariance. Probabilities are the Student-t posterior predictive.

    `covariance_strength` is the prior's weight on uncorrelated features, and `mean_strength` its weight on equal class
    means, both in imagined rows. Left as None, each is chosen from the labels. `bcid.heads.conjugate` has the model.
    """

    def __init__(
        self, covariance_strength: PositiveFloat | None = None, mean_strength: PositiveFloat | None = None
    ) -> None:
        self.covariance_strength = covariance_strength
        self.mean_strength = mean_strength

    def _start(self) -> None:
        self._moments = ClassMoments(len(self.classes_), self.n_features_in_, pooled=True)

    def _regroup(self, positions: Ints) -> None:
        self._moments.regroup(positions, len(self.classes_))

    def _learn(self, X: Floats, y: Ints) -> None:
        self._moments.add(X, y)

    def _freeze(self) -> Snapshot:
        posterior = pooled_posterior(self._moments, self.covariance_strength, self.mean_strength)
        return LdaSnapshot.of(self.classes_.copy(), posterior)
