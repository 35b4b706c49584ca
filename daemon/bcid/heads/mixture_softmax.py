"""The daemon's default head: softmax regression under a mixture of Gaussian priors, without scikit-learn."""

from typing import Any, Self

import numpy as np

from bcid.arrays import Floats
from bcid.features.head_prior import GaussianComponent, HeadPrior
from bcid.heads.factored_weights import FactoredSnapshot, factored_prior, factored_step, merge_factored
from bcid.heads.gaussian_weights import GaussianWeights, contrasts, filter_steps
from bcid.heads.snapshot import softmax
from bcid.heads.softmax_snapshot import Design, SoftmaxSnapshot

MAX_JOINT_CLASSES = 16
"""With more, the classes' weights are kept apart, as their joint covariance grows with the fourth power."""


class MixtureSoftmax:
    """Keeps one posterior for each mixture component, and weighs them by how well each predicted the labels.

    Each label is one step of assumed-density filtering, so its cost does not grow with the labels before it. Only
    p(label | row) is modelled, so it does no harm that the gate chooses which rows are labelled.
    """

    def __init__(self, belief: HeadPrior) -> None:
        self.classes_ = np.arange(len(belief.components[0].mean))
        self._design = Design(belief.centre, axes=belief.axes)
        self._is_factored = len(self.classes_) > MAX_JOINT_CLASSES
        self._posteriors: Any = list(map(factored_prior, belief.components)) if self._is_factored else _stacked(belief)
        self._log_evidence = np.log([component.prior_weight for component in belief.components])

    @property
    def posterior_weights(self) -> Floats:
        """The posterior probability of each mixture component."""
        return softmax(self._log_evidence)

    def partial_fit(self, X: Floats, y: np.ndarray, classes: np.ndarray | None = None) -> Self:
        """`y` holds class indices."""
        rows = self._design(X)
        if not self._is_factored:
            self._log_evidence += filter_steps(self._posteriors, rows, np.asarray(y))
            return self
        for index, posterior in enumerate(self._posteriors):
            for row, label in zip(rows, y, strict=True):
                posterior, proba = factored_step(posterior, row, label)
                self._log_evidence[index] += np.log(max(proba[label], 1e-300))
            self._posteriors[index] = posterior
        return self

    def snapshot(self) -> SoftmaxSnapshot | FactoredSnapshot:
        """One Gaussian with the mixture's mean and covariance, so that a prediction costs what one component would."""
        posterior_weights = self.posterior_weights
        if self._is_factored:
            return FactoredSnapshot(self.classes_, merge_factored(self._posteriors, posterior_weights), self._design)
        return SoftmaxSnapshot(self.classes_, _merge(self._posteriors, posterior_weights), self._design)


def joint_prior(belief: HeadPrior) -> GaussianWeights:
    """One Gaussian with the mixture's mean and covariance."""
    shares = np.array([component.prior_weight for component in belief.components])
    return _merge(_stacked(belief), shares / shares.sum())


def _merge(posteriors: GaussianWeights, shares: Floats) -> GaussianWeights:
    means, covariances = (each.reshape(len(shares), -1) for each in posteriors)
    mean = shares @ means
    apart = (means - mean) * np.sqrt(shares)[:, None]
    covariance = apart.T @ apart
    covariance += (shares @ covariances).reshape(covariance.shape)
    return GaussianWeights(mean.reshape(posteriors.mean.shape[1:]), covariance)


def _stacked(belief: HeadPrior) -> GaussianWeights:
    return GaussianWeights(*map(np.array, zip(*map(_in_contrasts, belief.components), strict=True)))


def _in_contrasts(component: GaussianComponent) -> GaussianWeights:
    basis = contrasts(len(component.mean))
    mean = basis @ component.mean
    modes = np.reshape([basis @ mode for mode in component.modes], (-1, mean.size))
    return GaussianWeights(mean, np.diag(np.tile(component.spread**2 / 2, len(basis))) + modes.T @ modes)
