"""A paradigm as a plugin: the error-related potential, which follows feedback that the person sees is wrong.

    paradigm = "plugins/errp.py"

Its spatial filter is learned from the labels, and from the decoder's own confident predictions.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from bcid.arrays import Floats
from bcid.features.base import Extractor, Fit, TrialLayout
from bcid.features.head_prior import neutral_prior
from bcid.features.training import UNLABELLED, TrainingSet
from bcid.paradigms.base import Paradigm
from pydantic import Field

N_BINS = 10
GUESS_WEIGHT = 0.25
"""What a trial counts for if only the decoder has judged it."""
PRESET = """\
# bcid configuration: error-related potentials.
paradigm = "errp"

[classes]
correct = "correct"
error = "error"

[preprocessing]
band = [1.0, 10.0]

[trial]
start = 0.0
stop = 0.8
"""


@dataclass(frozen=True)
class SpatialFilter:
    weights: Floats

    def __call__(self, rows: Floats) -> Floats:
        return self.weights @ rows.reshape(len(rows), len(self.weights), N_BINS)


class BinnedResponse(Extractor):
    learns_from = frozenset({"labels", "choices"})

    def __init__(self, layout: TrialLayout, sure_above: Annotated[float, Field(gt=0.5, le=1)] = 0.9) -> None:
        """A prediction whose probability is at least `sure_above` teaches the spatial filter."""
        super().__init__(layout)
        self.sure_above = sure_above

    def summarize(self, window: Floats) -> Floats:
        return np.column_stack([part.mean(axis=1) for part in np.array_split(window, N_BINS, axis=1)])

    def fit(self, training: TrainingSet) -> Fit:
        """The filter that most raises the classes' mean responses over the signal (xDAWN; Rivet et al. 2009)."""
        n_channels, n_classes = len(self.layout.channels), len(self.layout.classes)
        is_sure = (training.labels == UNLABELLED) & (training.proba.max(axis=1) >= self.sure_above)
        rows = np.concatenate([training.labelled_rows, training.rows[is_sure]]).reshape(-1, n_channels, N_BINS)
        classes = np.eye(n_classes)
        shares = np.concatenate([classes[training.y], GUESS_WEIGHT * classes[training.proba[is_sure].argmax(axis=1)]])
        weights = np.full(n_channels, 1 / n_channels)
        if shares.sum(axis=0).min() >= 2:
            means = np.tensordot(shares / shares.sum(axis=0), rows, (0, 0))
            responses, signal = np.hstack(means - means.mean(axis=0)), np.hstack(rows)
            noise = signal @ signal.T + 0.01 * np.square(signal).sum() / n_channels * np.eye(n_channels)
            whitener = np.linalg.inv(np.linalg.cholesky(noise))
            weights = whitener.T @ np.linalg.svd(whitener @ responses)[0][:, 0]
        transform = SpatialFilter(weights)
        return Fit(neutral_prior(transform(training.rows), n_classes), transform)


class Errp(Paradigm):
    name = "errp"
    extractor = BinnedResponse
    possible_roles = ("correct", "error", "other")
    is_time_locked = True

    @classmethod
    def preset(cls) -> str:
        return PRESET
