"""The signal that all electrodes of an unreferenced amplifier share. Arrays are (samples, electrodes).

BioSemi measures against its own ground, so millivolts of hum can hide the EEG until a reference takes them out.
"""

from typing import NamedTuple

import numpy as np

from bcid.preprocessing.faults import thinned

DOMINANT = 5.0
"""It hides the electrodes' own signals if it is this many times their size."""
LARGE = 50.0
"""Microvolts (root mean square). EEG that the electrodes share is smaller."""
OUTLIER = 5.0


class CommonMode(NamedTuple):
    weights: np.ndarray
    """They average the sound electrodes."""
    carriers: np.ndarray
    """1 for each electrode that has it, and 0 for a dead one, which must go on looking dead."""
    is_dominant: bool

    def removed(self, signal: np.ndarray) -> np.ndarray:
        sound = self.weights > 0
        with np.errstate(invalid="ignore", over="ignore"):
            common = signal @ self.weights if sound.all() else signal[:, sound] @ self.weights[sound]
            return signal - (self.carriers[:, None] * common).T


def common_mode(filtered: np.ndarray, factors: np.ndarray) -> CommonMode | None:
    """Found by medians, so that faulty electrodes do not count. `None` with fewer than two sound ones."""
    probes = thinned(filtered) * factors
    sizes = np.sqrt(np.mean(probes**2, axis=0))
    finite = np.isfinite(filtered).all(axis=0)
    if finite.sum() < 2:
        return None
    carriers = ~finite | (sizes > 0.1 * np.sort(sizes[finite])[finite.sum() // 2])
    if (live := finite & carriers).sum() < 2:
        return None
    common = np.sort(probes[:, live], axis=1)[:, (live.sum() - 1) // 2 : live.sum() // 2 + 1].mean(axis=1)
    own = np.sqrt(np.mean((probes - common[:, None]) ** 2, axis=0))
    typical = np.sort(own[live])[live.sum() // 2]
    sound = live & (own <= OUTLIER * typical)
    is_dominant = np.sqrt(np.mean(common**2)) > max(DOMINANT * typical, LARGE)
    weights = (sound * factors / sound.sum()).astype(np.float32)
    return CommonMode(weights, (carriers / factors).astype(np.float32), bool(is_dominant))
