"""The head `auto`: whichever suits the paradigm's features."""

from typing import Self

import numpy as np

from bcid.arrays import Floats
from bcid.features.head_prior import HeadPrior
from bcid.heads.mixture_softmax import MixtureSoftmax
from bcid.heads.snapshot import Head, Snapshot
from bcid.heads.temperature_scaling import TemperatureScaling


class AutomaticHead:
    def __init__(self, belief: HeadPrior) -> None:
        self._head: Head = TemperatureScaling(len(belief.centre)) if belief.are_logits else MixtureSoftmax(belief)

    def partial_fit(self, X: Floats, y: np.ndarray, classes: np.ndarray | None = None) -> Self:
        self._head.partial_fit(X, y, classes)
        return self

    def snapshot(self) -> Snapshot:
        return self._head.snapshot()
