"""Signs of a faulty electrode in a stretch of signal. Arrays are (samples, electrodes)."""

from functools import lru_cache

import numpy as np

from bcid.arrays import Floats

STUCK_SECONDS = 0.1
RAIL_MICROVOLTS = 400.0
BRIDGE_DISTANCE = 1e-4
"""The power of two channels' difference, as a share of their own, below which they are one electrode."""
PROBES = 64
MAINS_FREQUENCIES = (50, 60)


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
    return np.sqrt(_hum_power(signal - signal.mean(axis=0), rate))


def hum_share(filtered: np.ndarray, rate: float) -> np.ndarray:
    """Of each electrode's power. NaN where it has none, or has values that are not numbers."""
    with np.errstate(invalid="ignore", over="ignore"):
        return _hum_power(filtered, rate) * len(filtered) / np.einsum("ij,ij->j", filtered, filtered)


def _hum_power(signal: np.ndarray, rate: float) -> np.ndarray:
    parts = (_mains_waves(len(signal), rate) @ signal) ** 2
    return (parts[::2] + parts[1::2]).max(axis=0, initial=0)


@lru_cache(maxsize=4)
def _mains_waves(n_samples: int, rate: float) -> np.ndarray:
    """A tapered cosine and sine for each mains frequency that the rate can carry."""
    taper, cycles = np.hanning(n_samples + 2)[1:-1], 2 * np.pi * np.arange(n_samples) / rate
    waves = [wave(mains * cycles) for mains in MAINS_FREQUENCIES if mains < rate / 2 for wave in (np.cos, np.sin)]
    return (np.reshape(waves, (-1, n_samples)) * taper * np.sqrt(2) / taper.sum()).astype(np.float32)
