"""Motor imagery: each source's power in several bands, and the correlations of the whitened signals."""

import numpy as np

from bcid.arrays import Floats, NamedArrays
from bcid.features.base import Extractor, People, TrialLayout, class_deviations, prior_array
from bcid.features.head_prior import HeadPrior
from bcid.features.holding import without_hold
from bcid.features.matrices import TINY, eigen, shrunk
from bcid.paradigms.motor_imagery import MotorImageryParadigm, motor_cortex
from bcid.paradigms.motor_imagery.columns import N_PARTS, Columns, band_weights, part_weights
from bcid.paradigms.motor_imagery.prior import head_prior

MAX_SIGNALS = 21
ENOUGH_RATE = 120.0
"""Samples a second that carry the rhythms. Faster streams are thinned."""
SHORT_WINDOW = 384
"""Up to this many samples, a matrix product gives the spectrum sooner than the FFT does."""
SHRINKAGE = 0.01
MEMORY = 30
"""Trials over which the means follow drift."""
CONTINUOUS_MEMORY = 12
"""The same for the level in continuous control. There drift gives false commands, and a held class is kept out."""
EARLY_TRIALS = 32
"""Later, a row loses more to the drift since its trial than it gains from better filters."""
YESTERDAY = 2
"""The last session's means count as this many trials."""
OFFSET_WINDOWS = 8
"""Rest's offset from the level is the mean of this many windows. More would take drift for part of it."""
MAX_LOG_POWER = 3.0
"""No power may stand out from the others by more. Rhythms stay well within it, and electrode pops do not."""


