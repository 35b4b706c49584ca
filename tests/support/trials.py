"""Simulated windows for each paradigm, and a short way from windows to held-out probabilities."""

import numpy as np
from bcid.features.base import TrialLayout
from bcid.heads.mixture_softmax import MixtureSoftmax
from scipy.signal import lfilter

RATE = 128.0
CENTRAL = ("FC3", "FC4", "C5", "C3", "C1", "Cz", "C2", "C4", "C6", "CP3", "CP4")
ACROSS = np.array([-2, 2, -3, -2, -1, 0, 1, 2, 3, -2, 2])
FREQUENCIES = {"a": 12.0, "b": 15.5, "c": 19.0}


def layout(channels, classes, seconds=2.0, rate=RATE):
    frequencies = {name: FREQUENCIES[name] for name in classes if name in FREQUENCIES}
    return TrialLayout(tuple(channels), rate, round(seconds * rate), 0.0, tuple(classes), frequencies)


def numbered(n):
    return tuple(f"E{index}" for index in range(n))


def background(rng, n, channels, samples):
    mixing = np.eye(channels) + 0.4 * np.random.default_rng(channels).random((channels, channels))
    return mixing @ lfilter([1], [1, -0.6], rng.standard_normal((n, channels, samples)))


def imagery(n, places=(2, -2), seed=0):
    """Each class weakens the rhythm at its own place across the scalp."""
    rng = np.random.default_rng(seed)
    y, windows = rng.permutation(n) % len(places), background(rng, n, len(CENTRAL), 256)
    for place in (-2, 0, 2):
        size = np.where(np.array(places)[y] == place, 1.0, 2.5) * rng.lognormal(0, 0.15, n)
        rhythm = size[:, None, None] * rng.standard_normal((n, 1, 256))
        windows += np.exp(-((ACROSS - place) ** 2) / 2)[:, None] * rhythm
    return windows, y


def oddball(n, size=1.6, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 1 / 6).astype(np.intp)
    wave = np.exp(-(((np.arange(102) / RATE - 0.35) / 0.05) ** 2) / 2)
    return background(rng, n, 4, 102) + size * y[:, None, None] * np.outer([1, 2, 1, 0], wave), y


def flicker(n, size=0.35, seed=0):
    """Class 0 is rest."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % 4
    phases = np.outer(np.array([0, *FREQUENCIES.values()])[y], np.arange(256) / RATE) + rng.random((n, 1))
    waves = size * (y > 0)[:, None] * np.sin(2 * np.pi * phases)
    return background(rng, n, 6, 256) + np.array([2, 2, 1, 0, -1, 0])[:, None] * waves[:, None], y


def held_out_proba(extractor, windows, y, n_labels, n_tested):
    """The labels are those of the trials just before the tested ones."""
    rows, _ = extractor.rows([extractor.summarize(window) for window in windows])
    cut = len(rows) - n_tested
    head = MixtureSoftmax(extractor.belief(rows[:cut]))
    head.partial_fit(rows[cut - n_labels : cut], y[cut - n_labels : cut])
    return head.snapshot().predict_proba(rows[cut:])


def accuracy(extractor, windows, y, n_labels, n_tested=40):
    return np.mean(held_out_proba(extractor, windows, y, n_labels, n_tested).argmax(1) == y[-n_tested:])


def prior_from(extractor, people):
    return extractor.learn_prior([([extractor.summarize(window) for window in windows], y) for windows, y in people])
