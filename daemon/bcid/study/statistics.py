"""Statistics over people. Each person counts once, however many trials they have."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from bcid.arrays import Floats, Ints

CONFIDENCE = 0.95
TIE = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A mean with Student's interval, which takes at least two people who differ."""

    n: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None


def estimate(values: Sequence[float] | Floats, least: float = 0.0) -> Estimate:
    """The interval is cut to what is possible, from `least` to 1."""
    if not (n := len(values)):
        return Estimate(0)
    mean = float(np.mean(values))
    if np.ptp(values) < TIE:
        return Estimate(n, mean)
    reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, n - 1) * np.std(values, ddof=1) / np.sqrt(n))
    return Estimate(n, mean, max(least, mean - reach), min(1.0, mean + reach))


def paired_p(differences: Floats) -> float | None:
    """Of the two-sided paired t test. Where all differ alike, t is infinite and the sign test stands in."""
    if len(differences) < 2:
        return None
    if np.ptp(differences) < TIE:
        return 1.0 if abs(differences[0]) < TIE else 2.0 ** (1 - len(differences))
    t = differences.mean() / differences.std(ddof=1) * np.sqrt(len(differences))
    return float(2 * stats.t.sf(abs(t), len(differences) - 1))


def holm(p: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down correction, which holds however the tests depend on each other."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.minimum(1, np.maximum.accumulate(np.take(p, order) * np.arange(len(p), 0, -1)))
    return corrected.tolist()


def best_setting(scores: Floats, losses: Floats) -> int:
    """Both are (people, settings). Ties go to the lower log loss, as in `evaluate --sweep`, and then to the first."""
    return int(np.lexsort((losses.mean(0), -scores.mean(0).round(9)))[0])


def chosen_by_others(scores: Floats, losses: Floats) -> Ints:
    """For each person, the setting that is best on everybody else."""
    return np.array([best_setting(np.delete(scores, n, 0), np.delete(losses, n, 0)) for n in range(len(scores))])
