"""From binned signal to each class's log probability up to a constant, bin by bin.

A key's likelihood ratio against "no key" has mean 1 for a person who looks at none. So it reaches c, at any time, in at
most 1 / c of such trials (Ville's inequality), and the posterior is true whenever one chooses to stop.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from bcid.arrays import Floats, Ints
from bcid.features.matrices import TINY, eigen, power
from bcid.paradigms.cvep.regression import Response, whitener, with_history

IDLE = 0.8
"""The prior probability of looking at no key. It is this high to keep false choices rare, not because it is common."""
COMMON_SHARE = 0.15
"""The part of that in which the screen still evokes what all keys share. In the rest there is no response at all."""
N_COMPONENTS = 6
LEAST_PRIOR = 1e-14
BINS_AT_ONCE = 48
CEILING = 8.0
"""In standard deviations. The signal saturates here, so that a blink is soon forgotten."""
NOISE_SECONDS = 0.3
"""The noise is measured over about this long, so that a burst of muscle activity counts for little."""


class Rival(NamedTuple):
    response: Response
    weight: float
    """Its probability."""
    signals: Callable[[Floats], Floats]
    """From weights, in any directions over the channels, to each key's (bins, directions)."""


def bins_of(row: Floats, n_channels: int) -> Floats:
    """A row is the number of bins, then (bins, channels), then zeros."""
    return row[1 : 1 + int(row[0]) * n_channels].reshape(-1, n_channels)


@dataclass(frozen=True, eq=False)
class Templates:
    """It is the extractor's `transform`. A hypothesis is one rival's key, no response at all, or `common` itself."""

    filters: Floats
    """From `with_history` to the components that carry the response, in units of `CEILING`."""
    order: int
    common: Floats
    """(bins, components): the mean over the keys."""
    terms: Floats
    """(bins, 2 * components, hypotheses): the log ratio's weights on signal times `_precision`, and on that."""
    decay: float
    """Of the noise's moving average, in one bin."""
    priors: Floats
    """(hypotheses, classes + 1): the joint probability. The last column is each one's share of "no key"."""
    last_priors: Floats
    """The same for a whole window. Only then is no key taken for rest, as the person may yet begin to look."""

    @property
    def n_channels(self) -> int:
        return len(self.filters) // (self.order + 1)

    def __call__(self, rows: Floats) -> Floats:
        return self.log_joint(rows)[0]

    def log_joint(self, rows: Floats) -> tuple[Floats, Floats]:
        """Of each class and the row, over the row's probability with no key. Then that, over its own with `common`."""
        lengths, n_components = np.maximum(rows[:, 0].astype(int) - self.order, 0), self.common.shape[1]
        n_bins = lengths.max(initial=1)
        signal = np.zeros((len(rows), n_bins, n_components))
        for row, length, out in zip(rows, lengths, signal, strict=True):
            out[:length] = with_history(bins_of(row, self.n_channels), self.order) @ self.filters - self.common[:length]
        signal = np.tanh(signal)
        noise = 1 + lfilter([1 - self.decay], [1, -self.decay], (CEILING * signal) ** 2 - 1, axis=1)
        precision = _precision(noise) * (np.arange(n_bins) < lengths[:, None])[..., None]
        factors = np.concatenate((signal * precision, precision), axis=2)
        log_ratios = np.tensordot(factors, self.terms[:n_bins])
        largest = log_ratios.max(axis=1, keepdims=True)
        ratios = np.exp(log_ratios - largest)
        joint = np.where(lengths[:, None] < len(self.common), ratios @ self.priors, ratios @ self.last_priors)
        return np.log(joint[:, :-1] / joint[:, -1:]), largest + np.log(joint[:, -1:])

    def follow(self) -> Callable[[Floats], Floats]:
        return RunningEvidence(self).add


@dataclass(frozen=True, eq=False)
class Mixture:
    """Of templates that each have a background of their own. A mean of likelihood ratios keeps their bound."""

    parts: Sequence[tuple[Templates, float]]
    """Each with its probability."""

    def __call__(self, rows: Floats) -> Floats:
        return self._mixed([part(rows) for part, _ in self.parts])

    def follow(self) -> Callable[[Floats], Floats]:
        adders = [part.follow() for part, _ in self.parts]
        return lambda bins: self._mixed([add(bins) for add in adders])

    def _mixed(self, features: list[Floats]) -> Floats:
        return np.log(sum(weight * np.exp(each) for (_, weight), each in zip(self.parts, features, strict=True)))


