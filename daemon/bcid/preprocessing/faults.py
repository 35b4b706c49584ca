"""Signs of a faulty electrode in a stretch of signal. Arrays are (samples, electrodes)."""

import numpy as np

from bcid.arrays import Floats

STUCK_SECONDS = 0.1
RAIL_MICROVOLTS = 400.0
BRIDGE_DISTANCE = 1e-4
"""The power of two channels' difference, as a share of their own, below which they are one electrode."""
PROBES = 64


def stuck(raw: np.ndarray, rate: float) -> dict[int, float]:
    """The electrodes that hold one value for a while, and that value. A run of 1.5 `STUCK_SECONDS` is always found."""
    stride = max(3, round(STUCK_SECONDS * rate / 2))
    probes = raw[::stride]
    same = probes[1:] == probes[:-1]
    if not np.count_nonzero(same):
        return {}
    starts, electrodes = (same[1:] & same[:-1]).nonzero()
    if not len(starts):
        return {}
    runs = raw[stride * starts[:, None] + np.arange(2 * stride), electrodes[:, None]]
    held = (runs == runs[:, :1]).all(axis=1)
    return dict(zip(electrodes[held].tolist(), runs[held, 0].tolist(), strict=True))


def thinned(signal: np.ndarray) -> np.ndarray:
    return signal[:: max(1, len(signal) // PROBES)]


def clipped(raw: np.ndarray, factors: Floats) -> np.ndarray:
    """Swinging between far limits, and resting on them for a good part of the time."""
    probes = thinned(raw)
    top, bottom = probes.max(axis=0), probes.min(axis=0)
    wide = top > bottom + RAIL_MICROVOLTS / factors
    return wide & (((probes == top) | (probes == bottom)).mean(axis=0) > 0.3) if wide.any() else wide


def counting(raw: np.ndarray) -> np.ndarray:
    """Rising in equal steps, as a sample counter without a label does, but for one wrap."""
    head = raw[:PROBES]
    with np.errstate(invalid="ignore", over="ignore"):
        steps = head[1:] - head[:-1]
    return ((steps[1:] == steps[:-1]) & (steps[1:] > 0)).sum(axis=0) >= len(steps) - 3


def bridged(filtered: np.ndarray) -> np.ndarray:
    """Carrying the same signal as an earlier electrode."""
    probes = thinned(filtered).astype(np.float64)
    products = probes.T @ probes
    power = products.diagonal()
    alike = products > (0.5 - BRIDGE_DISTANCE / 2) * (power + power[:, None])
    return alike.argmax(axis=0) < np.arange(len(power)) * (power > 0)


def hum(raw: np.ndarray, rate: float) -> Floats:
    """The root-mean-square amplitude at 50 or 60 Hz, whichever is larger; zero where the rate cannot carry them."""
    signal = np.nan_to_num(raw.astype(np.float64), posinf=0, neginf=0)
    taper = np.hanning(len(signal) + 2)[1:-1]
    mains = np.array([frequency for frequency in (50, 60) if frequency < rate / 2])
    waves = taper * np.exp(2j * np.pi * mains[:, None] * np.arange(len(signal)) / rate)
    return np.abs(waves @ (signal - signal.mean(axis=0))).max(axis=0, initial=0) * np.sqrt(2) / taper.sum()
