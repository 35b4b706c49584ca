"""Strategies on the posterior of the latent score, which `latent_scores` defines."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from bcid.active_learning.draws import best_first, latent_scores, logit_blocks, pick_jointly
from bcid.arrays import Floats, Ints
from bcid.heads.snapshot import Snapshot, softmax
from bcid.heads.validation import validated


class PosteriorStd:
    name = "pstd"

    def rank(
        self, snapshot: Snapshot, X: Floats, n: int, n_samples: int, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        blocks = logit_blocks(snapshot, X, n_samples, rng, joint=False)
        scores = np.concatenate([latent_scores(each).std(axis=0) for each in blocks])
        return best_first(scores, n), scores


class UpperConfidenceBound:
    """Mean + sqrt(beta) x standard deviation. A batch maximises E[max(mean + sqrt(beta pi / 2) |score - mean|)].

    That is the q-UCB of Wilson, Hutter and Deisenroth (2018).
    """

    name = "ucb"

    @validated
    def __init__(self, beta: NonNegativeFloat = 4.0) -> None:
        self.beta = beta

    def rank(
        self, snapshot: Snapshot, X: Floats, n: int, n_samples: int, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        latent = np.hstack([latent_scores(each) for each in logit_blocks(snapshot, X, n_samples, rng)])
        mean = latent.mean(axis=0)
        scores = mean + math.sqrt(self.beta) * latent.std(axis=0)
        bounds = np.abs(latent - mean)
        bounds *= math.sqrt(self.beta * math.pi / 2)
        bounds += mean
        reached = np.full((n_samples, 1), -np.inf)

        def gains_after(row: int) -> Floats:
            np.maximum(reached, bounds[:, row, None], out=reached)
            return np.maximum(bounds, reached).mean(axis=0)

        return pick_jointly(scores, latent, n, gains_after), scores


class IntegratedVariance:
    """Minus the pool's mean latent variance once a row is labelled, averaged over the label's predictive.

    That is exact over the draws for one row. A batch's labels are combined by their best linear estimate.
    The rows that the mean runs over can be thinned; every row stays a candidate.
    """

    name = "nipv"

    @validated
    def __init__(
        self,
        sampling_fraction: Annotated[float, Field(gt=0, le=1)] | None = None,
        sampling_n_points: PositiveInt | None = None,
        sampling_method: str = "random",
    ) -> None:
        if sampling_fraction is not None and sampling_n_points is not None:
            raise ValueError("Give sampling_fraction or sampling_n_points, not both.")
        if sampling_method.lower() not in ("random", "fps"):
            raise ValueError(f"sampling_method must be 'random' or 'fps'; got {sampling_method!r}.")
        self.sampling_fraction, self.sampling_n_points = sampling_fraction, sampling_n_points
        self.sampling_method = sampling_method.lower()

    def rank(
        self, snapshot: Snapshot, X: Floats, n: int, n_samples: int, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        n_labels = len(snapshot.classes_) - 1
        latent, loadings = np.empty((n_samples, len(X))), np.empty((len(X), n_labels, n_samples))
        label_covariance = np.empty((len(X), n_labels, n_labels))
        rows = slice(0, 0)
        for logits in logit_blocks(snapshot, X, n_samples, rng):
            rows = slice(rows.stop, rows.stop + logits.shape[1])
            latent[:, rows] = latent_scores(logits)
            loadings[rows], label_covariance[rows] = _label_moments(logits)
        del logits
        latent -= latent.mean(axis=0)
        targets = latent[:, self.thin(X, rng)]
        # In the space of the draws, a vector v explains v' gram v of the mean latent variance.
        gram = targets @ targets.T / targets.size
        del targets
        flat = loadings.reshape(-1, n_samples)
        explained = (flat @ gram).reshape(loadings.shape) @ loadings.transpose(0, 2, 1)

        def reductions() -> Floats:
            return np.trace(np.linalg.solve(label_covariance, explained), axis1=1, axis2=2)

        scores = reductions() - np.trace(gram)
        unknown = np.eye(n_samples)

        def gains_after(row: int) -> Floats:
            """A Kalman update, which turns every row's loadings L into L @ unknown."""
            nonlocal unknown, explained, label_covariance
            learned = np.linalg.solve(np.linalg.cholesky(label_covariance[row]), loadings[row] @ unknown)
            shared = (flat @ learned.T).reshape(explained.shape)
            overlap = (flat @ (unknown @ (gram @ learned.T))).reshape(explained.shape) @ shared.mT
            explained += shared @ (learned @ gram @ learned.T) @ shared.mT - overlap - overlap.mT
            label_covariance -= shared @ shared.mT
            unknown -= learned.T @ learned
            return reductions()

        return pick_jointly(scores, latent, n, gains_after), scores

    def thin(self, X: Floats, rng: np.random.Generator) -> Ints:
        """The rows that the mean variance runs over."""
        n_points = self.sampling_n_points or max(round((self.sampling_fraction or 1) * len(X)), 1)
        if n_points >= len(X):
            return np.arange(len(X))
        if self.sampling_method == "random":
            return rng.choice(len(X), n_points, replace=False)
        return _farthest_points(X, n_points)


def _label_moments(logits: Floats) -> tuple[Floats, Floats]:
    """Of a one-hot label without its first class: its loadings on the draws, and its covariance."""
    proba = softmax(logits)[:, :, 1:]
    mean = proba.mean(axis=0)
    identity = np.eye(mean.shape[1])
    covariance = mean[:, :, None] * (identity - mean[:, None, :]) + 1e-10 * identity
    return (proba - mean).transpose(1, 2, 0) / np.sqrt(len(proba)), covariance


def _farthest_points(X: Floats, n_points: int) -> Ints:
    """On standardised features, starting from the row farthest from the centre."""
    rows = np.empty(X.shape, np.float32)
    centre, spread = X.mean(axis=0), np.maximum(np.ptp(X, axis=0), 1e-300)
    for start in range(0, len(X), 512):
        rows[start : start + 512] = (X[start : start + 512] - centre) / spread
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->j", rows, rows)), 1e-30)
    lengths = np.vecdot(rows, rows)
    picks, nearest = [int(lengths.argmax())], np.full(len(X), np.inf)
    while len(picks) < n_points:
        np.minimum(nearest, lengths - 2 * (rows @ rows[picks[-1]]) + lengths[picks[-1]], out=nearest)
        nearest[picks[-1]] = -np.inf
        picks.append(int(nearest.argmax()))
    return np.array(picks)