class MotorImagery(Extractor):
    """A row holds the features of `Columns`, each less its running mean, the level.

    The spatial filters follow from the running geometric mean C of the trials' covariances. C^(-1/2) whitens, and a
    source of pattern a is seen through the beamformer C^-1 a / (a' C^-1 a) (Van Veen et al. 1997). They are computed
    after each trial, so a row costs a few matrix products.
    """

    version = 2
    upgrades_from = (1,)
    prior_shapes_rows = False

    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        super().__init__(layout)
        self._view = motor_cortex.view(layout.channels, MAX_SIGNALS, layout.directions)
        self._n_signals = n = len(self._view.reduction)
        picks = self._view.reduction.argmax(1)
        self._picks = picks if np.array_equal(self._view.reduction, np.eye(len(layout.channels))[picks]) else None
        self._level_memory = CONTINUOUS_MEMORY if layout.continuous else MEMORY
        self._columns = Columns.of(n)
        self._stride = max(int(layout.rate / ENOUGH_RATE), 1)
        n_samples = len(range(0, layout.n_samples, self._stride))
        self._bins, self._bands = band_weights(n_samples, layout.rate / self._stride)
        self._fourier = self._spectrum(np.eye(n_samples)) if n_samples <= SHORT_WINDOW else None
        self._parts = part_weights(n_samples)
        self._upper = np.flatnonzero(np.triu(np.ones((n, n)), 1))
        shape = len(layout.classes), len(self._columns.tangent)
        self._others = None if prior is None else prior_array(prior, "patterns", shape).mean(0)

    def summarize(self, window: Floats) -> Floats:
        """Side by side: the signals' scatter matrix, their Fourier coefficients, and their power in each part."""
        thinned = window[:, :: self._stride]
        signals = self._view.reduction @ thinned if self._picks is None else thinned[self._picks]
        spectrum = self._spectrum(signals) if self._fourier is None else signals @ self._fourier
        return np.concatenate((signals @ signals.T, spectrum, np.square(signals) @ self._parts), axis=1)

    def start(self, previous: NamedArrays | None) -> NamedArrays:
        return {**without_hold(previous), "count": np.array(0)} if previous else {}

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        if not alignment:
            filters = self._filters(self._covariance(summary))
            return {**filters, "count": np.array(1), "level": self._features(filters, summary)}
        count, tangent, change = int(alignment["count"]), *self._deviations(alignment, summary)
        if not count:
            # A new day's gain is taken up at once.
            gain, powers = np.trace(tangent) / self._n_signals, change[len(self._upper) :]
            count = YESTERDAY
            tangent += YESTERDAY * gain * np.eye(self._n_signals)
            powers += YESTERDAY * powers.mean()
        moved = self._moved(alignment, tangent / min(count + 1, MEMORY), change / min(count + 1, self._level_memory))
        return {**moved, "count": np.array(count + 1)}

    def adapt_at_rest(self, alignment: NamedArrays, summary: Floats, n_held: int) -> NamedArrays:
        """Rest's offset from the level is measured first. The level follows only what changes beyond it."""
        tangent, change = self._deviations(alignment, summary)
        offset = alignment.get("offset", change)
        if n_held <= OFFSET_WINDOWS:
            offset = offset + (change - offset) / n_held
        return {**self._moved(alignment, tangent / MEMORY, (change - offset) / self._level_memory), "offset": offset}

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        if not alignment:
            return np.zeros(self._columns.size)
        row = self._change(alignment, summary)
        if not alignment["count"]:
            row[len(self._upper) :] -= row[len(self._upper) :].mean()  # A new day's gain is not yet known.
        return row

    def upgrade(self, row: Floats, version: int, alignment: NamedArrays) -> Floats:
        """Version 1 held the tangent vector T. To first order, the log power along a unit direction s is s' T s.

        It knew no bands and no time course, so each band and part gets the whole window's value.
        """
        columns, upgraded = self._columns, np.empty(self._columns.size)
        upgraded[columns.tangent] = vector = row[: len(columns.tangent)]
        tangent = np.zeros((self._n_signals, self._n_signals))
        tangent[np.triu_indices(self._n_signals)] = vector
        tangent += (2**0.5 - 1) * np.triu(tangent, 1)  # One triangle then counts for both.
        seen = alignment["beamformers"] @ alignment["root"] if alignment else self._view.patterns
        upgraded[columns.broad] = powers = np.vecdot(seen @ tangent, seen) / np.vecdot(seen, seen)
        upgraded[columns.bands], upgraded[columns.parts] = powers[:, None], tangent.diagonal()[:, None]
        return upgraded

    def is_early(self, n_trials: int) -> bool:
        return n_trials <= EARLY_TRIALS

    def belief(self, rows: Floats) -> HeadPrior:
        roles = [self.layout.roles.get(name) or MotorImageryParadigm.role_in(name) for name in self.layout.classes]
        return head_prior(rows, self._columns, self._view, roles, self._others)

    def learn_prior(self, people: People) -> NamedArrays:
        n_classes = len(self.layout.classes)
        patterns = np.array([class_deviations(self.rows(summaries)[0], y, n_classes) for summaries, y in people])
        return {"patterns": patterns[..., self._columns.tangent]}

    def _spectrum(self, signals: Floats) -> Floats:
        return np.fft.rfft(signals).take(self._bins, axis=1).view(float)

    def _features(self, filters: NamedArrays, summary: Floats) -> Floats:
        n, whitening = self._n_signals, filters["whitening"]
        whitened = whitening @ summary[:, :n] @ whitening.T
        bands = np.square(filters["beamformers"] @ summary[:, n:-N_PARTS]) @ self._bands
        powers = np.concatenate((whitened.diagonal(), bands, summary[:, -N_PARTS:]), axis=None) + TINY
        scale = (powers[:n] / 2**0.5) ** -0.5
        return np.concatenate(((whitened * scale * scale[:, None]).take(self._upper), np.log(powers)))

    def _change(self, alignment: NamedArrays, summary: Floats) -> Floats:
        change = self._features(alignment, summary) - alignment["level"]
        _clip(change[len(self._upper) :])
        return change

    def _covariance(self, summary: Floats) -> Floats:
        return shrunk(summary[:, : self._n_signals], SHRINKAGE)

    def _deviations(self, alignment: NamedArrays, summary: Floats) -> tuple[Floats, Floats]:
        """From the mean covariance, in its tangent space, and from the level."""
        powers, directions = eigen(alignment["whitener"] @ self._covariance(summary) @ alignment["whitener"])
        logs = np.log(powers)
        _clip(logs)
        return (directions * logs) @ directions.T, self._change(alignment, summary)

    def _moved(self, alignment: NamedArrays, tangent: Floats, change: Floats) -> NamedArrays:
        logs, directions = eigen(tangent)
        half = alignment["root"] @ directions * np.exp(logs / 2)
        return {**alignment, **self._filters(half @ half.T), "level": alignment["level"] + change}

    def _filters(self, covariance: Floats) -> NamedArrays:
        """Their gain is one whatever the signal's size, so that the level alone follows a change in power."""
        powers, directions = eigen(covariance)
        roots = np.sqrt(powers)
        whitener = (directions / roots) @ directions.T
        # Directions that hold nothing but the shrinkage, as after an average reference, show no source.
        live = np.maximum(1 - SHRINKAGE * powers.mean() / powers, 0)
        seen = self._view.patterns @ (directions * (live / roots)) @ directions.T
        return {
            "whitener": whitener,
            "root": (directions * roots) @ directions.T,
            "whitening": whitener / whitener.diagonal()[:, None],
            "beamformers": seen @ whitener / np.square(seen).sum(1, keepdims=True),
        }


def _clip(logs: Floats) -> None:
    if np.maximum.reduce(np.abs(logs)) > MAX_LOG_POWER:
        middle = np.median(logs)
        logs.clip(middle - MAX_LOG_POWER, middle + MAX_LOG_POWER, out=logs)
