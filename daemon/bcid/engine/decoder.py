"""The per-trial mathematics: a window becomes a row, and the row probabilities."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcid.arrays import Floats, NamedArrays
from bcid.features.base import Extractor
from bcid.heads.snapshot import Snapshot


@dataclass(frozen=True)
class Model:
    """All that the main process knows of what has been learned."""

    snapshot: Snapshot
    exemplars: Floats | None = None
    """The labelled rows, while some class has none."""
    for_selections: Any = None
    """From the paradigm's `Selector.fit`."""


@dataclass(frozen=True)
class TransformedSnapshot:
    """Learned features and the head over them. It takes rows, as any snapshot does."""

    transform: Callable[[Floats], Floats]
    head: Snapshot

    @property
    def classes_(self) -> np.ndarray:
        return self.head.classes_

    def predict_proba(self, X: Floats) -> Floats:
        return self.head.predict_proba(self.transform(X))

    def sample_logits(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        return self.head.sample_logits(self.transform(X), n_samples, rng)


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
        """`proba` is the prediction, for a menu's trial or a sliding window."""
        self.alignment = self.extractor.advance(self.alignment, summary, proba)
