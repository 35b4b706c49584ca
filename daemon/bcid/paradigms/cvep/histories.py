"""Which key each unlabelled trial was: rival histories, and how probable each is.

The response is integrated out, and each trial is judged by what the other trials say of it (zero-order collapsed
variational Bayes, Asuncion et al. 2009). So a wrong choice does not confirm itself. Every fit searches anew, from the
decoder's own choices and from guesses that ignore them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from bcid.arrays import Floats, Ints
from bcid.features.matrices import TINY, eigen
from bcid.features.training import UNLABELLED
from bcid.heads.snapshot import softmax
from bcid.paradigms.cvep.regression import TYPICAL_VARIANCE, response_variances

N_AXES = 32
"""The search needs only the strongest axes of the design."""
N_DIRECTIONS = 2
SEARCHED_TRIALS, ANCHOR_TRIALS, ANCHOR_KEYS = 20, 6, 4
ENOUGH_LABELS = 8
"""From so many labels on, guesses add nothing to them."""
N_STEPS = 5
IDLE = 0.05
"""The prior probability that a past trial was of no key."""
IDLE_SHARES, IDLE_WEIGHTS = np.array([IDLE, 0.5, 0.9, 0.98, 0.998]), np.array([0.8, 0.05, 0.05, 0.05, 0.05])
"""Among trials in which the decoder saw no key, that share is unknown and has this prior. So a break counts against a
response once, and not with each of its trials."""
MAX_RIVALS, LEAST_WEIGHT = 4, 0.02
SAME_RESPONSE = 0.7
TEMPER = 0.3
"""The evidence is approximate, so only this share of a history's lead counts."""


class History(NamedTuple):
    shares: Floats
    """(trials, keys). What a line lacks to 1 is the probability of no key."""
    weight: float
    log_evidence: float
    """Of the trials and their labels, over the trials' probability if they had only what all keys share."""


class _Statistics(NamedTuple):
    products: Floats
    """(trials, keys, axes, channels): of each trial with each key's design."""
    energies: Floats
    """(trials, keys, axes)."""
    is_doubtful: np.ndarray
    """(trials,): the decoder saw no key in it, and it has no label."""
    inferred: Floats
    """(trials, keys): log factors on the keys' odds, from what the person did next."""

    def of(self, trials: Ints) -> "_Statistics":
        return _Statistics(*(each[trials] for each in self))


class _Solutions(NamedTuple):
    """Each array's first axis is the start."""

    shares: Floats
    log_evidence: Floats
    responses: Floats


class HistorySearch:
    def __init__(self, designs: Floats) -> None:
        """`designs` is (keys, bins, columns)."""
        # What all keys share says nothing of which it was.
        flat = (designs - designs.mean(0)).reshape(-1, designs.shape[2])
        axes = eigen(flat.T @ flat)[1][:, -N_AXES:]
        self._designs = np.ascontiguousarray((flat @ axes).reshape(*designs.shape[:2], -1).swapaxes(0, 1))
        self._energies = np.square(self._designs).cumsum(0)

    def run(
        self, trials: Sequence[Floats], keys: Ints, predicted: Floats, was_seen: np.ndarray, inferred: Floats
    ) -> list[History]:
        """`trials` are whitened. A key is an index, `UNLABELLED`, or past the last for no key. The best comes first.

        `predicted` is (trials, keys), less the probability of no key, and `was_seen` says where the decoder saw a key.
        """
        n_keys, is_free = self._designs.shape[1], keys == UNLABELLED
        labelled = (keys[:, None] == np.arange(n_keys)).astype(float)
        if not is_free.any() and len(trials) >= ENOUGH_LABELS:
            return [History(labelled, 1.0, np.inf)]
        lengths, flat = np.array([len(trial) for trial in trials]), self._designs.reshape(len(self._designs), -1)
        products = np.array([flat[: len(trial)].T @ trial for trial in trials])
        products = products.reshape(len(trials), n_keys, -1, trials[0].shape[1])
        statistics = _Statistics(products, self._energies[lengths - 1], is_free & ~was_seen, inferred)
        starts = [np.where(is_free[:, None], predicted, labelled), *[labelled] * bool(labelled.any())]
        held = [~is_free] * len(starts)
        if is_free.any() and np.count_nonzero(labelled) < ENOUGH_LABELS:
            # The longest trials say most, and are those that the decoder was least sure of.
            searched = np.lexsort((-np.arange(len(trials)), -lengths, is_free))[: SEARCHED_TRIALS + (~is_free).sum()]
            for shares, is_held in _search(statistics.of(searched), labelled[searched], is_free[searched]):
                starts.append(labelled.copy())
                held.append(~is_free)
                starts[-1][searched], held[-1][searched] = shares, is_held
        solved = _solve(statistics, np.array(starts), np.array(held))
        rivals = _distinct(solved)
        # The last rival is that the trials hold no response at all, which a label rules out.
        weights = softmax(TEMPER * np.append(solved.log_evidence[rivals], -np.inf if labelled.any() else 0))
        return [
            History(solved.shares[index], weight, solved.log_evidence[index])
            for index, weight in zip(rivals, weights.tolist(), strict=False)
            if weight >= LEAST_WEIGHT or index == rivals[0]
        ]


