"""From a stream's numbers to microvolts."""

import math
from collections.abc import Sequence

import numpy as np

from bcid.arrays import Floats

MICROVOLTS_PER = {
    **dict.fromkeys(("v", "volt", "volts", "0"), 1e6),
    **dict.fromkeys(("mv", "millivolt", "millivolts", "-3"), 1e3),
    **dict.fromkeys(("nv", "nanovolt", "nanovolts", "-9"), 1e-3),
}
"""MNE-LSL declares a power of ten. Any other unit is taken as microvolts."""

# How far EEG moves in about 8 ms, in microvolts. Unlike its level or spread, this ignores offsets and drift.
STEP_SECONDS = 0.008
TYPICAL_STEP = 5.0
PLAUSIBLE_STEPS = (0.03, 3000.0)
BLOCKS_TO_RELENT = 5


class Scale:
    """The declared units, corrected by a power of 1000 if the first live signal cannot be EEG in them.

    A correction is taken back once the declared units fit, since an amplifier can start on loose electrodes.
    """

    def __init__(self, units: Sequence[str], override: str | None, rate: float) -> None:
        self._declared = np.array([MICROVOLTS_PER.get(override or unit.strip().lower(), 1.0) for unit in units])
        self._lag = max(1, round(STEP_SECONDS * rate))
        self._fitting_blocks = 0
        self.decided = override is not None
        self._correct(1.0)

    def observe(self, raw: np.ndarray) -> None:
        """`raw` is (samples, electrodes), in the stream's own numbers."""
        if self.decided and self.correction == 1:
            return
        finite = np.isfinite(raw).all(axis=0)
        probes = raw[:: self._lag, finite].astype(np.float64)
        if len(probes) < 3:
            return
        changes = np.diff(probes, axis=0) * self._declared[finite]
        if not (step := _typical(changes)):
            return
        # Before they are referenced, electrodes can share millivolts of hum.
        if not _fits(step) and 0 < (own := _typical(changes - np.median(changes, axis=1, keepdims=True))) < step / 20:
            step = own
        fits = _fits(step)
        self._fitting_blocks = self._fitting_blocks + 1 if fits else 0
        if not self.decided and not fits:
            self._correct(1000.0 ** round(math.log(TYPICAL_STEP / step, 1000)))
        elif self._fitting_blocks >= BLOCKS_TO_RELENT:
            self._correct(1.0)
        self.decided = True

    def _correct(self, correction: float) -> None:
        self.correction = correction
        self.factors: Floats = self._declared * correction
        self.is_one = bool((self.factors == 1).all())


def _typical(changes: Floats) -> float:
    steps = np.median(np.abs(changes), axis=0)
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def _fits(step: float) -> bool:
    return PLAUSIBLE_STEPS[0] <= step <= PLAUSIBLE_STEPS[1]
