"""Finds the targets of an oddball task among unlabelled trials."""

import numpy as np
from scipy.special import expit

from bcid.arrays import Floats
from bcid.features.matrices import TINY

MIN_TRIALS = 30
STEPS = 20


def rare_direction(scores: Floats, likeness: Floats) -> Floats:
    """Weights on the response axes along which a minority of trials stands out, scaled to unit variance.

    Targets are rare and alike, so they skew the trials in their direction, and background does not. Blinks are rare and
    alike too, so labels must confirm the result. A search can end at such a decoy, so two are averaged. One starts from
    the trials with the most energy, and the other also from their `likeness` to the response known so far.
    """
    if len(scores) < MIN_TRIALS:
        return np.zeros(scores.shape[1])
    gain = 1 / (scores.var(0) + 0.02)
    energy = scores**2 @ gain
    energy = np.minimum(energy, energy.mean() + 2 * energy.std())
    starts = energy, energy / (energy.std() + TINY) + likeness / (likeness.std() + TINY)
    weights = np.sum([_search(scores, gain, start) for start in starts], axis=0)
    return weights / ((scores @ weights).std() + TINY)


def _search(scores: Floats, gain: Floats, rareness: Floats) -> Floats:
    """Alternates between the rare trials' mean and the trials that resemble it."""
    for _ in range(STEPS):
        weights = gain * ((rareness - rareness.mean()) @ scores)
        weights /= (scores @ weights).std() + TINY
        rareness = expit(2 * (scores @ weights - 1.3))
    return weights
