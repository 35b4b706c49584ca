"""From binned signal to each class's log probability, bin by bin.

A key's likelihood ratio against "no key" has mean 1 for a person who looks at none. So it reaches c, at any time, in at
most 1 / c of such trials (Ville's inequality), and the posterior is true whenever one chooses to stop.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from bcid.arrays import Floats, Ints
from bcid.features.matrices import eigen, power
from bcid.paradigms.cvep.regression import Response, whitener, with_history

IDLE = 0.75
"""The prior probability of looking at no key. It is this high to keep false choices rare, not because it is common."""
N_COMPONENTS = 6
LEAST_PROBABILITY = 1e-12
NOISE_SECONDS = 0.3
"""The noise is measured over about this long, so that a burst of muscle activity counts for little."""


def bins_of(row: Floats, n_channels: int) -> Floats:
    """A row is the number of bins, then (bins, channels), then zeros."""
    return row[1 : 1 + int(row[0]) * n_channels].reshape(-1, n_channels)


@dataclass(frozen=True, eq=False)
class Templates:
    """It is the extractor's `transform`."""

    filters: Floats
    """From `with_history` to the components that carry the response."""
    order: int
    common: Floats
    """(bins, components): the mean over the keys."""
    deviations: Floats
    """(bins, components, hypotheses): each rival's keys, then no response at all, each less `common`."""
    usual_power: Floats
    """Of each component about `common`, while a key is looked at."""
    decay: float
    priors: Floats
    """(hypotheses + 1, classes): the joint probability. The last hypothesis is `common` itself."""
    last_priors: Floats
    """The same for a whole window. Only then is no key taken for rest, as the person may yet begin to look."""

    def __call__(self, rows: Floats) -> Floats:
        n_channels = len(self.filters) // (self.order + 1)
        features = [RunningEvidence(self).add(bins_of(row, n_channels)) for row in rows]
        return np.reshape(features, (len(rows), self.priors.shape[1]))


def make_templates(
    rivals: Sequence[tuple[Response, float]], designs: Floats, key_classes: Ints, n_classes: int, bin_rate: float
) -> Templates:
    """The first rival's noise serves all. What their weights lack to 1 is the chance that no response is known yet."""
    best, n_keys = rivals[0][0], len(designs)
    order, to_white = len(best.autoregression) // len(best.noise), power(best.noise, -0.5)
    weights = [(response.weights @ to_white, weight) for response, weight in rivals]
    components = eigen(sum((weight * each.T @ each for each, weight in weights), 0 * to_white))[1][:, -N_COMPONENTS:]
    signals = np.concatenate([designs[:, order:] @ (each @ components) for each, _ in weights])
    shares = np.repeat([weight for _, weight in rivals], n_keys) / n_keys
    mean = np.full(len(shares), 1 / len(shares)) if not shares.any() else shares / shares.sum()
    common = np.tensordot(mean, signals, 1)
    deviations = np.concatenate([signals - common, -common[None]])
    usual_power = 1 + mean @ np.square(deviations[:-1]).mean(1)

    of_keys, is_rest = np.zeros((len(shares) + 2, n_classes)), ~np.isin(np.arange(n_classes), key_classes)
    of_keys[np.arange(len(shares)), np.tile(key_classes, len(rivals))] = shares
    of_keys[-1, key_classes] = max(1 - shares.sum(), 0) / n_keys
    # No key is either no response, or only what the whole screen's flicker evokes.
    of_none = np.append(np.zeros(len(shares)), [0.5, 0.5])[:, None]
    priors = (1 - IDLE) * of_keys + IDLE * of_none / n_classes
    last_priors = (of_keys + of_none * is_rest) / 2 if is_rest.any() else priors
    decay = np.exp(-1 / (NOISE_SECONDS * bin_rate))
    deviations = np.ascontiguousarray(deviations.transpose(1, 2, 0))
    return Templates(whitener(best) @ components, order, common, deviations, usual_power, decay, priors, last_priors)


class RunningEvidence:
    """One trial's running sums. Adding bins costs the same however many came before."""

    def __init__(self, templates: Templates) -> None:
        self._templates, self._n_bins = templates, 0
        self._history = np.zeros((0, len(templates.filters) // (templates.order + 1)))
        self._noise = np.full((1, templates.common.shape[1]), templates.decay)
        self._log_ratios = np.zeros(len(templates.priors))

    def add(self, bins: Floats) -> Floats:
        """Each class's log probability, after these further (bins, channels)."""
        templates = self._templates
        bins = np.concatenate((self._history, bins))
        self._history = bins[-templates.order :]
        if len(bins) > templates.order:
            span = slice(self._n_bins, self._n_bins + len(bins) - templates.order)
            self._n_bins = span.stop
            signal = with_history(bins, templates.order) @ templates.filters - templates.common[span]
            noise, self._noise = lfilter(
                [1 - templates.decay], [1, -templates.decay], signal**2 / templates.usual_power, 0, self._noise
            )
            # A quiet stretch may be chance, so it is believed only by half.
            precision = 1 / np.maximum(noise, (1 + noise) / 2)
            deviations = templates.deviations[span].reshape(signal.size, -1)
            match = (signal * precision).ravel() @ deviations
            self._log_ratios[:-1] += match - 0.5 * precision.ravel() @ np.square(deviations)
        priors = templates.priors if self._n_bins < len(templates.common) else templates.last_priors
        joint = np.exp(self._log_ratios - self._log_ratios.max()) @ priors
        return np.log(joint / joint.sum() + LEAST_PROBABILITY)
