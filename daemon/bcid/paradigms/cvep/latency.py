"""With codes that are shifts of one another, a later code looks like a slower response. This weighs those readings.

A response fitted to each reading would favour the latency that its basis holds best, and more so with every trial. So
one waveform is moved in time. The readings then differ only in the first frames, in keys whose shift is no key, and in
what the labels say. The same goes for inverted codes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bcid.arrays import Floats, Ints
from bcid.features.matrices import eigen, power
from bcid.features.training import UNLABELLED
from bcid.heads.snapshot import softmax
from bcid.heads.temperature_scaling import WRONG_LABELS
from bcid.paradigms.cvep.design import ONSET_LAGS
from bcid.paradigms.cvep.histories import IDLE, N_DIRECTIONS, History
from bcid.paradigms.cvep.keys import Keys
from bcid.paradigms.cvep.regression import Response, whitener
from bcid.paradigms.cvep.templates import Rival

MASKED_SECONDS = np.arange(6) / 60
"""The onset may mask the edges that follow within any of these times. In people it is about 50 ms, and to assume none
would take every key for a shifted one."""
TEMPER = 0.5
"""The model of the first frames is rough, so only this share of what unlabelled signal says counts."""
MISTIMED = 0.1
"""The share of trials that fit another shift, as after dropped frames. So no single trial settles it."""
LEAST_BELIEF = 1e-3
"""Unlabelled signal makes no shift less probable than this, so it cannot outvote a label."""
MAX_READINGS, LEAST_WEIGHT = 24, 0.005
SAME_HISTORY = 0.6
"""A history is a shift of another if that makes this share of their keys agree."""


class Readings(NamedTuple):
    """Each array's first axis is the shift."""

    weights: Floats
    masked_seconds: Floats
    """The most probable."""
    shares: Floats
    """(shifts, trials, keys)."""


def shifted_rivals(
    keyboard: Keys, histories: list[History], fit: Callable[[Floats], Response], trials: list[Floats], keys: Ints
) -> list[Rival]:
    """Each history's response under every shift that is left open. `fit` takes shares. `trials` are `with_history`."""
    rivals, n_onset_bins = [], int(np.count_nonzero(keyboard.times[keyboard.order :] < ONSET_LAGS[-1]))
    while histories:
        best, *others = histories
        response = fit(best.shares)
        weights = response.weights @ power(response.noise, -0.5)
        directions = eigen(weights.T @ weights)[1][:, -N_DIRECTIONS:]
        signals = partial(keyboard.shifted_signals, weights @ directions, keyboard.shifts)
        to_white = whitener(response) @ directions
        white = [trial @ to_white for trial in trials]
        of_shifts, masked, shares = weigh_shifts(white, signals, keys, best.shares.sum(1), max(n_onset_bins, 1))
        histories = [one for one in others if np.tensordot(shares, one.shares).max() < SAME_HISTORY * one.shares.sum()]
        weight = best.weight + sum(one.weight for one in others) - sum(one.weight for one in histories)
        left = np.flatnonzero(of_shifts >= LEAST_WEIGHT)
        if len(left) == 1:
            rivals.append(Rival(fit(shares[left[0]]) if left[0] else response, weight, keyboard.signals))
            continue
        # All begin together, or one trial's first frames would count for more than they do here.
        seconds = np.array([shift.n_frames for shift in keyboard.shifts]) / keyboard.frame_rate
        masked = seconds + (masked - seconds)[left].max()
        for index in left:
            shifted = partial(keyboard.signals_under, keyboard.shifts[index], masked[index])
            rivals.append(Rival(response, weight * of_shifts[index], shifted))
    return sorted(rivals, key=lambda rival: -rival.weight)[:MAX_READINGS]


def weigh_shifts(
    trials: Sequence[Floats], signals: Callable[[float], Floats], keys: Ints, attention: Floats, n_onset_bins: int
) -> Readings:
    """`trials` are white, and `signals(masked_seconds)` is what they would hold: (shifts, keys, bins, components).

    `keys` are as for `HistorySearch.run`, and `attention` is each trial's probability of any key.
    """
    lengths = np.array([len(trial) for trial in trials])
    padded = np.zeros((len(trials), lengths.max(), trials[0].shape[1]))
    for trial, out in zip(trials, padded, strict=True):
        out[: len(trial)] = trial
    counts = attention[:, None] * (np.arange(min(n_onset_bins, lengths.max())) < lengths[:, None])
    judged = [_judge(padded, lengths, counts, signals(masked)[:, :, : lengths.max()]) for masked in MASKED_SECONDS]
    of_trials, of_keys = (np.array(each) for each in zip(*judged, strict=True))
    log_evidence = np.logaddexp(of_trials, of_trials.max((0, 1)) + np.log(MISTIMED)).sum(2)
    best = log_evidence.argmax(0)
    shares = of_keys[best, np.arange(len(best))]
    is_given, n_keys = keys != UNLABELLED, shares.shape[2]
    is_key = is_given & (keys < n_keys)
    of_labels = np.log(shares[:, is_key, keys[is_key]] + WRONG_LABELS / n_keys).sum(1)
    shares[:, is_given] = keys[is_given, None] == np.arange(n_keys)
    unlabelled = np.maximum(softmax(np.logaddexp.reduce(TEMPER * log_evidence)), LEAST_BELIEF)
    return Readings(softmax(np.log(unlabelled) + of_labels), MASKED_SECONDS[best], shares)


def _judge(trials: Floats, lengths: Ints, counts: Floats, signals: Floats) -> tuple[Floats, Floats]:
    """Under each shift, each trial's log evidence and its probability of each key."""
    n_shifts, n_keys = signals.shape[:2]
    matches = trials.reshape(len(trials), -1) @ signals.reshape(n_shifts, n_keys, -1).mT
    log_ratios = matches - 0.5 * np.einsum("skbc,skbc->skb", signals, signals).cumsum(2)[..., lengths - 1].mT
    if_any = softmax(log_ratios)
    of_any = log_ratios.max(2) - np.log(if_any.max(2) * n_keys / (1 - IDLE))
    of_all = np.logaddexp(of_any + _onset_gain(trials, counts, signals, if_any), np.log(IDLE))
    return of_all, if_any * expit(of_any - np.log(IDLE))[..., None]


def _onset_gain(trials: Floats, counts: Floats, signals: Floats, shares: Floats) -> Floats:
    """The onset evokes a response of its own, which must count for no shift. So each takes off its mean residual.

    This is what that adds to the log likelihood: (shifts, trials). `counts` is (trials, the onset's bins).
    """
    first = signals[:, :, : counts.shape[1]]
    expected = (shares @ first.reshape(*first.shape[:2], -1)).reshape(len(first), *counts.shape, -1)
    residuals = trials[:, : counts.shape[1]] - expected
    mean = np.einsum("tb,stbc->sbc", counts / np.maximum(counts.sum(0), 1), residuals)[:, None]
    return ((residuals - mean / 2) * (mean * counts[..., None])).sum((2, 3))
