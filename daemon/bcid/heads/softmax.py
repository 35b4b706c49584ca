"""Multinomial logistic regression with a Gaussian posterior."""

import numpy as np
from pydantic import PositiveFloat

from bcid.arrays import Floats, Ints
from bcid.heads.hyperprior import TYPICAL_VARIANCE, variance_log_prior
from bcid.heads.span import Span
from bcid.heads.stepwise import StepwiseHead, sharpness
from bcid.heads.weights import GaussianWeights, filter_step, laplace, left_out_logits

_STRIDE = 3.0
_MAX_STRIDES = 7


class BayesianSoftmax(StepwiseHead):
    """A Laplace posterior, refitted whenever the labels have grown by a quarter and updated in one step in between.

    `prior_variance` is the variance that the prior expects of the log odds between two classes, over the rows.
    Left as None, it is chosen by marginal likelihood, and leave-one-out predictions set how sharp the
    probabilities are.
    """

    def __init__(self, prior_variance: PositiveFloat | None = None) -> None:
        self.prior_variance = prior_variance

    def _refit(self, X: Floats, y: Ints) -> None:
        span = Span.of(X, len(self.classes_))

        def fitted(variance: float, start: Floats | None) -> tuple[float, GaussianWeights]:
            precision = 1 / span.prior_variance(variance)
            belief, evidence = laplace(span.rows, y, np.zeros_like(precision), precision, start)
            return evidence + variance_log_prior(variance), belief

        variance = self.prior_variance or TYPICAL_VARIANCE
        score, belief = fitted(variance, None)
        for stride in () if self.prior_variance else (_STRIDE, 1 / _STRIDE):
            for _ in range(_MAX_STRIDES):
                candidate = fitted(variance * stride, belief.mean)
                if candidate[0] <= score:
                    break
                variance, (score, belief) = variance * stride, candidate
            del candidate
            if variance != TYPICAL_VARIANCE:
                break
        self.prior_variance_ = variance
        self._sharpness = 1 if self.prior_variance else sharpness(left_out_logits(belief, span.rows, y), y)
        self._design, self._weights = span.design, span.widen(belief, self.prior_variance_)

    def _step(self, row: Floats, label: int) -> GaussianWeights:
        return filter_step(self._weights, row, label)[0]
