"""The default head for features that already are log probabilities, one a class.

A softmax regression over them would have a weight for each pair of classes, which is slow with 40 and learns nothing.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bcid.arrays import Floats
from bcid.heads.snapshot import softmax

SCALES = np.linspace(1.0, 0.2, 9)
"""None is above 1: the features were fitted to these very labels, which therefore cannot show that they are too shy."""
PRIOR_WEIGHTS = np.append(1.0, np.full(len(SCALES) - 1, 0.002))
WRONG_LABELS = 0.03
"""The share of labels that say nothing of their trial, as when the person looked elsewhere."""


@dataclass(frozen=True, eq=False)
class ScaledSnapshot:
    classes_: np.ndarray
    weights: Floats
    """The posterior probability of each of `SCALES`."""
    scale: float
    """Their posterior mean."""

    def predict_proba(self, X: Floats) -> Floats:
        if len(X) != 1:
            return softmax(self.scale * X)
        # Every look at a running trial comes here, and reductions along an axis would double its time.
        odds = np.exp((X - X.item(X.argmax())) * self.scale)
        return odds / math.fsum(odds[0].tolist())

    def sample_logits(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        return rng.choice(SCALES, (n_samples, 1, 1), p=self.weights) * X


class TemperatureScaling:
    """One factor on all the logits (Guo et al. 2017), with a posterior on a grid."""

    def __init__(self, n_classes: int) -> None:
        self.classes_, self._log_weights = np.arange(n_classes), np.log(PRIOR_WEIGHTS)

    def partial_fit(self, X: Floats, y: np.ndarray, classes: np.ndarray | None = None) -> Self:
        """`y` holds class indices."""
        for row, label in zip(X, y, strict=True):
            likelihood = softmax(SCALES[:, None] * row)[:, label]
            self._log_weights = self._log_weights + np.log(likelihood + WRONG_LABELS / len(self.classes_))
        return self

    def snapshot(self) -> ScaledSnapshot:
        weights = softmax(self._log_weights)
        return ScaledSnapshot(self.classes_, weights, float(weights @ SCALES))
