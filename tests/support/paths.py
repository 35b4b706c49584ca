"""Streams and paths for the tests of the signal's way."""

import numpy as np
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.path import SignalPath
from bcid.preprocessing.settings import PreprocessingSettings, StreamSettings
from bcid.preprocessing.window import Rejection

RATE = 250
LABELS = ("Fz", "C3", "Cz", "C4", "Pz", "PO7", "Oz", "PO8")


def describe(labels=LABELS, rate=RATE, types=None, unit=""):
    return StreamDescription("test", rate, tuple(labels), tuple(types or [""] * len(labels)), (unit,) * len(labels))


def make_path(description=None, stream=None, duration=1.0, cleaning=None, electrodes=None, codes=(), **preprocessing):
    settings = PreprocessingSettings(**{"band": (8, 30), **preprocessing})
    stream = StreamSettings(**(stream or {}))
    return SignalPath(description or describe(), stream, settings, duration, cleaning, electrodes, codes)


def noise(seconds, n_channels=8, rate=RATE, seed=0):
    """Samples and their clean stamps, from time 0."""
    n = round(seconds * rate)
    return np.random.default_rng(seed).normal(0, 10, (n, n_channels)).astype(np.float32), np.arange(n) / rate


def play(path, data, stamps, starts, chunk=25, on_window=None):
    """Each start's outcome, cut as soon as it is there. `chunk` is a size, or a generator of random sizes."""
    outcomes, first = [], 0
    while first < len(data):
        stop = first + (chunk if isinstance(chunk, int) else int(chunk.integers(0, 3) * chunk.integers(1, 400)))
        path.push(data[first:stop], stamps[first:stop])
        first = stop
        while len(outcomes) < len(starts) and (outcome := path.cut(starts[len(outcomes)])) is not None:
            outcomes.append(outcome if isinstance(outcome, Rejection) or not on_window else on_window(outcome))
    return outcomes + [None] * (len(starts) - len(outcomes))


def verdict(outcome):
    return outcome.reason if isinstance(outcome, Rejection) else outcome and ("+".join(outcome.repaired) or "ok")
