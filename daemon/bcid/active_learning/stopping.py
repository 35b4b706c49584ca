"""Rules that say when more labels would change little. Each is shown successive models over one fixed set of rows."""

import inspect
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, PositiveInt

from bcid.active_learning.bald import Bald
from bcid.active_learning.draws import DrawCount
from bcid.arrays import Floats, Ints
from bcid.heads.snapshot import Snapshot
from bcid.heads.validation import rows_for, snapshot_of, validated


@dataclass(frozen=True)
class CalibrationStatus:
    is_sufficient: bool
    signal: float | None
    """None until there is something to compare."""
    threshold: float
    criterion: str
    details: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.is_sufficient


@runtime_checkable
class StoppingRule(Protocol):
    name: str
    threshold: float

    def check(self, snapshot: Snapshot, X: Floats) -> CalibrationStatus:
        """Judge the latest model. One rule always gets the same X, and may remember what earlier models made of it."""


class PosteriorStability:
    """The mean total variation between successive models' probabilities is strictly below the threshold."""

    name = "posterior_stability"

    @validated
    def __init__(self, threshold: PositiveFloat = 0.02) -> None:
        self.threshold = threshold
        self._previous: Floats | None = None

    def check(self, snapshot: Snapshot, X: Floats) -> CalibrationStatus:
        previous, self._previous = self._previous, snapshot.predict_proba(X)
        if previous is None:
            return CalibrationStatus(False, None, self.threshold, self.name)
        variation = np.abs(self._previous - previous).sum(axis=1) / 2
        signal = float(variation.mean())
        details = {"max_total_variation": float(variation.max())}
        return CalibrationStatus(signal < self.threshold, signal, self.threshold, self.name, details)


class ExpectedInfoGain:
    """The mean BALD score, in bits, is strictly below the threshold."""

    name = "expected_info_gain"

    @validated
    def __init__(self, threshold: PositiveFloat = 0.02, num_posterior_samples: DrawCount = 256) -> None:
        self.threshold, self.num_posterior_samples = threshold, num_posterior_samples

    def check(self, snapshot: Snapshot, X: Floats) -> CalibrationStatus:
        _, scores = Bald().rank(snapshot, X, 1, self.num_posterior_samples, np.random.default_rng(0))
        signal = float(scores.mean())
        details = {"max_bald": float(scores.max())}
        return CalibrationStatus(signal < self.threshold, signal, self.threshold, self.name, details)


class _Agreement:
    """Compares successive predicted classes, and judges a window of those comparisons once it is full.

    It runs after every label, where scikit-learn's metrics would cost more than learning the label does.
    """

    name: str

    def __init__(self, num_classes: int, window_size: int, threshold: float) -> None:
        self.num_classes, self.window_size, self.threshold = num_classes, window_size, threshold
        self._window: deque[float] = deque(maxlen=self.window_size)
        self._previous: Ints | None = None

    def check(self, snapshot: Snapshot, X: Floats) -> CalibrationStatus:
        return self._advance(snapshot.predict_proba(X).argmax(axis=1))

    def stop(
        self,
        active_learner: Any = None,
        predictions: ArrayLike | None = None,
        proba: ArrayLike | None = None,
        indices_stopping: ArrayLike | None = None,
    ) -> bool:
        """Whether to stop, given the latest class indices or probabilities. `indices_stopping` picks the rows to use.

        `active_learner` is not used. It is there for loops that pass the same arguments to every rule.
        """
        if predictions is None:
            if proba is None or np.shape(proba)[1:] != (self.num_classes,) or not np.isfinite(proba).all():
                raise ValueError(f"Give predictions, or finite proba of shape (rows, {self.num_classes}).")
            predictions = np.argmax(proba, axis=1)
        labels = np.asarray(predictions)
        if indices_stopping is not None:
            labels = labels[np.asarray(indices_stopping)]
        if labels.ndim != 1 or not len(labels) or not set(labels.tolist()) <= set(range(self.num_classes)):
            raise ValueError(f"predictions must be one or more class indices from 0 to {self.num_classes - 1}.")
        return self._advance(labels.astype(np.intp)).is_sufficient

    def _advance(self, predictions: Ints) -> CalibrationStatus:
        if self._previous is not None:
            if len(predictions) != len(self._previous):
                raise ValueError(f"Got {len(predictions)} predictions after {len(self._previous)}. Use the same rows.")
            pairs = np.bincount(self._previous * self.num_classes + predictions, minlength=self.num_classes**2)
            self._window.append(self._compare(pairs.reshape(self.num_classes, self.num_classes)))
        self._previous = predictions
        signal, passes = self._judge() if self._window else (None, False)
        is_sufficient = passes and len(self._window) == self.window_size
        return CalibrationStatus(is_sufficient, signal, self.threshold, self.name, {"window": list(self._window)})

    def _compare(self, table: Ints) -> float:
        raise NotImplementedError

    def _judge(self) -> tuple[float, bool]:
        raise NotImplementedError


