"""The daemon's default head: softmax regression under a mixture of Gaussian priors, without scikit-learn."""

from typing import Self

import numpy as np

from bcid.arrays import Floats
from bcid.features.head_prior import GaussianComponent, HeadPrior
from bcid.heads.gaussian_weights import GaussianWeights, contrasts, filter_step
from bcid.heads.snapshot import softmax
from bcid.heads.softmax_snapshot import Design, SoftmaxSnapshot


class MixtureSoftmax:
    """Keeps one posterior for each mixture component, and weighs them by how well each predicted the labels.

    Each label is one step of assumed-density filtering, so its cost does not grow with the labels before it. Only
    p(label | row) is modelled, so it does no harm that the gate chooses which rows are labelled.
    """

    def __init__(self, belief: HeadPrior) -> None:
        self.classes_ = np.arange(len(belief.components[0].mean))
        self._design = Design(belief.centre, axes=belief.axes)
        self._posteriors = [_in_contrasts(component) for component in belief.components]
        self._log_evidence = np.log([component.prior_weight for component in belief.components])

    @property
    def posterior_weights(self) -> Floats:
        """The posterior probability of each mixture component."""
        return softmax(self._log_evidence)

    def partial_fit(self, X: Floats, y: np.ndarray, classes: np.ndarray | None = None) -> Self:
        """`y` holds class indices."""
        rows = self._design(X)
        for index, posterior in enumerate(self._posteriors):
            for row, label in zip(rows, y, strict=True):
                posterior, proba = filter_step(posterior, row, label)
                self._log_evidence[index] += np.log(max(proba[label], 1e-300))
            self._posteriors[index] = posterior
        return self

    def snapshot(self) -> SoftmaxSnapshot:
        """One Gaussian with the mixture's mean and covariance, so that a prediction costs what one component would."""
        posterior_weights = self.posterior_weights
        means = np.array([posterior.mean for posterior in self._posteriors])
        mean = np.tensordot(posterior_weights, means, 1)
        apart = (means - mean).reshape(len(means), -1) * np.sqrt(posterior_weights)[:, None]
        covariance = apart.T @ apart
        for share, posterior in zip(posterior_weights, self._posteriors, strict=True):
            covariance += share * posterior.covariance
        return SoftmaxSnapshot(self.classes_, GaussianWeights(mean, covariance), self._design)


def _in_contrasts(component: GaussianComponent) -> GaussianWeights:
    basis = contrasts(len(component.mean))
    mean = basis @ component.mean
    modes = np.reshape([basis @ mode for mode in component.modes], (-1, mean.size))
    return GaussianWeights(mean, np.diag(np.tile(component.spread**2 / 2, len(basis))) + modes.T @ modes)
