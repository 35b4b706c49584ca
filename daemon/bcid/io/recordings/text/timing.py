"""The rate and the stamps of a table's rows, from its column of times or its sample counter."""

import math

import numpy as np

from bcid.arrays import Floats
from bcid.errors import InputError
from bcid.preprocessing.clock import SampleClock
from bcid.preprocessing.settings import MIN_RATE

USUAL_RATES = (125, 128, 200, 220, 250, 256, 300, 500, 512, 1000, 1024, 2000, 2048)
COARSE_SECONDS = 0.09
ASK_FOR_RATE = "so the rate is not known. Set stream.rate"


def seconds_per_unit(times: Floats, rate: float | None) -> float | None:
    """Seconds, milliseconds or less, whichever Unix time or EEG would be in. None if they only count the samples."""
    if unix := next((unit for unit in (1, 1e-3, 1e-6, 1e-9) if 1e9 <= times[0] * unit < 1e10), None):
        return unix
    step = _step(times) or (times[-1] - times[0]) / len(times)
    if step == 1 and (times == np.rint(times)).all():
        return None
    if 0 < step < 1e-6:  # A spreadsheet counts in days.
        return 24 * 3600
    if rate and step > 0:
        return 1000.0 ** -max(0, round(math.log(step * rate, 1000)))
    return next((unit for unit in (1e-3, 1e-6) if 1 / 5000 <= step * unit <= 1 / MIN_RATE), 1.0)


def counted(counter: Floats | None, n: int, rate: float | None) -> Floats:
    """Stamps in which a counter's jumps are gaps. It may wrap round."""
    if not rate:
        raise InputError(f"has no column of times, or one that only counts the samples, {ASK_FOR_RATE}")
    if counter is not None and n > 1 and np.isfinite(counter).all():
        steps = np.diff(counter)
        if (usual := np.median(steps)) > 0 and np.mean(steps == usual) > 0.75:
            steps = np.maximum(steps % (np.ptp(counter) + usual) / usual, 1)
            return np.concatenate(([0], steps.cumsum())) / rate
    return np.arange(n) / rate


def timed(seconds: Floats, counter: Floats | None, stated: float | None, usual: float | None) -> tuple[float, Floats]:
    """The rate and the stamps. `stated` is the file's or the user's rate, and `usual` the device's."""
    steps = np.diff(seconds)
    if _step(seconds) < 0:
        raise InputError("its times run backwards. Sort its rows by time")
    tick = np.median(steps[steps > 0]).item() if (steps > 0).any() else math.inf
    if tick < COARSE_SECONDS or steps[steps > 0].min(initial=math.inf) < COARSE_SECONDS:
        return stated or _rate(_step(seconds), usual), seconds
    if np.median(steps) > 0:
        advice = " In Mind Monitor, set the recording interval to Constant." if usual == 256 else ""
        raise InputError(f"has a row only every {tick:.3g} s, which is too few for raw EEG.{advice}".rstrip("."))
    # A spreadsheet has rounded the times, so they show only long pauses.
    lengths = np.diff(np.flatnonzero(steps))
    if not (stated or usual or len(lengths) >= 8):
        raise InputError(f"its time stamps hardly advance, as when a spreadsheet has rounded them, {ASK_FOR_RATE}")
    rate = stated or _rate(tick / np.median(lengths) if len(lengths) >= 8 else 0, usual)
    pauses = np.where(np.abs(steps) > 1.5 * tick, np.abs(steps) - tick, 0)
    return rate, counted(counter, len(seconds), rate) + np.concatenate(([0], pauses.cumsum()))


def sample_times(stamps: Floats, rate: float, samples: list[int]) -> list[float]:
    """When these samples were taken, by the sample clock. Their own stamps may be those of a late burst."""
    step, times = max(1, round(rate)), dict[int, float]()
    clock, waiting = SampleClock(rate, 30 * step, 1.0), sorted(samples, reverse=True)
    for first in range(0, len(stamps) + step, step):
        if first < len(stamps):
            clock.extend(stamps[first : first + step])
        else:
            clock.interrupt()
        while waiting and waiting[-1] < clock.settled:
            if segment := clock.segment_of(sample := waiting.pop()):
                times[sample] = clock.time_of(segment, sample)
    return [times.get(sample, stamps.item(sample)) for sample in samples]


def _step(times: Floats) -> float:
    """From one sample to the next. Gaps spoil few of the spans that are measured."""
    lag = max(1, min(len(times) // 8, 2048))
    return np.median(times[lag:] - times[:-lag]).item() / lag


def _rate(step: float, usual: float | None) -> float:
    """The rate that the device would declare, so that all its files agree, and lost samples do not lower it."""
    if not step > 0:
        if not usual:
            raise InputError(f"its time stamps do not advance, {ASK_FOR_RATE}")
        return usual
    near = (rate for rate in USUAL_RATES if abs(rate * step - 1) < 0.01)
    return float(next(near, usual or round(1 / step)))
