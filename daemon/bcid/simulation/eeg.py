"""Simulated EEG: a 1/f background, mu and alpha rhythms, evoked responses, blinks and mains hum.

Each source reaches an electrode by its distance on the scalp. The signal is a function of the seed and of what the
person is told to do, however it is cut into chunks. Times are seconds from the first sample, amplitudes microvolts.
"""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import butter, lfilter, sosfilt

from bcid.arrays import Floats
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.electrodes import montage, standard_name

DEFAULT_CHANNELS = ("Fz", "C3", "Cz", "C4", "Pz", "PO7", "Oz", "PO8")
BACKGROUND_SITES = (
    "Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz", "C4", "T8", "P3", "Pz", "P4", "O1", "O2",
)  # fmt: skip
RHYTHMS = (("C3", 10.5, 9.0), ("C4", 10.5, 9.0), ("Cz", 11.5, 6.0), ("Oz", 9.5, 6.0))
"""Site, frequency and amplitude: three sensorimotor rhythms, then alpha."""
SUPPRESSED = {"left": (1,), "right": (0,), "hands": (0, 1), "feet": (2,), "rest": ()}
"""The rhythms that each imagined movement weakens."""
PINK_CORNERS = (0.3, 1.2, 5.0, 20.0, 80.0)
"""Low-passed noises of equal power, with corners evenly spread in octaves, add up to a 1/f spectrum."""
SPREAD = 0.045
BLINK_SECONDS = 0.35


class _Episode(NamedTuple):
    onset: float
    duration: float
    shape: Callable[[Floats], Floats]
    """Of the seconds since the onset."""
    pattern: np.ndarray
    """Its weight on each channel or, if it `suppresses`, on each rhythm."""
    suppresses: bool = False


