"""The causal band-pass and notch. MNE designs them, and SciPy runs them with carried state."""

import math
from functools import lru_cache

import numpy as np

from bcid.arrays import Floats
from bcid.errors import ConfigError

HIGHEST_EDGE = 0.48
"""As a share of the rate. The amplifier's own anti-aliasing filter stands in for a higher edge."""
NOTCH_HALF_WIDTH = 2.0
LARGEST_SAMPLE = 1e10
"""No converter gives more, in any unit. The filter would ring for a long time after such a value."""
PREVIEW_SAMPLES = 64
SETTLED = 1e-3
MAX_LEAD_IN_SECONDS = 20.0


@lru_cache(maxsize=16)
def design(rate: float, band: tuple[float, float], notches: tuple[float, ...]) -> Floats:
    """Second-order sections of a Butterworth band-pass of order 4, then of a band-stop of order 2 for each notch."""
    from mne.filter import create_filter

    def sections(low: float, high: float | None, order: int) -> Floats:
        shape = {"order": order, "ftype": "butter", "output": "sos", "padlen": 0}
        made = create_filter(None, rate, low, high, method="iir", iir_params=shape, phase="forward", verbose="error")
        return made["sos"]

    highest = HIGHEST_EDGE * rate
    if band[0] >= highest:
        raise ConfigError(f"preprocessing.band: a stream of {rate:g} Hz carries nothing above {band[0]:g} Hz")
    parts = [sections(band[0], band[1] if band[1] < highest else None, 4)]
    for mains in notches:
        if mains + NOTCH_HALF_WIDTH < rate / 2:
            parts.append(sections(mains + NOTCH_HALF_WIDTH, mains - NOTCH_HALF_WIDTH, 2))
    return np.vstack(parts)


def lead_in(sections: Floats, rate: float) -> int:
    """The samples that the slowest pole needs to die away."""
    slowest = max(np.abs(np.roots(section[3:])).max() for section in sections)
    return math.ceil(min(math.log(SETTLED) / math.log(slowest), MAX_LEAD_IN_SECONDS * rate))


class CausalFilter:
    """Starts as if the first sample had always been there, so an offset leaves no transient.

    A sample that is not finite comes out as NaN. The filter sees the last finite one in its place, and so recovers.
    """

    def __init__(self, sections: Floats) -> None:
        from scipy.signal import sosfilt, sosfilt_zi

        self._sections, self._run = sections, sosfilt
        self._at_rest = sosfilt_zi(sections)[:, None, :]
        self._state: Floats | None = None
        self._last: np.ndarray = np.empty(0)
        # The filter is linear, so its answer to each unit state and each unit sample gives it as a matrix.
        n_states = 2 * len(sections)
        units = np.eye(n_states + PREVIEW_SAMPLES)
        states = units[:, :n_states].reshape(len(units), -1, 2).transpose(1, 0, 2)
        self._response = sosfilt(sections, units[:, n_states:], zi=states)[0].T.copy()
        self._state_rows: Floats = np.empty(0)

    def reset(self) -> None:
        self._state = None

    def __call__(self, raw: np.ndarray) -> Floats:
        """(samples, electrodes) in and out."""
        if self._state is None:
            self._rest_at(raw[0])
        finite = np.abs(raw) < LARGEST_SAMPLE
        whole = np.count_nonzero(finite) == finite.size
        if not whole:
            latest = np.maximum.accumulate(finite * np.arange(1, len(raw) + 1)[:, None])
            raw = np.take_along_axis(np.vstack((self._last, raw)), latest, axis=0)
        self._last = raw[-1].copy()
        filtered, self._state = self._run(self._sections, raw.T, zi=self._state)
        self._state_rows = self._state.transpose(0, 2, 1).reshape(-1, len(filtered))
        if not whole:
            filtered[~finite.T] = np.nan
        return filtered.T

    def run_excerpt(self, raw: np.ndarray) -> Floats:
        """Start afresh. An excerpt may begin within a dropout, whose level is then that of the first sample after."""
        first_sound = (np.abs(raw) < LARGEST_SAMPLE).argmax(axis=0)
        self._rest_at(raw[first_sound, np.arange(raw.shape[1])])
        return self(raw)

    def preview(self, raw: np.ndarray) -> Floats | None:
        """What a call would give for the next few samples, without moving on; None if they need a real call.

        One small product takes a sixth of the time that `sosfilt` spends on its arguments.
        """
        if self._state is None or len(raw) > PREVIEW_SAMPLES or not np.abs(raw).max() < LARGEST_SAMPLE:
            return None
        inputs = np.concatenate((self._state_rows, raw))
        return self._response[: len(raw), : len(inputs)] @ inputs

    def _rest_at(self, level: np.ndarray) -> None:
        self._last = np.where(np.abs(level) < LARGEST_SAMPLE, level, 0)
        self._state = self._at_rest * self._last[:, None]
