"""Linear and quadratic discriminant analysis. `bcid.heads.conjugate` has the model."""

from dataclasses import replace

import numpy as np
from pydantic import InstanceOf, PositiveFloat

from bcid.arrays import Floats, Ints
from bcid.features.head_prior import HeadPrior
from bcid.heads.base import BayesianHead
from bcid.heads.conjugate import ClassMoments, PooledPosterior, pooled_posterior
from bcid.heads.mixture_softmax import MixtureSoftmax
from bcid.heads.snapshot import Snapshot
from bcid.heads.student_t import LdaSnapshot, QdaSnapshot, StudentSnapshot


class BayesianLDA(BayesianHead):
    """Gaussian classes that share a covariance. Probabilities are the Student-t posterior predictive.

    `covariance_strength` is the prior's weight on uncorrelated features, and `mean_strength` its weight on equal class
    means, both in imagined rows. Left as None, each is chosen from the labels. After n labels of a class, the prior
    keeps the share mean_strength / (n + mean_strength). With `belief`, that share of the log odds is taken from it, and
    of the class rates too, since the rates among a few chosen labels mislead.
    """

    _is_pooled = True

    def __init__(
        self,
        covariance_strength: PositiveFloat | None = None,
        mean_strength: PositiveFloat | None = None,
        belief: InstanceOf[HeadPrior] | None = None,
    ) -> None:
        self.covariance_strength, self.mean_strength, self.belief = covariance_strength, mean_strength, belief

    def _start(self) -> None:
        self._moments = ClassMoments(len(self.classes_), self.n_features_in_, self._is_pooled)
        if self.belief:
            # Labels set the prior mean's gain and intercepts, so a wrong one is overruled. The means learn the rest.
            only_intercepts = np.append(np.zeros(self.belief.axes.shape[1]), 1)
            components = tuple(replace(each, spread=each.spread * only_intercepts) for each in self.belief.components)
            self._prior = MixtureSoftmax(replace(self.belief, components=components))

    def _add_classes(self, positions: Ints) -> None:
        self._moments.add_classes(positions, len(self.classes_))

    def _learn(self, X: Floats, y: Ints) -> None:
        self._moments.add(X, y)
        if self.belief:
            self._prior.partial_fit(X, y)

    def _make_snapshot(self) -> Snapshot:
        pooled = pooled_posterior(self._moments, self.covariance_strength, self.mean_strength)
        snapshot = self._predictive(pooled)
        if not self.belief:
            return snapshot
        weight = float(np.mean(pooled.mean_strength / (pooled.counts + pooled.mean_strength)))
        offset = snapshot.offset - weight * np.log(pooled.counts + 1)
        return replace(snapshot, offset=offset, prior=self._prior.snapshot(), prior_weight=weight)

    def _predictive(self, pooled: PooledPosterior) -> StudentSnapshot:
        return LdaSnapshot.of(self.classes_.copy(), pooled)


class BayesianQDA(BayesianLDA):
    """Gaussian classes, each with its own covariance. Probabilities are the Student-t posterior predictive.

    Each class's prior is centred on the covariance that `BayesianLDA` finds with the same strengths, with a weight of
    `pooling` imagined rows. Left as None, that is two more than the covariance has free entries.
    """

    _is_pooled = False

    def __init__(
        self,
        covariance_strength: PositiveFloat | None = None,
        mean_strength: PositiveFloat | None = None,
        pooling: PositiveFloat | None = None,
        belief: InstanceOf[HeadPrior] | None = None,
    ) -> None:
        super().__init__(covariance_strength, mean_strength, belief)
        self.pooling = pooling

    def _predictive(self, pooled: PooledPosterior) -> StudentSnapshot:
        return QdaSnapshot.of(self.classes_.copy(), pooled, self._moments, self.pooling)
