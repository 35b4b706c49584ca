"""SSVEP: how far each stimulus stands above the frequencies around it, through spatial filters that need no labels."""

import numpy as np
from scipy.fft import rfft
from scipy.signal import lfilter
from scipy.special import softmax

from bcid.arrays import Floats, NamedArrays
from bcid.errors import ConfigError
from bcid.features import scalp
from bcid.features.base import Extractor, People, TrialLayout, prior_array
from bcid.features.head_prior import GaussianComponent, HeadPrior
from bcid.features.holding import MAX_HOLD_SECONDS
from bcid.features.matrices import TINY

MAX_SIGNALS = 12
SITES = "Oz O1 O2 POz PO3 PO4 PO7 PO8 Pz Iz P3 P4"
HARMONICS = 3
MAINS = (50.0, 60.0)
NEIGHBOURHOOD = 3.0
"""Hertz on each side of a line in which its noise is measured."""
ENOUGH_RATE = 250.0
"""Samples a second that are kept, unless a harmonic needs more."""
MEMORY = 100
SHRINKAGE = 0.003
PRIOR_TRIALS = 4.0
"""The expected response counts as this many attended trials."""
THRESHOLD = 2.0
"""Standard deviations above the noise at which a stimulus is as likely as rest."""
SLOPE = 1.5
"""Log odds for each standard deviation."""
MAX_BASELINE = 1.5
"""A score that is always higher than this means a person who keeps to one stimulus, and is no baseline."""
HOLD_WINDOWS = 4
"""In continuous control, a gaze is held once the mean score of so many windows is above the threshold."""
SATURATION = 5.0
"""The signal-to-noise ratio past which a filter gains no more weight. Errors come from the weaker trials."""


