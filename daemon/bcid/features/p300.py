"""P300: the window's mean voltage in short bins, with a prior that knows the noise and the shape of evoked responses."""

import re

import numpy as np

from bcid.arrays import Floats, NamedArrays
from bcid.features import scalp
from bcid.features.base import Extractor, People, TrialLayout, class_deviations, prior_array
from bcid.features.belief import Belief, Stance, belief_around
from bcid.features.matrices import TINY, eigen, power, shrunk

MAX_FEATURES = 250
BIN_SECONDS = 0.04
MAX_BINS = 31
SITES = "Cz Pz Fz PO7 PO8 Oz P3 P4 C3 C4 CPz FCz"
MEMORY = 200
LOUD = 1.5
"""A channel this many times its usual amplitude is taken to hold an artifact."""
LATENCY, LATENCY_SPREAD = 0.38, 0.17
SMOOTHNESS = 0.035
SHRINKAGE = 0.03
TSHRINK = 0.01
SP = 1.0
KEEP = 0.01
TEXT = 0.5
PEOPLE = 1.0
OWN = 1
STANCES = (Stance(1, 0.5, 0.5, 0.8), Stance(1, 0.5, 0.5, 2.0))
STANCES_P = (Stance(1, 0.8, 0.3, 0.5), Stance(1, 0.5, 0.5, 1.5))
RATE = 1.0
B0 = -2.0


class P300(Extractor):
    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        super().__init__(layout)
        duration = layout.n_samples / layout.rate
        n_bins = min(max(round(duration / BIN_SECONDS), 1), MAX_BINS, layout.n_samples)
        self._reduction = scalp.reduction(layout.channels, SITES.split(), MAX_FEATURES // n_bins)
        self._shape = len(self._reduction), n_bins
        centres = (np.arange(n_bins) + 0.5) / n_bins
        self._times = layout.start + centres * duration
        self._bins = np.maximum(1 - n_bins * abs((np.arange(layout.n_samples)[:, None] + 0.5) / layout.n_samples - centres), 0)
        self._bins /= self._bins.sum(0)
        self._others = None if prior is None else prior_array(prior, "responses", (len(layout.classes), *self._shape))
        self._targets = np.array([_is_target(name) for name in layout.classes], dtype=float)

    def summarize(self, window: Floats) -> Floats:
        return self._reduction @ (window @ self._bins)

    def start(self, previous: NamedArrays | None) -> NamedArrays:
        return {**previous, "count": np.array(2)} if previous else {}

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        amplitude = _amplitude(summary)
        if not alignment:
            return {"count": np.array(1), "usual": amplitude}
        count, usual = alignment["count"] + 1, alignment["usual"]
        return {"count": count, "usual": usual * (amplitude / usual) ** (1 / min(count, MEMORY))}

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        amplitude = _amplitude(summary)
        usual = alignment.get("usual", amplitude)
        unit = usual if OWN else np.exp(np.log(usual).mean())
        return (summary / (unit * np.maximum(amplitude / (LOUD * usual), 1) ** 2)[:, None]).ravel()

    def belief(self, rows: Floats) -> Belief:
        n_classes = len(self.layout.classes)
        centre = rows.sum(0) / (len(rows) + 1)
        space, time = self._noise((rows - centre).reshape(-1, *self._shape))
        in_space, in_time = np.linalg.inv(space), np.linalg.inv(time)
        envelope = np.exp(-(((self._times - LATENCY) / LATENCY_SPREAD) ** 2) / 2) + 0.05
        waves = np.outer(envelope, envelope) * np.exp(-(((self._times[:, None] - self._times) / SMOOTHNESS) ** 2) / 2)
        whitener = power(time, -0.5)
        sizes, shapes = eigen(whitener @ waves @ whitener)
        kept = sizes > KEEP * sizes[-1]
        temporal = whitener @ shapes[:, kept] * np.sqrt(sizes[kept] / sizes[kept].sum())
        spatial = power(space, SP / 2 - 1)
        spatial /= np.sqrt(np.trace(spatial @ space @ spatial))
        free = np.kron(spatial, temporal)
        if self._others is None:
            bump = np.exp(-(((self._times - 0.4) / 0.1) ** 2) / 2)
            response = np.outer(power(space, 0.5).sum(1), bump)
            weights = in_space @ response @ in_time
            guess = TEXT * np.outer(self._targets, weights / np.sqrt(np.vdot(weights, response) + TINY))
            stances = STANCES
        else:
            each = (in_space @ self._others @ in_time).reshape(len(self._others), n_classes, -1)
            guess = each.mean(0)
            ways = (each - guess).reshape(-1, each.shape[2]).T * (2 / len(each)) ** 0.5
            free = np.hstack([free, PEOPLE * ways])
            stances = STANCES_P
        return belief_around(centre, guess, free, stances, B0 * self._targets, RATE)

    def learn_prior(self, people: People) -> NamedArrays:
        n_classes = len(self.layout.classes)
        responses = [class_deviations(self.rows(summaries)[0], y, n_classes) for summaries, y in people]
        return {"responses": np.reshape(responses, (len(people), n_classes, *self._shape))}

    def _noise(self, trials: Floats) -> tuple[Floats, Floats]:
        n_trials, n_signals, n_bins = trials.shape
        space = (np.tensordot(trials, trials, ((0, 2), (0, 2))) / n_bins + np.eye(n_signals)) / (n_trials + 1)
        space = shrunk(space, SHRINKAGE)
        white = (power(space, -0.5) @ trials).reshape(-1, n_bins)
        time = (white.T @ white + 10 * np.eye(n_bins)) / (len(white) + 10)
        return space, shrunk(time, TSHRINK)


def _amplitude(summary: Floats) -> Floats:
    return np.sqrt(np.vecdot(summary, summary) / summary.shape[1] + TINY)


def _is_target(name: str) -> bool:
    return bool(re.search("target|odd|deviant|rare", name, re.I)) and not re.match("no|un", name, re.I)
