"""Labels and unlabelled rows become a model.

The model is a function of the labelled rows, in order, and of the unlabelled rows at the last refresh. Refreshes depend
on the count of trials alone. So a restart or an undo gives exactly the model that should be.
"""

import inspect
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.config.plugins import build
from bcid.engine.jobs import Model
from bcid.features.base import Extractor
from bcid.heads.snapshot import Snapshot, UniformSnapshot
from bcid.paradigms.baseline import Baseline, fit_baseline

BACKGROUND_ROWS = 1000
"""The head's prior is drawn from at most this many of the latest rows."""
EARLY_TRIALS = 64
"""A session's first rows were made under a poor alignment, so refreshes up to this count derive them again."""
REFRESH_GROWTH = 4
"""A refresh comes each time the count has grown by one part in this many."""
LEAST_NEW_SHARE = 0.05
MAX_EXEMPLARS = 64
_REFRESHES = frozenset(accumulate(range(120), lambda point, _: point + max(1, point // REFRESH_GROWTH)))


def early_trials(extractor: Extractor) -> int:
    return EARLY_TRIALS if extractor.revises_early_rows else 0


def is_refresh(n_trials: int, n_earlier: int) -> bool:
    """Whether the model is built anew once a session has had this many trials, after `n_earlier` in other sessions.

    For a returning person, the first few would change little, and each would refit every label.
    """
    return n_trials in _REFRESHES and n_trials >= LEAST_NEW_SHARE * min(n_earlier, BACKGROUND_ROWS)


class Learner:
    """A head that raises loses that label, never the others. `on_error` hears of it."""

    def __init__(
        self, head: partial[Any], extractor: Extractor, on_error: Callable[[Exception], None], needs_baseline: bool
    ) -> None:
        self._make_head, self._extractor, self._on_error = head, extractor, on_error
        self._needs_baseline = needs_baseline
        self._takes_belief = "belief" in inspect.signature(head).parameters
        self._classes = np.arange(len(extractor.layout.classes))
        self._model = Model(UniformSnapshot(self._classes))

    @property
    def model(self) -> Model:
        return self._model

    def refresh(self, background: Floats, rows: Floats, labels: Ints) -> None:
        self._background = background
        try:
            self._belief = self._extractor.belief(background)
        except Exception as error:
            self._on_error(error)
            self._belief = Extractor.belief(self._extractor, background)
        self.refit(rows, labels)

    def refit(self, rows: Floats, labels: Ints) -> None:
        self._start()
        if not self._learn(rows, labels):
            self._start()
            self.add(rows, labels)

    def add(self, rows: Floats, labels: Ints) -> None:
        for index in range(len(labels)):
            self._learn(rows[index : index + 1], labels[index : index + 1])

    def _start(self) -> None:
        self._head = build(self._make_head, belief=self._belief, n_classes=len(self._classes))
        self._rows: list[Floats] = []
        self._labels: list[int] = []

    def _learn(self, rows: Floats, labels: Ints) -> bool:
        try:
            if len(labels):
                self._head.partial_fit(rows, labels, classes=self._classes)
            knows_something = len(labels) or self._labels or self._takes_belief
            snapshot = self._head.snapshot() if knows_something else UniformSnapshot(self._classes)
        except Exception as error:
            self._on_error(error)
            return False
        self._rows += list(rows)
        self._labels += labels.tolist()
        counts = np.bincount(self._labels, minlength=len(self._classes))
        exemplars = np.array(self._rows[-MAX_EXEMPLARS:]) if counts.any() and not counts.all() else None
        self._model = Model(snapshot, exemplars, self._baseline(snapshot), (counts + 1) / (counts + 1).sum())
        return True

    def _baseline(self, snapshot: Snapshot) -> Baseline | None:
        if not self._needs_baseline:
            return None
        try:
            return fit_baseline(self._extractor, self._belief, snapshot, self._background, self._rows, self._labels)
        except Exception as error:
            self._on_error(error)
            return None
