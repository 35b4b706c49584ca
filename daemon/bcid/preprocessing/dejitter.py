"""Dejittering: the jitter and rate of a stream's time stamps, and the line that is fitted through them."""

from collections import deque
from statistics import median_low
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats

REMEMBERED_BLOCKS = 60
MIN_TOLERANCE, MAX_TOLERANCE = 0.005, 0.5
MAX_TOLERANCE_PER_JITTER = 3
MIN_SLOPES = 4

# Standard deviations. Crystals are off by parts in a million, and cheap oscillators by up to a percent.
RATE_SD = 1e-2
RATE_DRIFT_SD = 1e-5
STAMP_SD = 2e-4
ERRATIC_JITTER, ERRATIC_RATE_SD = 0.05, 2e-3
"""Beyond this jitter, a few seconds of delay say little about the rate."""


class Line(NamedTuple):
    """Sample `anchor` was taken at `time`, and the others `period` apart."""

    anchor: int
    time: float
    period: float

    def at(self, index: int) -> float:
        return self.time + (index - self.anchor) * self.period

    def delay(self, first: int, stamps: Floats) -> Floats:
        return stamps - (self.at(first) + np.arange(len(stamps)) * self.period)


def burst_ends(stamps: Floats, period: float) -> np.ndarray:
    """Samples that arrive together are often stamped together. Only the last of such a bunch tells the time."""
    return np.flatnonzero(np.abs(stamps[1:] - stamps[:-1]) > period / 4)


class StampStatistics:
    """Jitter is measured as how far delay drops. Loss only ever raises delay, so it cannot pass for jitter."""

    def __init__(self, rate: float) -> None:
        self.nominal = 1 / rate
        self.jitter = 0.0
        self.tolerance = self._floor = max(MIN_TOLERANCE, 1.5 * self.nominal)
        self._drops: deque[float] = deque(maxlen=REMEMBERED_BLOCKS)
        self._block_stamps: deque[tuple[int, float]] = deque(maxlen=REMEMBERED_BLOCKS)

    def observe(self, drop: float, index: int, time: float) -> None:
        """One block: its largest drop in delay, and when its middle sample was stamped."""
        self._drops.append(drop)
        self._block_stamps.append((index, time))
        drops = sorted(self._drops)
        self.jitter = min(drops[(len(drops) - 1) // 2], MAX_TOLERANCE)
        # An erratic stream is allowed its worse moments. A steady one gains nothing from a few late bursts.
        worse = min(drops[19 * (len(drops) - 1) // 20], MAX_TOLERANCE_PER_JITTER * self.jitter, MAX_TOLERANCE)
        self.tolerance = max(self._floor, worse)

    def forget_times(self) -> None:
        self._block_stamps.clear()

    def typical_period(self) -> float | None:
        periods = self._periods()
        return period if len(periods) >= MIN_SLOPES and (period := median_low(periods)) > 0 else None

    def other_period(self) -> float | None:
        """The period, if the stream has been keeping steadily to one that is not the declared one."""
        period = self.typical_period()
        if period is None:
            return None
        periods = self._periods()
        ranked, quarter = sorted(periods), len(periods) // 4
        scatter = max(ranked[-1 - quarter] - ranked[quarter], abs(periods[-1] - period))
        return period if scatter < abs(period - self.nominal) / 2 else None

    def _periods(self) -> list[float]:
        stamps = list(self._block_stamps)
        later = stamps[max(1, len(stamps) // 8) :]
        return [(t1 - t0) / (i1 - i0) for (i0, t0), (i1, t1) in zip(stamps, later, strict=False) if i1 > i0]


class ClockKalmanFilter:
    """A Kalman (1960) filter over a line's time and period, which takes one measurement a block."""

    def __init__(self, period: float) -> None:
        self._time_var = self._cov = 0.0
        self._period = period
        self._period_var = (RATE_SD * period) ** 2

    def restart(self, jitter: float) -> None:
        """A new segment has a new time, but the amplifier's rate is as well known as before."""
        self._time_var, self._cov = jitter**2 + STAMP_SD**2, 0.0
        if jitter > ERRATIC_JITTER:
            self._period_var = min(self._period_var, (ERRATIC_RATE_SD * self._period) ** 2)

    def update(self, line: Line, index: int, delay: float, jitter: float) -> Line:
        step, noise = index - line.anchor, (jitter / 2) ** 2 + STAMP_SD**2
        time_var = self._time_var + step * (2 * self._cov + step * self._period_var)
        time_var += STAMP_SD**2 + (jitter / 50) ** 2
        cov = self._cov + step * self._period_var
        total = time_var + noise
        self._time_var, self._cov = time_var * noise / total, cov * noise / total
        self._period_var += (RATE_DRIFT_SD * line.period) ** 2 - cov**2 / total
        return Line(index, line.at(index) + delay * time_var / total, line.period + delay * cov / total)
