"""A state-space head: softmax weights that drift from label to label."""

from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from bcid.arrays import Floats, Ints
from bcid.heads.hyperprior import variance_log_prior
from bcid.heads.span import Span
from bcid.heads.stepwise import StepwiseHead, sharpness
from bcid.heads.weights import GaussianWeights, drift, filter_step

MEMORY = 256
"""A refit filters this many of the latest labels again."""
_DRIFTS = (0.003, 0.03)
_VARIANCES = (2.0, 16.0, 128.0)


class BayesianSTS(StepwiseHead):
    """Weights follow an autoregression, one step a label, and a filter keeps a Gaussian belief about the next step's.

    `drift` is the share of the weights' variance that each step renews, below 1. `prior_variance` is as in
    `BayesianSoftmax`. Left as None, each is chosen by how well the filter predicted the latest labels.
    """

    _longest_gap = 32

    def __init__(
        self, drift: Annotated[float, Field(gt=0, lt=1)] | None = None, prior_variance: PositiveFloat | None = None
    ) -> None:
        self.drift = drift
        self.prior_variance = prior_variance

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.drift is not None and self.drift >= 1:
            raise ValueError(f"drift must be below 1; got {self.drift!r}.")

    def _refit(self, X: Floats, y: Ints) -> None:
        span = Span.of(X[-MEMORY:], len(self.classes_))
        y = y[-MEMORY:]

        def filtered(rate: float, variance: float) -> tuple[float, float, float, GaussianWeights, Floats]:
            prior = span.prior_variance(variance)
            belief = GaussianWeights(np.zeros_like(prior), np.diag(prior.ravel()))
            forecasts = np.empty((len(y), len(self.classes_)))
            for index, row in enumerate(span.rows):
                belief, forecasts[index] = filter_step(belief, row, y[index])
                belief = drift(belief, prior, rate)
            logs = np.log(np.maximum(forecasts, 1e-300))
            return variance_log_prior(variance) + logs[np.arange(len(y)), y].sum(), rate, variance, belief, logs

        rates = [self.drift] if self.drift else _DRIFTS
        variances = [self.prior_variance] if self.prior_variance else _VARIANCES
        candidates = (filtered(rate, variance) for rate, variance in product(rates, variances))
        _, self.drift_, self.prior_variance_, belief, logs = max(candidates, key=lambda candidate: candidate[0])
        self._sharpness = 1 if self.prior_variance else sharpness(logs, y)
        self._design, self._weights = span.design, span.widen(belief, self.prior_variance_)
        self._prior = span.prior_variance(self.prior_variance_, in_design=True)

    def _step(self, row: Floats, label: int) -> GaussianWeights:
        return drift(filter_step(self._weights, row, label)[0], self._prior, self.drift_)