def _search(statistics: _Statistics, labelled: Floats, is_free: np.ndarray) -> list[tuple[Floats, np.ndarray]]:
    """The best histories that grow from holding one trial to one key, each with the trials that are held."""
    starts, held = [], []
    for trial in np.flatnonzero(is_free)[:ANCHOR_TRIALS]:
        alone = _evidence(*_project(statistics.products[trial], statistics.energies[trial])[:3])
        for key in np.argsort(-alone - statistics.inferred[trial], kind="stable")[:ANCHOR_KEYS]:
            starts.append(labelled.copy())
            held.append(~is_free)
            starts[-1][trial, key] = held[-1][trial] = 1
    solved = _solve(statistics, np.array(starts), np.array(held))
    return [(solved.shares[index], held[index]) for index in _distinct(solved)]


def _solve(statistics: _Statistics, shares: Floats, is_held: np.ndarray) -> _Solutions:
    """`shares` is (starts, trials, keys), and `is_held` (starts, trials)."""
    n_trials, n_keys, n_axes, n_channels = statistics.products.shape
    products, energies = statistics.products.reshape(n_trials, n_keys, -1), statistics.energies
    idle = np.where(statistics.is_doubtful, IDLE_SHARES[:, None], IDLE)
    shares, is_held = shares.swapaxes(0, 1), is_held.T[..., None]
    for step in range(N_STEPS + 1):
        own, own_energy = (shares @ products).reshape(n_trials, -1, n_axes, n_channels), shares @ energies
        total, energy, variances, directions = _project(own.sum(0), own_energy.sum(0))
        if step == N_STEPS:
            break
        others = (total - own @ directions) / ((energy - own_energy)[..., None] + 1 / variances[:, None])
        matches = (others @ directions.mT).reshape(n_trials, len(total), -1) @ products.mT
        log_likelihood = matches - 0.5 * np.square(others).sum(3) @ energies.mT
        updated = _posterior(log_likelihood + statistics.inferred[:, None], idle, is_held[..., 0])
        # Trials that are all updated at once would swap their beliefs back and forth.
        shares = np.where(is_held, shares, (shares + 2 * updated) / 3 if step else updated)
    of_none = np.maximum(1 - shares.sum(2), 0)
    log_priors = np.log(idle) @ of_none + np.log((1 - idle) / n_keys) @ (1 - of_none) + np.log(IDLE_WEIGHTS)[:, None]
    entropy = -xlogy(shares, shares).sum((0, 2)) - xlogy(of_none, of_none).sum(0)
    log_evidence = _evidence(total, energy, variances) + np.logaddexp.reduce(log_priors) + entropy
    log_evidence += np.einsum("tsk,tk->s", shares, statistics.inferred)
    responses = (total / np.sqrt(energy[..., None] + 1 / variances[:, None])) @ directions.mT
    return _Solutions(shares.swapaxes(0, 1), log_evidence, responses.reshape(len(total), -1))


def _posterior(log_ratios: Floats, idle: Floats, is_held: np.ndarray) -> Floats:
    """Of each key, from its log ratio against none: (trials, starts, keys). `idle` is (`IDLE_SHARES`, trials)."""
    keys = softmax(log_ratios)
    of_any = log_ratios.max(2) - np.log(keys.max(2) * keys.shape[2]) + np.log1p(-idle)[..., None]
    of_all = np.where(is_held, np.log1p(-idle)[..., None], np.logaddexp(of_any, np.log(idle)[..., None]))
    weights = softmax(of_all.sum(1).T + np.log(IDLE_WEIGHTS)).T
    return keys * (weights[:, None] * expit(of_any - np.log(idle)[..., None])).sum(0)[..., None]


def _project(products: Floats, energies: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The products in the strongest directions, the energies, and those directions' variances and vectors."""
    variances, directions = (
        each[..., -N_DIRECTIONS:] for each in response_variances(products, energies, TYPICAL_VARIANCE)
    )
    return products @ directions, energies, variances, directions


def _evidence(products: Floats, energies: Floats, variances: Floats) -> Floats:
    """The log marginal likelihood of a Bayesian linear model, over that of noise (Bishop 2006, section 3.5)."""
    gain = energies[..., None] * variances[..., None, :]
    return 0.5 * (np.square(products) * variances[..., None, :] / (1 + gain) - np.log1p(gain)).sum((-2, -1))


def _distinct(solved: _Solutions) -> list[int]:
    """The best starts, of which no two ended with the same response."""
    unit = solved.responses / (np.linalg.norm(solved.responses, axis=1, keepdims=True) + TINY)
    kept: list[int] = []
    for index in np.argsort(-solved.log_evidence, kind="stable").tolist():
        if len(kept) < MAX_RIVALS and (unit[kept] @ unit[index] < SAME_RESPONSE).all():
            kept.append(index)
    return kept
