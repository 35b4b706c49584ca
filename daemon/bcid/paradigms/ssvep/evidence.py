"""An SSVEP row says by itself whether the person looks at any stimulus, so a menu needs no labels for that."""

from dataclasses import dataclass

import numpy as np

from bcid.arrays import Floats
from bcid.paradigms.baseline import Baseline, Response
from bcid.paradigms.menus import MenuSelector
from bcid.paradigms.selection import Trained
from bcid.paradigms.ssvep.features import THRESHOLD, Ssvep

SD, LEVEL_SD = 1.15, 0.35
"""A score is standard normal on white noise. On resting EEG it varies a little more, and its level is off."""
DEGREES = 30.0
"""The standard deviation is trusted as if it had been measured on this many trials."""


@dataclass(frozen=True)
class StimulusBaseline:
    level: Floats
    class_rates: Floats
    is_rest: bool = True

    def response(self, features: Floats, proba: Floats) -> Response:
        return Response((features - self.level) / SD, LEVEL_SD**2, DEGREES)


class StimulusSelector(MenuSelector):
    def baseline(self, trained: Trained) -> Baseline | None:
        if type(trained.extractor) is not Ssvep:
            return super().baseline(trained)
        counts = np.bincount(trained.y, minlength=len(self._classes)) + 1
        return StimulusBaseline(np.maximum(trained.fit.belief.centre - THRESHOLD, 0), counts / counts.sum())
