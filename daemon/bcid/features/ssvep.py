"""SSVEP: how far each stimulus frequency stands above its neighbours, through spatial filters learned without labels."""

import numpy as np
from scipy.fft import rfft

from bcid.arrays import Floats, NamedArrays
from bcid.errors import ConfigError
from bcid.features import scalp
from bcid.features.base import Extractor, People, TrialLayout, prior_array
from bcid.features.belief import Belief, Stance, belief_around
from bcid.features.matrices import TINY

MAX_SIGNALS = 12
SITES = "Oz O1 O2 POz PO3 PO4 PO7 PO8 Pz Iz P3 P4"
HARMONICS = 3
NEIGHBOURS = 8
ENOUGH_RATE = 250.0
MAINS = (50.0, 60.0)
MEMORY = 100
SHRINKAGE = 0.003
PSEUDO = 2.0
SNR0 = 0.5
POOL = 0.0
TH = 2.5
EG = 1.5
PW = 0.0
DECAY = 1.0
OTHERS = 1.0
STANCES = (Stance(0.9, 1.5, 0.3, 0.1), Stance(0.1, 0.0, 0.0, 1.5))
RATE = 1.0


class Ssvep(Extractor):
    revises_early_rows = False

    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        super().__init__(layout)
        self._reduction = scalp.reduction(layout.channels, SITES.split(), MAX_SIGNALS)
        self._stimuli = [index for index, name in enumerate(layout.classes) if name in layout.frequencies]
        stimuli = np.array([layout.frequencies[layout.classes[index]] for index in self._stimuli])
        self._stride = max(int(layout.rate / ENOUGH_RATE), 1)
        times = np.arange(0, layout.n_samples, self._stride) / layout.rate
        step = layout.rate / self._stride / len(times)
        lines = [(i, h, f * h) for i, f in enumerate(stimuli) for h in range(1, HARMONICS + 1)
                 if h == 1 or (f * h < 0.45 * layout.rate / self._stride and abs(np.r_[MAINS, stimuli] - f * h).min() > step)]
        owner, self._harmonic, frequencies = np.array(lines).T
        self._owner = owner.astype(int)
        self._members = (self._owner == np.arange(len(stimuli))[:, None]).astype(float)
        self._waves = np.exp(-2j * np.pi * np.outer(times, frequencies)).view(float)
        away = abs(np.arange(len(times) // 2 + 1) - frequencies[:, None] / step)
        self._neighbours = np.argsort(np.where(away < 1.5, np.inf, away), axis=1, kind="stable")[:, : 2 * NEIGHBOURS]
        n = len(self._reduction)
        self._others = None if prior is None else prior_array(prior, "responses", (len(lines), n, n))

    def summarize(self, window: Floats) -> Floats:
        signals = self._reduction @ window[:, :: self._stride]
        lines = (signals @ self._waves).view(complex).T
        return np.concatenate([lines[:, None], rfft(signals).T[self._neighbours]], axis=1).view(float)

    def start(self, previous: NamedArrays | None) -> NamedArrays:
        n_lines, n = len(self._owner), len(self._reduction)
        return self._aligned(np.zeros((n_lines, n, n)), np.zeros((n_lines, n, n), complex), np.zeros(n_lines), 0)

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        spectrum = summary.view(complex)
        line, around = spectrum[:, 0], spectrum[:, 1:]
        own = (around.mT @ around.conj()).real / around.shape[1]
        count = int(alignment["count"]) + 1
        level = np.vecdot(alignment["inverse"], own).sum(1) / own.shape[1] if count > 1 else own.trace(axis1=1, axis2=2)
        level = level[:, None, None] + TINY
        own = own / level
        size = own.trace(axis1=1, axis2=2)[:, None, None]
        noise = alignment["noise"] + (own / size - alignment["noise"]) / min(count, MEMORY)
        odds = np.exp(EG * (np.minimum(self.row(alignment, summary), 30) - TH))
        share = (odds / (1 + odds.sum()))[self._owner]
        excess = (line[:, :, None] * line[:, None].conj() / level - own) / size
        keep = 1 - 1 / MEMORY
        return self._aligned(noise, keep * alignment["response"] + share[:, None, None] * excess, keep * alignment["seen"] + share, count)

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        filtered = (summary.view(complex) @ alignment["filters"]).view(float)
        powers = np.vecdot(filtered, filtered)
        ratio = powers[:, 0] / (powers[:, 1:].mean(1) + TINY)
        pooled = alignment["pooling"] @ ratio + 1e-3
        return alignment["sharpness"] * (np.log(pooled) if not PW else (pooled**PW - 1) / PW)

    def belief(self, rows: Floats) -> Belief:
        n_classes, n_stimuli = len(self.layout.classes), len(self._stimuli)
        guess = np.eye(n_classes)[:, self._stimuli]
        return belief_around(np.full(n_stimuli, TH), guess, np.eye(n_stimuli), STANCES, np.zeros(n_classes), RATE)

    def learn_prior(self, people: People) -> NamedArrays:
        ends = [self.rows(summaries)[1] for summaries, _ in people]
        return {"responses": np.array([end["response"] / (end["seen"] + PSEUDO)[:, None, None] for end in ends])}

    def _aligned(self, noise, response, seen, count):
        n = noise.shape[1]
        steady = noise + np.eye(n) * (SHRINKAGE + 0.1 / (count + 0.1)**2) / n
        whitener = np.linalg.inv(np.linalg.cholesky(steady))
        expected = SNR0 / self._harmonic[:, None, None] ** DECAY * steady
        if POOL:
            expected = expected + POOL * response.sum(0).real / (seen.sum() + PSEUDO)
        if self._others is not None:
            expected = expected + OTHERS * self._others.mean(0)
        snr, directions = np.linalg.eigh(whitener @ ((response + PSEUDO * expected) / (seen + PSEUDO)[:, None, None]) @ whitener.mT)
        snr = np.maximum(snr, 0) + 0.01
        gain = snr / (1 + snr) if GAIN == 0 else snr**GAIN
        total = gain.sum(1)
        filters = whitener.mT @ directions.conj() * np.sqrt(gain)[:, None]
        pooling = self._members * total / (self._members @ total)[:, None]
        sharpness = (self._members @ total) / np.sqrt(self._members @ (gain**2).sum(1))
        return {"count": np.array(count), "noise": noise, "response": response, "seen": seen, "filters": filters,
                "pooling": pooling, "sharpness": sharpness, "inverse": whitener.mT @ whitener}
GAIN = 0