class Ssvep(Extractor):
    """A row holds one score for each stimulus, about standard normal while nobody looks at it.

    A line is one harmonic of one stimulus. For each line the alignment holds the spatial covariance of the noise beside
    it, and that of the response, gathered from the trials in which the stimulus seemed attended. The filters are their
    generalised eigenvectors. Only ratios within a few hertz are used, so muscle and other broad-band power cancel.
    """

    revises_early_rows = False  # A trial would be matched against itself.
    recentres = False

    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        super().__init__(layout, prior)
        self._reduction = scalp.reduction(layout.channels, SITES.split(), MAX_SIGNALS, layout.directions)
        self._stimuli = [index for index, name in enumerate(layout.classes) if name in layout.frequencies]
        stimuli = np.array([layout.frequencies[layout.classes[index]] for index in self._stimuli])
        check_stimuli(stimuli, layout)
        self._stride = max(int(layout.rate / max(ENOUGH_RATE, 2.5 * HARMONICS * stimuli.max())), 1)
        times = np.arange(0, layout.n_samples, self._stride) / layout.rate
        step = layout.rate / self._stride / len(times)
        self._owner, self._harmonic = _lines(stimuli, step, highest=0.45 * layout.rate / self._stride)
        self._members = self._owner == np.arange(len(stimuli))[:, None]
        frequencies = stimuli[self._owner] * self._harmonic
        self._waves = np.exp(-2j * np.pi * np.outer(times, frequencies)).view(float)
        away = abs(np.arange(1, (len(times) + 1) // 2) - frequencies[:, None] / step)
        nearest_first = 1 + np.argsort(np.where(away < 1.5, np.inf, away), axis=1, kind="stable")
        self._neighbours = nearest_first[:, : 2 * np.clip(round(NEIGHBOURHOOD / step), 3, 8)]
        self._shape = len(frequencies), len(self._reduction), len(self._reduction)
        self._others = 0.0 if prior is None else prior_array(prior, "responses", self._shape).mean(0)

    def summarize(self, window: Floats) -> Floats:
        """Fourier coefficients as pairs of floats, of shape (lines, 1 + neighbours, 2 * signals)."""
        signals = self._reduction @ window[:, :: self._stride]
        lines = (signals @ self._waves).view(complex).T
        spectrum = np.concatenate([lines[:, None], rfft(signals).T[self._neighbours]], axis=1)
        return np.ascontiguousarray(spectrum).view(float)

    def start(self, previous: NamedArrays | None) -> NamedArrays:
        if previous:
            # The person's response is much the same on another day, but the noise is not.
            seen = np.minimum(previous["seen"], PRIOR_TRIALS)
            response = previous["response"] * _each(seen / (previous["seen"] + TINY))
            return self._aligned(1, previous["noise"], seen, response)
        return self._aligned(0, np.zeros(self._shape), np.zeros(self._shape[0]), np.zeros(self._shape, complex))

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        attended = softmax(SLOPE * np.append(self.row(alignment, summary), THRESHOLD))[:-1]
        return self._absorb(alignment, summary, attended)

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        filtered = (summary.view(complex) @ alignment["filters"]).view(float)
        powers = np.vecdot(filtered, filtered) + TINY
        ratio = alignment["pooling"] @ (powers[:, 0] / powers[:, 1:].mean(1))
        # The cube root makes a chi-squared ratio nearly normal (Wilson and Hilferty).
        return 3 * (np.cbrt(ratio) - 1) * alignment["sharpness"]

    def belief(self, rows: Floats) -> HeadPrior:
        """Each score speaks for its own class, once past its baseline: an alpha peak lifts the scores beside it."""
        n_classes, n_stimuli = len(self.layout.classes), len(self._stimuli)
        centre = np.full(n_stimuli, THRESHOLD)
        if self.layout.continuous and len(rows):
            rows = self._without_held(rows)
        if len(rows):
            unattended_median = np.quantile(rows, (1 - 1 / n_classes) / 2, axis=0)
            centre += np.minimum(unattended_median, MAX_BASELINE) * len(rows) / (len(rows) + 10)
        own, rest = np.zeros((2, n_classes, n_stimuli + 1))
        own[self._stimuli, range(n_stimuli)] = 1
        rest[:, -1] = ~own.any(1)
        # The slope and the threshold are in doubt for all stimuli together, and less so for each alone.
        named = GaussianComponent(0.97, SLOPE * own, np.append(np.full(n_stimuli, 0.15), 0.7), [0.4 * own, 0.5 * rest])
        misnamed = GaussianComponent(0.03, 0 * own, np.append(np.ones(n_stimuli), 1.5))
        return HeadPrior(centre, np.eye(n_stimuli), (named, misnamed))

    def learn_prior(self, people: People) -> NamedArrays:
        responses = []
        for summaries, y in people:
            alignment = self.start(None)
            for summary, label in zip(summaries, y, strict=True):
                alignment = self._absorb(alignment, summary, np.equal(self._stimuli, label).astype(float))
            responses.append(alignment["response"] / _each(alignment["seen"] + PRIOR_TRIALS))
        return {"responses": np.array(responses)}

    def _without_held(self, rows: Floats) -> Floats:
        """A held gaze is no baseline. Each row is judged by those before it, so that the others stay a fair sample."""
        before = lfilter([0] + [1] * HOLD_WINDOWS, HOLD_WINDOWS, rows, axis=0)
        held = np.flatnonzero(before.max(1) > THRESHOLD)
        return np.delete(rows, held[-round(MAX_HOLD_SECONDS / self.layout.duration) :], axis=0)

    def _absorb(self, alignment: NamedArrays, summary: Floats, attended: Floats) -> NamedArrays:
        """Each trial counts in units of its own noise, so a loud one counts no more than a quiet one."""
        spectrum = summary.view(complex)
        line, around = spectrum[:, 0], spectrum[:, 1:]
        noise = (around.mT @ around.conj()).real / around.shape[1]
        size = _each(noise.trace(axis1=1, axis2=2) + TINY)
        response = line[:, :, None] * line[:, None].conj() - noise
        count, share, kept = int(alignment["count"]) + 1, attended[self._owner], 1 - 1 / MEMORY
        return self._aligned(
            count,
            alignment["noise"] + (noise / size - alignment["noise"]) / min(count, MEMORY),
            kept * alignment["seen"] + share,
            kept * alignment["response"] + _each(share) * response / size,
        )

    def _aligned(self, count: int, noise: Floats, seen: Floats, response: np.ndarray) -> NamedArrays:
        n_signals = noise.shape[1]
        steady = noise + np.eye(n_signals) * (SHRINKAGE + 0.1 / (count + 0.1) ** 2) / n_signals
        whitener = np.linalg.inv(np.linalg.cholesky(steady))
        # Expected: as strong as the noise and falling with the harmonic, and from where the other lines come.
        elsewhere = response.sum(0).real / (seen.sum() + PRIOR_TRIALS)
        expected = steady / _each(self._harmonic) + elsewhere + self._others
        signal = (response + PRIOR_TRIALS * expected) / _each(seen + PRIOR_TRIALS)
        snr, directions = np.linalg.eigh(whitener @ signal @ whitener.mT)
        snr = np.maximum(snr, 0.01)
        gain = snr / (SATURATION + snr)
        pooling = self._members * gain.sum(1)
        return {
            "count": np.array(count),
            "noise": noise,
            "seen": seen,
            "response": response,
            "filters": whitener.mT @ directions.conj() * np.sqrt(gain)[:, None],
            "pooling": pooling / pooling.sum(1, keepdims=True),
            "sharpness": pooling.sum(1) / np.sqrt(self._members @ (gain**2).sum(1)),
        }


def _each(values: np.ndarray) -> np.ndarray:
    """One value for each line's matrix."""
    return values[:, None, None]


def _lines(stimuli: Floats, step: float, highest: float) -> np.ndarray:
    """Each line's stimulus and harmonic. A harmonic is left out where the mains or another stimulus would mimic it."""
    taken = np.append(stimuli, MAINS)
    lines = [
        (index, harmonic)
        for index, frequency in enumerate(stimuli)
        for harmonic in range(1, HARMONICS + 1)
        if harmonic == 1 or (frequency * harmonic < highest and abs(taken - frequency * harmonic).min() > step / 2)
    ]
    return np.transpose(lines)


def check_stimuli(stimuli: Floats, layout: TrialLayout) -> None:
    if not len(stimuli):
        raise ConfigError("ssvep.frequencies: the SSVEP extractor needs the frequency of at least one class")
    if stimuli.max() >= layout.rate / 2:
        raise ConfigError(f"ssvep.frequencies: {stimuli.max():g} Hz is too fast for a stream of {layout.rate:g} Hz")
    if layout.n_samples / layout.rate < 0.2:
        raise ConfigError("trial: SSVEP needs a window of at least 0.2 s to tell frequencies apart")
