"""Each code's design matrix: its EEG is the sum of the responses to its edges (reconvolution, Thielen et al. 2015).

A response is a weighted sum of Gaussian bumps. The columns are scaled so that all weights have the same prior variance.
"""

import math
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bcid.arrays import Floats
from bcid.paradigms.cvep.codes import Shift, frames

BUMP_SECONDS = 0.007
LAGS = np.arange(0.02, 0.305, 0.01)
LATENCY, LOG_SPREAD, FLOOR = 0.11, 0.55, 0.05
"""The prior size of a response over its lag: a log-normal hump, and a floor that leaves room for any delay."""
N_WAVES = 20
"""The prior's principal components that are kept. They hold 98% of its variance."""
SETTLING_SECONDS = 0.15
"""The first edges of a trial fall into the response to its onset, and so get responses of their own."""
ONSET_LAGS = np.arange(0.03, 0.55, 0.02)
SECOND_ORDER = 0.25
"""The prior size of what depends on the time since the edge before, as a share of the response."""
N_PLAIN = 2 * N_WAVES
"""The first so many columns are those of rising and falling edges."""
N_COLUMNS = 6 * N_WAVES + len(ONSET_LAGS)
FINE_RATE = 2000.0
"""Shifted signals are made at about this rate, and read at the nearest step."""


def design_matrices(codes: Collection[str], frame_rate: float, times: Floats) -> Floats:
    """(codes, times, columns). `times` count from the onset, and need not fall on frames."""
    n_frames = math.floor(times[-1] * frame_rate) + 1
    recent = np.floor(times * frame_rate).astype(int)[:, None] - np.arange(math.ceil(LAGS[-1] * frame_rate) + 2)
    responses = edge_responses(times[:, None] - recent / frame_rate) * (recent >= 0)[..., None]
    events = _events(frames(codes, n_frames), frame_rate).reshape(-1, n_frames)
    edges = (events[:, recent.clip(0)].swapaxes(0, 1) @ responses).reshape(len(times), len(codes), -1).swapaxes(0, 1)
    onset = _onset_responses(times)
    return np.concatenate([edges, np.broadcast_to(onset, (len(codes), *onset.shape))], axis=2)


def shifted_signals(
    codes: Collection[str], frame_rate: float, times: Floats, weights: Floats, shifts: Sequence[Shift], masked: float
) -> Floats:
    """(shifts, codes, times, channels), under each shift of the plain responses. The onset's stays put.

    Edges within the first `masked` seconds evoke nothing.
    """
    n_steps, n_lags = math.ceil(FINE_RATE / frame_rate), math.ceil(LAGS[-1] * frame_rate) + 2
    seconds = (np.arange(n_lags)[::-1, None] + np.arange(n_steps) / n_steps) / frame_rate
    waves = edge_responses(seconds) @ weights[:N_PLAIN].reshape(2, 1, N_WAVES, -1)
    sooner, is_inverted = np.array(shifts).T
    # Step 0 is the silent frame before the onset.
    steps = (np.round(times * frame_rate * n_steps).astype(int) + (sooner[:, None] + 1) * n_steps).clip(0)
    edges = _events(frames(codes, max(steps.max() // n_steps, 2)), frame_rate)[:, :2]
    edges[..., : round(masked * frame_rate)] = 0
    recent = sliding_window_view(np.pad(edges, ((0, 0), (0, 0), (n_lags, 0))), n_lags, axis=2)
    orders = [waves, waves[::-1]][: 1 + is_inverted.max()]
    fine = np.stack([np.tensordot(recent, each, ((1, 3), (0, 1))) for each in orders], axis=1)
    steps += is_inverted[:, None] * recent.shape[2] * n_steps
    signals = fine.reshape(len(codes), -1, weights.shape[1]).take(steps, axis=1).swapaxes(0, 1)
    return signals + _onset_responses(times) @ weights[-len(ONSET_LAGS) :]


def edge_responses(seconds: Floats) -> Floats:
    """(..., waves): what each weight adds at these times after an edge."""
    return _scaled_bumps(seconds) @ _principal_axes()


@cache
def _principal_axes() -> Floats:
    axes = np.linalg.svd(_scaled_bumps(np.linspace(0, LAGS[-1], 200)), full_matrices=False)[2][:N_WAVES].T
    # Priors hold weights on these, and another LAPACK may choose other signs.
    return axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(N_WAVES)])


def _onset_responses(times: Floats) -> Floats:
    return _bumps(times, ONSET_LAGS, 2 * BUMP_SECONDS)


def _scaled_bumps(seconds: Floats) -> Floats:
    return _bumps(seconds, LAGS, BUMP_SECONDS) * (np.exp(-0.5 * (np.log(LAGS / LATENCY) / LOG_SPREAD) ** 2) + FLOOR)


def _events(bits: Floats, frame_rate: float) -> Floats:
    """(codes, kinds, frames): rising and falling edges, how long the light had been as it was, and the first edges."""
    steps = np.diff(bits, prepend=0)
    edges = np.stack([steps > 0, steps < 0], axis=1).astype(float)
    index = np.arange(bits.shape[1])
    last_edge = np.maximum.accumulate(np.where(steps != 0, index, 0), axis=1)
    log_wait = np.log(np.maximum(index - np.pad(last_edge[:, :-1], ((0, 0), (1, 0))), 1))
    unusual = (log_wait - log_wait[steps != 0].mean()) / max(log_wait[steps != 0].std(), 0.1)
    fresh = np.exp(-index / frame_rate / SETTLING_SECONDS)
    # A steady rate of edges gives a constant, which the filter removes.
    varying = edges - edges.mean(axis=(0, 2), keepdims=True)
    return np.concatenate([varying, SECOND_ORDER * edges * unusual[:, None], varying * fresh], axis=1)


def _bumps(seconds: Floats, centres: Floats, width: float) -> Floats:
    return np.exp(-0.5 * ((seconds[..., None] - centres) / width) ** 2)
