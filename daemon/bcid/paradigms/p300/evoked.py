"""What unlabelled trials tell about an evoked response. Trials have shape (signals, bins), and are centred."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bcid.arrays import Floats
from bcid.features.matrices import TINY, eigen, power, shrunk

LATENCY, LATENCY_SPREAD = 0.38, 0.17
"""Seconds. The N2 and the P3 lie between about 200 and 550 ms."""
ELSEWHERE = 0.05
"""The size of a response outside that time, relative to the peak."""
SMOOTHNESS = 0.035
"""Seconds over which a response keeps its sign: its waves last about 100 ms."""
MIN_TRIALS = 30


class Noise(NamedTuple):
    """The background's covariance, as one over signals times one over time.

    The two need a few dozen trials, where a full covariance would need thousands.
    """

    space: Floats
    time: Floats

    @classmethod
    def of(cls, trials: Floats) -> "Noise":
        """White noise of size one stands in for the trials that are lacking."""
        n_trials, n_signals, n_bins = trials.shape
        space = (np.tensordot(trials, trials, ((0, 2), (0, 2))) / n_bins + np.eye(n_signals)) / (n_trials + 1)
        space = shrunk(space, 0.03)
        courses = (power(space, -0.5) @ trials).reshape(-1, n_bins)
        time = (courses.T @ courses + 10 * np.eye(n_bins)) / (len(courses) + 10)
        return cls(space, shrunk(time, 0.01))

    def matched_filters(self, responses: Floats) -> Floats:
        """Each class's weights, were these the classes' responses."""
        return self.unit_odds(np.linalg.solve(self.space, responses) @ np.linalg.inv(self.time))

    def unit_odds(self, weights: Floats) -> Floats:
        """Class weights that sum to zero, scaled so that the noise moves the log odds of two classes by one."""
        return weights / np.sqrt(2 * np.vdot(weights, self.space @ weights @ self.time) / (len(weights) - 1) + TINY)


def response_axes(noise: Noise, times: Floats) -> Floats:
    """Matched filters, as columns, for the responses that are likely: smooth, timely, and spread as the background is.

    Under the noise their variances sum to one.
    """
    envelope = np.exp(-(((times - LATENCY) / LATENCY_SPREAD) ** 2) / 2) + ELSEWHERE
    waves = np.outer(envelope, envelope) * np.exp(-(((times[:, None] - times) / SMOOTHNESS) ** 2) / 2)
    whitener = power(noise.time, -0.5)
    sizes, shapes = eigen(whitener @ waves @ whitener)
    kept = sizes > 0.02 * sizes[-1]
    in_time = whitener @ shapes[:, kept] * np.sqrt(sizes[kept] / sizes[kept].sum())
    return np.kron(power(noise.space, -0.5) / np.sqrt(len(noise.space)), in_time)


def rare_direction(scores: Floats) -> Floats:
    """Weights on the response axes along which a minority of trials stands out, scaled to unit variance.

    Targets are rare and alike, so they skew the trials in their direction, and background does not. This starts from
    the trials with the most energy, then alternates between their mean and the trials that resemble it. Blinks are rare
    and alike too, so labels must confirm the result.
    """
    if len(scores) < MIN_TRIALS:
        return np.zeros(scores.shape[1])
    gain = 1 / (scores.var(0) + 0.02)
    energy = scores**2 @ gain
    rareness = np.minimum(energy, energy.mean() + 2 * energy.std())
    for _ in range(8):
        weights = gain * ((rareness - rareness.mean()) @ scores)
        weights /= (scores @ weights).std() + TINY
        rareness = expit(2 * (scores @ weights - 1.3))
    return weights
