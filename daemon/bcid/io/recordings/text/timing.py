"""The rate and the stamps of a table's rows, from its column of times or its sample counter."""

import math

import numpy as np

from bcid.arrays import Floats
from bcid.errors import InputError
from bcid.preprocessing.clock import SampleClock
from bcid.preprocessing.settings import MIN_RATE

USUAL_RATES = (125, 128, 160, 200, 220, 240, 250, 256, 300, 500, 512, 600, 1000, 1024, 1200, 2000, 2048)
COARSE_SECONDS = 0.09
LONGEST_BURST_SECONDS = 0.5
RESTART_SECONDS = 1.0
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
    """Stamps in which a counter's jumps are gaps."""
    if not rate:
        raise InputError(f"has no column of times, or one that only counts the samples, {ASK_FOR_RATE}")
    numbers = _sample_numbers(counter)
    return (np.arange(n) if numbers is None else numbers) / rate


def _sample_numbers(counter: Floats | None) -> Floats | None:
    """From a counter that may wrap round. None if it does not count the samples."""
    if counter is None or len(counter) < 2 or not np.isfinite(counter).all():
        return None
    steps = np.diff(counter)
    if not ((usual := np.median(steps)) > 0 and np.mean(steps == usual) > 0.75):
        return None
    # The first value may lie outside the range that it then keeps to.
    steps = np.maximum(steps % (np.ptp(counter[1:]) + usual) / usual, 1)
    return np.concatenate(([0], steps.cumsum()))


def first_restart(seconds: Floats) -> int | None:
    """The row from which the stamps repeat earlier ones. A marker's time could then mean either place."""
    back = np.flatnonzero(np.diff(seconds) < -RESTART_SECONDS) + 1
    for row in back.tolist() if 10 * len(back) < len(seconds) else ():
        if np.median(seconds[row:][:9]) < np.median(seconds[:row][-9:]) - RESTART_SECONDS:
            return int(row)
    return None


def timed(seconds: Floats, counter: Floats | None, stated: float | None, usual: float | None) -> tuple[float, Floats]:
    """The rate and the stamps. `stated` is the file's or the user's rate, and `usual` the device's."""
    steps = np.diff(seconds)
    if _step(seconds) < 0:
        raise InputError("its times run backwards. Sort its rows by time")
    tick = np.median(steps[steps > 0]).item() if (steps > 0).any() else math.inf
    if tick < COARSE_SECONDS or steps[steps > 0].min(initial=math.inf) < COARSE_SECONDS:
        rate = stated or _even_rate(steps) or _rate(_step(seconds), usual)
        if (numbers := _sample_numbers(counter)) is None or numbers[-1] < len(seconds):
            return rate, seconds
        # Stamps that come in bursts hide a short loss. The counter shows it, but not how often it has wrapped.
        counted_rate = stated or _rate(_step(seconds) / _step(numbers), usual)
        if (np.diff(numbers) / counted_rate > steps + LONGEST_BURST_SECONDS).any():  # It was reset, or is garbled.
            return rate, seconds
        stamps = numbers / counted_rate
        return counted_rate, stamps + _lasting_delays(seconds - stamps, LONGEST_BURST_SECONDS).cumsum()
    if np.median(steps) > 0:
        advice = " In Mind Monitor, set the recording interval to Constant." if usual == 256 else ""
        raise InputError(f"has a row only every {tick:.3g} s, which is too few for raw EEG.{advice}".rstrip("."))
    # A spreadsheet has rounded the times, so they show only long pauses.
    lengths = np.diff(np.flatnonzero(steps))
    if not (stated or usual or len(lengths) >= 8):
        raise InputError(f"its time stamps hardly advance, as when a spreadsheet has rounded them, {ASK_FOR_RATE}")
    rate = stated or _rate(tick / _full_length(lengths) if len(lengths) >= 8 else 0, usual)
    pauses = np.concatenate(([0], np.where(np.abs(steps) > 1.5 * tick, np.abs(steps) - tick, 0)))
    stamps = counted(counter, len(seconds), rate) + pauses.cumsum()
    if len(lengths) >= 8 and _sample_numbers(counter) is None:
        firsts = np.flatnonzero(steps) + 1
        unevenness = np.median(np.abs(lengths - tick * rate)) / rate
        losses = _lasting_delays(seconds[firsts] - stamps[firsts], max(4 * unevenness, 8 / rate))
        pauses[:] = 0
        for index in np.flatnonzero(losses):
            # Rows are missing somewhere in this tick, so no window may lie in it.
            np.add.at(pauses, np.linspace(firsts[index - 1], firsts[index], 3).astype(int), losses[index] / 3)
        stamps += pauses.cumsum()
    return rate, stamps


def _lasting_delays(lateness: Floats, shortest: float) -> Floats:
    """Each step by which the stamps fall behind and never catch up."""
    least = np.minimum.accumulate(lateness[::-1])[::-1]
    steps = np.diff(least, prepend=least[0])
    return np.where(steps > shortest, steps, 0)


def _full_length(lengths: np.ndarray) -> float:
    """The mean number of rows in a tick. Where most agree, the others have lost rows."""
    alike = np.abs(lengths - np.median(lengths)) <= 1.5
    return (lengths[alike].mean() if alike.mean() > 0.75 else np.median(lengths)).item()


def _even_rate(steps: Floats) -> float | None:
    """If nearly every step is one sample at a usual rate, to the millisecond. Frequent loss does not lower it."""
    alike = steps[np.abs(steps - np.median(steps)) < 0.0011]
    if len(alike) < 0.9 * len(steps):
        return None
    return next((float(rate) for rate in USUAL_RATES if abs(rate * alike.mean() - 1) < 0.002), None)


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
