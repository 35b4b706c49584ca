"""Whether new rows have moved away from those that a model was calibrated on."""

from dataclasses import dataclass

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.heads.scaling import feature_gains

SHIFT = 0.5
"""The least shift that matters, in within-class standard deviations, as a root mean square over the features."""
SPREAD = 2.0
"""The least factor by which a change in the variance matters."""
_ARTEFACT = 4.0
"""A row is left out if it lies this many times further from its class than three rows in four do."""


@dataclass(frozen=True)
class Drift:
    shift: float
    """As `SHIFT`, less what chance alone gives."""
    spread: float
    """The new rows' variance over the old ones'."""
    has_shifted: bool
    has_rescaled: bool

    def __bool__(self) -> bool:
        return self.has_shifted or self.has_rescaled


class DriftReference:
    """Rows are measured from the nearest class centre, so a run of one class is not drift.

    A change counts when it exceeds what matters plus several times what chance gives with so few rows.
    """

    def __init__(self, rows: Floats, labels: Ints) -> None:
        classes, labels = np.unique(labels, return_inverse=True)
        apart = rows - np.array([np.median(rows[labels == label], axis=0) for label in range(len(classes))])[labels]
        usual = np.quantile(np.abs(apart), 0.75, axis=0)
        is_typical = _is_typical(np.divide(apart, usual, out=np.zeros_like(apart), where=usual > 0))
        rows, labels = rows[is_typical], labels[is_typical]
        _, labels, self._counts = np.unique(labels, return_inverse=True, return_counts=True)
        centres = np.eye(len(self._counts))[labels].T @ rows / self._counts[:, None]
        self._origin = rows.mean(axis=0)
        self._degrees = len(rows) - len(centres)
        self._gains = feature_gains(self._origin, np.square(rows - centres[labels]).sum(axis=0), self._degrees + 1)
        self._centres = (centres - self._origin) * self._gains
        residuals, _ = self._residuals(rows)
        self._mean = residuals.mean(axis=0)
        residuals -= self._mean
        gram = residuals @ residuals.T
        self._total_variance = float(np.trace(gram)) / max(self._degrees, 1)
        # The relative standard deviation of a squared length: small when many features vary independently.
        self._noise = float(np.sqrt(2) * np.linalg.norm(gram) / max(np.trace(gram), 1e-300))

    @property
    def is_usable(self) -> bool:
        return self._degrees >= 2 and self._total_variance > 0

    def compare(self, rows: Floats) -> Drift:
        if not self.is_usable:
            return Drift(0.0, 1.0, False, False)
        residuals, nearest = self._residuals(rows)
        is_typical = _is_typical(residuals)
        residuals, nearest = residuals[is_typical], nearest[is_typical]
        shares = np.bincount(nearest, minlength=len(self._counts)) / len(residuals)
        of_centres = float(shares**2 @ (1 / self._counts))
        mean = residuals.mean(axis=0)
        by_chance = 1 / len(residuals) + of_centres
        squared_shift = max(float(np.square(mean - self._mean).sum()) / self._total_variance - by_chance, 0)
        has_shifted = squared_shift > SHIFT**2 + 5 * self._noise * by_chance
        if len(residuals) < 4:
            return Drift(squared_shift**0.5, 1.0, has_shifted, False)
        # Errors in the class centres add to the scatter of rows that they were not fitted to.
        expected = self._total_variance * (1 + float(shares @ (1 / self._counts)) - of_centres)
        spread = float(np.square(residuals - mean).sum()) / (len(residuals) - 1) / expected
        limit = SPREAD * np.exp(3 * self._noise * np.sqrt(1 / (len(residuals) - 1) + 1 / self._degrees))
        return Drift(squared_shift**0.5, spread, has_shifted, not 1 / limit <= spread <= limit)

    def _residuals(self, rows: Floats) -> tuple[Floats, Ints]:
        scaled = (rows - self._origin) * self._gains
        nearest = (np.vecdot(self._centres, self._centres) - 2 * scaled @ self._centres.T).argmin(axis=1)
        return scaled - self._centres[nearest], nearest


def _is_typical(residuals: Floats) -> np.ndarray:
    squared = np.vecdot(residuals, residuals)
    return squared <= _ARTEFACT**2 * np.sort(squared)[len(squared) * 3 // 4]
