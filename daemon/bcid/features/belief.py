"""What is believed about a linear classifier before any label.

A belief names a few axes through the feature rows, and holds rival hypotheses about each class's weight on each axis.
The labels decide between the hypotheses, so no scale is left for users to tune and a wrong guess can be overruled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats
from bcid.features.matrices import eigen

MAX_WEIGHTS = 256
"""Learning and prediction cost the square of the number of weights."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Independent Gaussian weights. The last of each class is its intercept."""

    plausibility: float
    mean: Floats
    """Of shape (classes, axes + 1)."""
    spread: Floats
    """The standard deviation of the log odds between two classes, per unit of each axis; of shape (axes + 1,)."""


@dataclass(frozen=True, eq=False)
class Belief:
    """A class's logit is its weights times [(row - centre) @ axes, 1]."""

    centre: Floats
    axes: Floats
    hypotheses: tuple[Hypothesis, ...]


class Stance(NamedTuple):
    """How far one hypothesis trusts a guess, and how much it expects from elsewhere. All in log odds."""

    plausibility: float
    strength: float
    """The guess is multiplied by this, give or take `doubt`."""
    doubt: float
    freedom: float
    """The spread of the weights on the free axes."""


def belief_around(
    centre: Floats, guess: Floats, free: Floats, stances: Sequence[Stance], intercepts: Floats, rate_doubt: float
) -> Belief:
    """`guess` holds each class's weights, of shape (classes, features), and may be zero. `free` holds further axes."""
    n_classes, n_free = len(guess), free.shape[1]
    loadings, sizes, directions = np.linalg.svd(guess - guess.mean(0), full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    # Scaled so that with two classes the one axis is the guessed log odds.
    loadings, guessed = loadings[:, kept] / 2**0.5, directions[kept].T * sizes[kept] * 2**0.5
    hypotheses = tuple(
        Hypothesis(
            stance.plausibility,
            np.column_stack([stance.strength * loadings, np.zeros((n_classes, n_free)), intercepts]),
            np.repeat([stance.doubt, stance.freedom, rate_doubt], [kept.sum(), n_free, 1]),
        )
        for stance in stances
    )
    return Belief(centre, np.hstack([guessed, free]), hypotheses)


def principal_axes(centred: Floats, limit: int, level: float = 0.0) -> Floats:
    """At most `limit` directions in which the rows vary most, scaled so that their variances sum to one."""
    n_rows, n_features = centred.shape
    if not centred.any():
        return np.zeros((n_features, 0))
    dual = n_rows < n_features
    power, vectors = eigen(centred @ centred.T if dual else centred.T @ centred)
    kept = np.flatnonzero(power > 1e-10 * power[-1])[-limit:]
    axes = centred.T @ vectors[:, kept] / np.sqrt(power[kept]) if dual else vectors[:, kept]
    gain = 1 / (1 + level * power[kept] / power.sum())
    return axes * np.sqrt(gain * n_rows / (gain @ power[kept]))


def neutral_belief(rows: Floats, n_classes: int) -> Belief:
    """No class favoured, each feature alike whatever its unit, and classes anywhere from inseparable to far apart."""
    n_rows, n_features = rows.shape
    centre = rows.mean(0) if n_rows else np.zeros(n_features)
    deviation = rows.std(0) if n_rows else np.zeros(n_features)
    gain = np.divide(1, deviation, out=np.zeros(n_features), where=deviation > 1e-12 * abs(centre))
    free = gain[:, None] * principal_axes((rows - centre) * gain, max(MAX_WEIGHTS // (n_classes - 1), n_classes))
    stances = [Stance(1.0, 0.0, 0.0, freedom) for freedom in (0.5, 2.0, 8.0)]
    return belief_around(centre, np.zeros((n_classes, n_features)), free, stances, np.zeros(n_classes), 1.5)
