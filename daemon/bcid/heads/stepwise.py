"""The schedule that the softmax and state-space heads share."""

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.heads.estimator import BayesianHead
from bcid.heads.snapshot import Snapshot, softmax
from bcid.heads.softmax_snapshot import Design, SoftmaxSnapshot
from bcid.heads.weights import GaussianWeights

GROWTH = 4
"""A refit comes each time the labels have grown by one part in this many."""
_STRETCHES = np.linspace(0, np.log(16), 17)


class StepwiseHead(BayesianHead):
    """Refits at certain counts of labels, and takes one cheap step for each label in between.

    The counts are fixed, so it makes no difference how the rows were split among calls.
    """

    _longest_gap = 2**62
    _design: Design
    _sharpness: float
    _weights: GaussianWeights

    def _refit(self, X: Floats, y: Ints) -> None:
        """Set `_design`, `_weights` and `_sharpness` from all of these rows."""
        raise NotImplementedError

    def _step(self, row: Floats, label: int) -> GaussianWeights:
        raise NotImplementedError

    def _start(self) -> None:
        self._history: list[tuple[Floats, Ints]] = []
        self._n_learned, self._next_refit = 0, 1

    def _regroup(self, positions: Ints) -> None:
        X, y = self._labelled()
        self._start()
        self._learn(X, positions[y])

    def _labelled(self) -> tuple[Floats, Ints]:
        if len(self._history) > 1:
            rows, labels = zip(*self._history, strict=True)
            self._history = [(np.concatenate(rows), np.concatenate(labels))]
        return self._history[0]

    def _learn(self, X: Floats, y: Ints) -> None:
        self._history.append((np.array(X, order="C"), y))
        if len(self.classes_) < 2:
            return
        self._n_learned += len(X)
        refit_at = 0
        while self._next_refit <= self._n_learned:
            refit_at = self._next_refit
            self._next_refit += min(max(refit_at // GROWTH, 1), self._longest_gap)
        if refit_at:
            X, y = self._labelled()
            self._refit(X[:refit_at], y[:refit_at])
            X, y = X[refit_at:], y[refit_at:]
        for row, label in zip(self._design(X), y, strict=True):
            self._weights = self._step(row, label)

    def _freeze(self) -> Snapshot:
        mean, covariance = self._weights
        return SoftmaxSnapshot(self.classes_.copy(), GaussianWeights(self._sharpness * mean, covariance), self._design)


def sharpness(held_out_logits: Floats, y: Ints) -> float:
    """How far to stretch the mean weights, judged by predictions that had not seen their labels.

    A spherical prior and a Gaussian approximation both make a model timid when classes are well apart.
    """
    logits = np.exp(_STRETCHES)[:, None, None] * held_out_logits
    log_likelihood = (logits[:, np.arange(len(y)), y] - np.logaddexp.reduce(logits, axis=2)).sum(axis=1)
    return float(np.exp(softmax(log_likelihood - 2.5 * _STRETCHES) @ _STRETCHES))