class KappaAverage(_Agreement):
    """The window's mean of Cohen's kappa is at least `kappa` (Bloodgood and Vijay-Shanker 2009).

    Kappa is 0/0 when both models give every row the same one class. That counts as 0: agreement by chance.
    """

    name = "kappa_average"

    @validated
    def __init__(
        self,
        num_classes: Annotated[int, Field(ge=2)],
        window_size: PositiveInt = 3,
        kappa: Annotated[float, Field(ge=-1, le=1)] = 0.99,
    ) -> None:
        super().__init__(num_classes, window_size, kappa)
        self.kappa = kappa

    def _compare(self, table: Ints) -> float:
        total, by_chance = int(table.sum()), int(table.sum(axis=0) @ table.sum(axis=1))
        return 0.0 if by_chance == total**2 else (total * int(table.trace()) - by_chance) / (total**2 - by_chance)

    def _judge(self) -> tuple[float, bool]:
        mean = math.fsum(self._window) / len(self._window)
        return mean, mean >= self.threshold or math.isclose(mean, self.threshold, rel_tol=1e-12)


class DeltaFScore(_Agreement):
    """Each 1 - 2a / (2a + b + c) in the window is strictly below the threshold. The signal is the largest.

    That is 1 - F1 (Altschuler and Bloodgood 2019), with the second class as the positive one. With no positive row
    either time the ratio is 0/0, and the change counts as 1.
    """

    name = "delta_f_score"

    @validated
    def __init__(self, num_classes: int, window_size: PositiveInt = 3, threshold: PositiveFloat = 0.05) -> None:
        if num_classes != 2:
            raise ValueError(f"delta_f_score needs two classes, not {num_classes}. Use kappa_average.")
        super().__init__(num_classes, window_size, threshold)

    def _compare(self, table: Ints) -> float:
        both, changed = int(table[1, 1]), int(table[0, 1] + table[1, 0])
        return changed / (2 * both + changed) if both or changed else 1.0

    def _judge(self) -> tuple[float, bool]:
        return max(self._window), max(self._window) < self.threshold


STOPPING_RULES: dict[str, Any] = {
    each.name: each for each in (PosteriorStability, ExpectedInfoGain, KappaAverage, DeltaFScore)
}


def calibration_sufficient(
    model: Any,
    X_pool: ArrayLike,
    criterion: str = "posterior_stability",
    previous: Any = None,
    threshold: float | None = None,
    num_posterior_samples: int = 256,
) -> CalibrationStatus:
    """Whether the model has had labels enough, judged on the pool.

    `previous` is an earlier snapshot, or a list of them, oldest first, which is the window of the two agreement rules.
    `threshold` defaults to the criterion's own.
    """
    snapshot = snapshot_of(model)
    X = rows_for(model, X_pool, "X_pool")
    earlier = [] if previous is None else list(previous) if isinstance(previous, Sequence) else [previous]
    if (make := STOPPING_RULES.get(str(criterion).lower())) is None:
        raise ValueError(f"The criterion {criterion!r} is unknown. Choose from: {', '.join(STOPPING_RULES)}.")
    settings = {"num_classes": len(snapshot.classes_), "window_size": max(len(earlier), 1)}
    offered = settings | {"threshold": threshold, "kappa": threshold, "num_posterior_samples": num_posterior_samples}
    rule = make(**{name: offered[name] for name in inspect.signature(make).parameters if offered[name] is not None})
    if not isinstance(rule, ExpectedInfoGain):
        if not earlier:
            raise ValueError(
                f"{rule.name} compares two models. Pass previous=model.snapshot(), taken before an update."
            )
        for each in earlier:
            if each is model and hasattr(model, "partial_fit"):
                raise ValueError("previous is the model itself. Pass model.snapshot(), taken before the update.")
            before = snapshot_of(each)
            if not np.array_equal(before.classes_, snapshot.classes_):
                raise ValueError(f"previous has the classes {before.classes_}, and the model has {snapshot.classes_}.")
            rule.check(before, rows_for(each, X, "X_pool"))
    return rule.check(snapshot, X)