class SimulatedEeg:
    """What the person does may be set from another thread than `read`."""

    def __init__(
        self,
        channels: Sequence[str] = DEFAULT_CHANNELS,
        rate: float = 250.0,
        seed: int = 0,
        *,
        strength: float = 1.0,
        mains: float = 50.0,
        blinks_per_minute: float = 10.0,
    ) -> None:
        """`strength` scales the person's responses; at 0 there is nothing to decode."""
        n = len(channels)
        self.description = StreamDescription("bcid-simulated", rate, tuple(channels), ("EEG",) * n, ("microvolts",) * n)
        self.rate, self._strength, self._mains = rate, strength, mains
        self._noise, self._blinking, self._trials, head = np.random.default_rng(seed).spawn(4)
        self._sites = montage().get_positions()["ch_pos"]
        # Channels without a standard name are put on the main sites in turn, so that every task shows in some.
        spare = ("C3", "C4", "Pz", "Oz", "Cz", *BACKGROUND_SITES)
        self._positions = np.array(
            [
                self._sites.get(standard_name(name), self._sites[spare[i % len(spare)]])
                for i, name in enumerate(channels)
            ]
        )
        self._background = np.array([self._pattern(site) for site in BACKGROUND_SITES])
        self._background *= 9.0 / np.linalg.norm(self._background, axis=0)
        self._rhythm_patterns = np.array([size * self._pattern(site) for site, _, size in RHYTHMS])
        self._hum = head.uniform(2, 8, n) * (mains < rate / 2)
        self._offsets = head.normal(0, 30, n)

        self._poles = np.exp(-2 * np.pi * np.array(PINK_CORNERS) / rate)
        self._pink_state = np.zeros((len(PINK_CORNERS), 1, len(BACKGROUND_SITES)))
        self._wander = butter(2, 1.0, fs=rate, output="sos")
        self._wander_state = np.zeros((1, 2, 2 * len(RHYTHMS)))
        self._phases = head.uniform(0, 2 * np.pi, len(RHYTHMS))
        self._episodes: list[_Episode] = []
        self._lock = threading.Lock()
        self._blink_interval = 60 / blinks_per_minute if blinks_per_minute else np.inf
        self._next_blink = self._blink_interval * self._blinking.uniform(0.2, 1.8)
        self._count = 0

    @property
    def time(self) -> float:
        """Of the next sample."""
        return self._count / self.rate

    def imagine(self, side: str, onset: float, duration: float) -> None:
        """Imagine moving the `left` or `right` hand, both `hands` or the `feet`, or `rest`."""
        if side not in SUPPRESSED:
            raise ValueError(f"cannot imagine {side!r}; choose from {', '.join(SUPPRESSED)}")
        depth = min(0.95, self._strength * self._trials.uniform(0.55, 0.8))
        pattern = depth * np.isin(np.arange(len(RHYTHMS)), SUPPRESSED[side])
        self._add(_Episode(onset, duration + 0.2, lambda t: _plateau(t, duration + 0.2), pattern, suppresses=True))

    def notice(self, onset: float) -> None:
        """Attend to a flash: a negative wave over the visual cortex, then a P300."""
        size, peak = self._strength * self._trials.uniform(0.7, 1.3), self._trials.normal(0.35, 0.02)
        self._add(_Episode(onset, 0.8, lambda t: _bump(t, peak, 0.07), 16 * size * self._pattern("CPz", 1.5)))
        self._add(_Episode(onset, 0.4, lambda t: _bump(t, 0.2, 0.03), -7 * size * self._pattern("Oz", 1.5)))

    def gaze(self, frequency: float, onset: float, duration: float, phase: float = 0.0) -> None:
        """Look at a target whose light follows sin(2πft + phase) from the onset. The phase is in degrees."""
        harmonic = 0.4 * (2 * frequency < self.rate / 2)

        def response(t: Floats) -> Floats:
            angle = 2 * np.pi * frequency * t + np.radians(phase)
            return _plateau(t, duration) * (np.sin(angle) + harmonic * np.sin(2 * angle))

        size = 6 * self._strength * self._trials.uniform(0.7, 1.3)
        self._add(_Episode(onset + 0.1, duration, response, size * self._pattern("Oz", 1.3)))

    def watch_code(self, code: str, frame_rate: float, onset: float, duration: float) -> None:
        """Look at a key that shows a binary code, a bit a frame, over and over. Each change of light evokes a wave."""
        bits = np.resize([int(bit) for bit in code], round(duration * frame_rate))
        pattern = 6 * self._strength * self._trials.uniform(0.8, 1.2) * self._pattern("Oz", 1.3)
        steps = np.diff(bits, prepend=0)
        for frame in np.flatnonzero(steps).tolist():
            shape = _light_on if steps[frame] > 0 else _light_off
            self._add(_Episode(onset + frame / frame_rate, 0.25, shape, pattern))

    def see_change(self, step: float, onset: float) -> None:
        """The light that is looked at rises or falls by this share of white."""
        pattern = 6 * self._strength * abs(step) * self._pattern("Oz", 1.3)
        self._add(_Episode(onset, 0.25, _light_on if step > 0 else _light_off, pattern))

    def look_away(self, time: float) -> None:
        """Drop the responses that were to begin from then on, as when a code stops at an early decision."""
        with self._lock:
            self._episodes = [episode for episode in self._episodes if episode.onset < time]

    def blink(self, onset: float, size: float = 150.0) -> None:
        pattern = size * self._pattern("Fpz", 1.1)
        self._add(_Episode(onset, BLINK_SECONDS, lambda t: np.sin(np.pi * t / BLINK_SECONDS) ** 2, pattern))

    def read(self, n_samples: int) -> np.ndarray:
        """The next (samples, channels), as float32."""
        if not n_samples:
            return np.empty((0, len(self._offsets)), np.float32)
        times = (self._count + np.arange(n_samples)) / self.rate
        self._count += n_samples
        while self._next_blink < self.time:
            self.blink(self._next_blink, self._blinking.uniform(100, 200))
            self._next_blink += self._blink_interval * self._blinking.uniform(0.2, 1.8)

        # One draw a chunk, a row a sample, keeps the signal the same for any chunking.
        n_pink = len(PINK_CORNERS) * len(BACKGROUND_SITES)
        white = self._noise.standard_normal((n_samples, n_pink + 2 * len(RHYTHMS) + len(self._offsets)))
        for_pink, for_rhythms, sensor = np.split(white, [n_pink, n_pink + 2 * len(RHYTHMS)], axis=1)
        rhythms = self._rhythms(times, for_rhythms)
        data = self._pink(for_pink) @ self._background + sensor * np.sqrt(self.rate / 125) + self._offsets
        data += np.sin(2 * np.pi * self._mains * times)[:, None] * self._hum
        with self._lock:
            due = [episode for episode in self._episodes if episode.onset <= times[-1]]
            self._episodes = [episode for episode in self._episodes if episode.onset + episode.duration >= self.time]
        for episode in due:
            within = slice(times.searchsorted(episode.onset), times.searchsorted(episode.onset + episode.duration))
            effect = episode.shape(times[within] - episode.onset)[:, None] * episode.pattern
            if episode.suppresses:
                rhythms[within] *= 1 - effect
            else:
                data[within] += effect
        return (data + rhythms @ self._rhythm_patterns).astype(np.float32)

    def _add(self, episode: _Episode) -> None:
        with self._lock:
            self._episodes.append(episode)

    def _pattern(self, site: str, width: float = 1.0) -> Floats:
        distances = np.linalg.norm(self._positions - self._sites[site], axis=1)
        return np.exp(-0.5 * (distances / (SPREAD * width)) ** 2)

    def _pink(self, white: Floats) -> Floats:
        total = np.zeros((len(white), len(BACKGROUND_SITES)))
        for index, (pole, part) in enumerate(zip(self._poles, np.split(white, len(self._poles), axis=1), strict=True)):
            passed, self._pink_state[index] = lfilter(
                [np.sqrt(1 - pole**2)], [1, -pole], part, 0, self._pink_state[index]
            )
            total += passed
        return total / np.sqrt(len(self._poles))

    def _rhythms(self, times: Floats, white: Floats) -> Floats:
        """Each waxes, wanes and shifts in phase. A harmonic gives the mu rhythm its arch shape and its beta power."""
        wander, self._wander_state = sosfilt(self._wander, white * np.sqrt(self.rate / 2.2), 0, self._wander_state)
        size, shift = np.split(wander, 2, axis=1)
        frequencies = np.array([frequency for _, frequency, _ in RHYTHMS])
        phase = 2 * np.pi * frequencies * times[:, None] + self._phases + 1.5 * shift
        return np.sqrt(2) * np.exp(0.2 * size) * (np.sin(phase) + 0.3 * (self.rate > 50) * np.cos(2 * phase))


def _bump(t: Floats, peak: float, width: float) -> Floats:
    return np.exp(-0.5 * ((t - peak) / width) ** 2)


def _light_on(t: Floats) -> Floats:
    """N75, P100 and N135."""
    return _bump(t, 0.1, 0.012) - 0.6 * _bump(t, 0.075, 0.01) - 0.4 * _bump(t, 0.135, 0.015)


def _light_off(t: Floats) -> Floats:
    return 0.3 * (_bump(t, 0.115, 0.015) - _bump(t, 0.085, 0.015))


def _plateau(t: Floats, duration: float, ramp: float = 0.2) -> Floats:
    return np.clip(np.minimum(t, duration - t) / ramp, 0, 1)
