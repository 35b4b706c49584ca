"""The time courses that a response to each key can be made of.

The response is linear in a few signals that the key's light gives (Capilla et al. 2011), each through an impulse
response that all keys share. So a label for one key also teaches its other phases, and the frequencies beside it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bcid.arrays import Floats, Ints
from bcid.features.matrices import eigen
from bcid.paradigms.ssvep.features import MAINS

HARMONICS = 4
LATENCY, LONGEST_LAG = 0.12, 0.5
"""Seconds at which an impulse response is expected to be largest, and to be over."""
PEAKEDNESS = 2.5
EDGE_SD = 0.005
"""Seconds over which the response to a change of frame is blurred."""
MAINS_WIDTH = 1.0
LEAST_VARIANCE = 0.02
"""A direction is left out if it has less than this share of the variance of its signal's largest."""


class Regressors(NamedTuple):
    values: Floats
    """Of shape (keys, samples, regressors). The squares of one signal's sum to one in an average trial."""
    grams: Floats
    """Each key's, over the whole window: (keys, regressors, regressors)."""
    signal: Ints
    """Which of the light's signals each regressor comes from."""
    expected_power: Floats
    """Of the response to each signal."""


def make_regressors(frequencies: Floats, phases: Floats, frame_rate: float, times: Floats, rate: float) -> Regressors:
    """`phases` are in radians, and `times` are the window's, in seconds from the onset."""
    lags = np.arange(round(LONGEST_LAG * rate))[::-1] / rate
    envelope = (lags / LATENCY * np.exp(1 - lags / LATENCY)) ** PEAKEDNESS
    history = times[0] + np.arange(1 - len(lags), len(times)) / rate
    signals = [*_harmonics(frequencies, phases, history, rate), *_frames(frequencies, phases, frame_rate, history)]
    blocks, expected = [], []
    for signal, share in signals:
        lagged = sliding_window_view(signal, len(lags), axis=1).reshape(-1, len(lags)) * envelope
        variances, directions = eigen(lagged.T @ lagged / len(frequencies))
        if (kept := variances > LEAST_VARIANCE * variances[-1]).any():
            blocks.append(lagged @ directions[:, kept] / np.sqrt(variances[kept].sum()))
            expected.append(share)
    values = np.hstack(blocks).reshape(len(frequencies), len(times), -1)
    # Hum comes and goes, and would pass for a harmonic.
    mains = [each for each in MAINS if each < rate / 2 and abs(frequencies - each).min() > MAINS_WIDTH]
    hum = np.linalg.qr(np.exp(2j * np.pi * np.outer(times, mains)).view(float))[0]
    values -= hum @ (hum.T @ values)
    origin = np.repeat(range(len(blocks)), [block.shape[1] for block in blocks])
    return Regressors(values, values.mT @ values, origin, np.array(expected))


def is_usable(frequencies: Floats, harmonic: int, rate: float) -> np.ndarray:
    """Whether the samples carry this harmonic of each frequency, and the mains does not mimic it."""
    is_clear = abs(np.subtract.outer(harmonic * frequencies, MAINS)).min(1) > MAINS_WIDTH
    return (harmonic * frequencies < rate / 2) & (is_clear | (harmonic == 1))


def _harmonics(frequencies: Floats, phases: Floats, times: Floats, rate: float) -> Iterator[tuple[Floats, float]]:
    angles = 2 * np.pi * frequencies[:, None] * times + phases[:, None]
    for harmonic in range(1, HARMONICS + 1):
        yield np.sin(harmonic * angles) * np.outer(is_usable(frequencies, harmonic, rate), times >= 0), 1 / harmonic


def _frames(frequencies: Floats, phases: Floats, frame_rate: float, times: Floats) -> Iterator[tuple[Floats, float]]:
    """A key that is either on or off changes only with the screen's frames, which tells keys further apart."""
    frames = np.arange(max(np.ceil(times[-1] * frame_rate), 1)) / frame_rate
    pulses = np.exp(-0.5 * ((times - frames[:, None]) / EDGE_SD) ** 2)
    angles = 2 * np.pi * frequencies[:, None] * frames + phases[:, None]
    # Programs differ on a frame that falls just where the light changes. The trials show which way this one goes.
    for nudge in (-1e-6, 1e-6):
        changes = np.diff(np.sign(np.sin(angles + nudge)), prepend=0)
        yield changes @ pulses, 1.0
        yield (abs(changes) - abs(changes).mean(1, keepdims=True)) @ pulses, 0.5
