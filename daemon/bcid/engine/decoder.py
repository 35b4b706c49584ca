"""The per-trial mathematics: a window becomes a row, and the row probabilities."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bcid.arrays import Floats, NamedArrays
from bcid.engine.jobs import Model
from bcid.features.base import Extractor
from bcid.features.holding import adapted


@dataclass(frozen=True)
class Decoded:
    summary: Floats
    row: Floats
    proba: Floats


def probe_window(extractor: Extractor) -> Floats:
    """Noise of a window's shape, to learn a row's length or to warm the path up."""
    layout = extractor.layout
    return np.random.default_rng(0).normal(scale=10, size=(len(layout.channels), layout.n_samples))


class Decoder:
    def __init__(self, extractor: Extractor, alignment: NamedArrays | None, model: Model) -> None:
        self.extractor, self.model = extractor, model
        self.alignment = extractor.start(None) if alignment is None else alignment
        # The first call of anything is slow, and should not be a person's trial.
        with suppress(Exception):
            self.decode(probe_window(extractor))

    def decode(self, window: Floats) -> Decoded:
        """Raises whatever a plugin raises."""
        summary = self.extractor.summarize(window)
        row = self.extractor.row(self.alignment, summary)
        proba = self.model.snapshot.predict_proba(row[None])[0]
        if not (abs(sum(proba.tolist()) - 1) < 1e-6 and math.isfinite(np.vecdot(row, row))):
            raise ValueError("the features or the probabilities are not finite")
        return Decoded(summary, row, proba)

    def adapt(self, summary: Floats, proba: Floats | None = None) -> None:
        """`proba` is the prediction, if it was a window of continuous control."""
        self.alignment = adapted(self.extractor, self.alignment, summary, proba)