class RunningEvidence:
    """What `Templates` gives, from one trial's running sums. Adding bins costs the same however many came before.

    Each NumPy call costs more than its arithmetic here, so there are few, on buffers.
    """

    def __init__(self, templates: Templates) -> None:
        self._templates, (n_bins, n_components) = templates, templates.common.shape
        self._bins = np.empty((n_bins + templates.order, templates.n_channels))
        self._with_history = with_history(self._bins, templates.order, copy=False)
        self._powers = np.ones((n_bins + 1, n_components))
        self._averaging, self._terms = _averaging(templates.decay), templates.terms.reshape(-1, len(templates.priors))
        self._log_ratios, self._n_bins, self._n_done = np.zeros(len(templates.priors)), 0, 0

    def add(self, bins: Floats) -> Floats:
        """The features after these further (bins, channels)."""
        templates, log_ratios = self._templates, self._log_ratios
        self._bins[self._n_bins : self._n_bins + len(bins)] = bins
        self._n_bins += len(bins)
        while (first := self._n_done) < (stop := min(self._n_bins - templates.order, first + BINS_AT_ONCE)):
            signal = np.tanh(self._with_history[first:stop].dot(templates.filters) - templates.common[first:stop])
            powers = self._powers[first : stop + 1]
            np.square(signal, out=powers[1:])
            noise = self._averaging[stop - first].dot(powers)
            powers[-1] = noise[-1]
            precision, width = _precision(noise), 2 * signal.shape[1]
            factors = np.concatenate((signal * precision, precision), axis=1)
            log_ratios += factors.ravel().dot(self._terms[first * width : stop * width])
            self._n_done = stop
        priors = templates.priors if self._n_done < len(templates.common) else templates.last_priors
        joint = np.exp(log_ratios - log_ratios[log_ratios.argmax()]).dot(priors)
        return np.log(joint[:-1] / joint[-1])


def make_templates(rivals: Sequence[Rival], key_classes: Ints, n_classes: int, bin_rate: float) -> Templates:
    """The first rival's noise serves all. What their weights lack to 1 is the chance that no response is known yet."""
    best, n_keys = rivals[0].response, len(key_classes)
    order, to_white = len(best.autoregression) // len(best.noise), power(best.noise, -0.5)
    spread = sum(rival.weight * rival.response.weights.T @ rival.response.weights for rival in rivals)
    components = eigen(to_white @ spread @ to_white)[1][:, -N_COMPONENTS:]
    signals = np.concatenate([rival.signals(rival.response.weights @ to_white @ components) for rival in rivals])
    shares = np.repeat([rival.weight for rival in rivals], n_keys) / n_keys
    mean = (shares + TINY) / (shares + TINY).sum()
    common = np.tensordot(mean, signals, 1)
    deviations = np.concatenate([signals - common, [-common, 0 * common]])
    size = CEILING * np.sqrt(1 + mean @ np.square(deviations[:-2]).mean(1))
    # The log ratio of two Gaussians of unit variance, whose means differ by d, is x d - d^2 / 2.
    terms = np.concatenate([deviations * size, -0.5 * deviations**2], axis=2).transpose(1, 2, 0).copy()
    filters, decay = whitener(best) @ components / size, math.exp(-1 / (NOISE_SECONDS * bin_rate))
    return Templates(filters, order, common / size, 2 * terms, decay, *_priors(shares, key_classes, n_classes))


def _priors(shares: Floats, key_classes: Ints, n_classes: int) -> tuple[Floats, Floats]:
    of_keys, is_rest = np.zeros((len(shares) + 2, n_classes)), ~np.isin(np.arange(n_classes), key_classes)
    of_keys[np.arange(len(shares)), np.resize(key_classes, len(shares))] = shares
    of_keys[-1, key_classes] = max(1 - shares.sum(), 0) / len(key_classes)
    of_none = np.append(np.zeros(len(shares)), [1 - COMMON_SHARE, COMMON_SHARE])[:, None]
    running = (1 - IDLE) * of_keys + IDLE * of_none / n_classes
    last = (of_keys + of_none * is_rest) / 2 if is_rest.any() else running
    return np.hstack([running, of_none]) + LEAST_PRIOR, np.hstack([last, of_none]) + LEAST_PRIOR


def _precision(noise: Floats) -> Floats:
    """Half of it. A quiet stretch may be chance, so only half of its lead over the usual power of 1 is believed."""
    return np.reciprocal(noise + np.maximum(noise, 1.0))


@cache
def _averaging(decay: float) -> list[Floats]:
    """For each count of bins, the matrix from the last moving average and their powers to their moving averages."""
    age = np.arange(1, BINS_AT_ONCE + 1)[:, None] - np.arange(BINS_AT_ONCE + 1)
    matrix = np.where(age >= 0, decay ** age.clip(0), 0) * np.append(1, np.full(BINS_AT_ONCE, (1 - decay) * CEILING**2))
    return [matrix[:n, : n + 1].copy() for n in range(BINS_AT_ONCE + 1)]
