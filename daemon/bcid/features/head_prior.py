"""The prior of a linear classifier: a mixture of Gaussians over each class's weights on a few axes through the rows.

The labels weigh the components, so no scale is left for users to tune and a wrong prior mean can be overruled.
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
class GaussianComponent:
    """Gaussian weights of shape (classes, axes + 1). The last of each class is its intercept."""

    prior_weight: float
    mean: Floats
    spread: Floats
    """Of shape (axes + 1,): the standard deviation of the difference between two classes' weights. Positive."""
    modes: Sequence[Floats] = ()
    """Each is added to the weights, times a standard normal number of its own."""


@dataclass(frozen=True, eq=False)
class HeadPrior:
    """A class's logit is its weights times [(row - centre) @ axes, 1]."""

    centre: Floats
    axes: Floats
    components: tuple[GaussianComponent, ...]
    are_logits: bool = False
    """Whether the features already are each class's log probability, so that the default head only tempers them."""


class MixtureComponent(NamedTuple):
    """A component's gain on each prior mean, and what it expects from elsewhere, as typical sizes of the log odds."""

    prior_weight: float
    gain: tuple[float, ...]
    gain_sd: float
    """The standard deviation of each gain."""
    residual_sd: float
    """What the free axes add."""


def prior_around(
    centre: Floats,
    prior_means: Sequence[Floats],
    free: Floats,
    mixture: Sequence[MixtureComponent],
    log_rates: Floats,
    intercept_sd: float,
) -> HeadPrior:
    """One Gaussian for each component of the mixture.

    A prior mean holds each class's weights on the features, and gives log odds of size one; it is all zero if nothing
    is known. `free` holds further axes as columns, whose variances sum to one.
    """
    n_classes = len(log_rates)
    stacked = np.vstack([np.zeros(len(centre)), *(prior_mean - prior_mean.mean(0) for prior_mean in prior_means)])
    loadings, sizes, directions = np.linalg.svd(stacked, full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    axes = np.hstack([directions[kept].T * sizes[kept], free])
    weights = np.zeros((len(prior_means), n_classes, axes.shape[1] + 1))
    weights[..., : kept.sum()] = loadings[1:, kept].reshape(len(prior_means), n_classes, kept.sum())
    components = []
    for prior_weight, gain, gain_sd, residual_sd in mixture:
        mean = np.tensordot(gain, weights, 1)
        # Scattered log odds pull the mean probability toward a half. Wider intercepts keep the class rates.
        scatter = residual_sd**2 + (np.square(gain) + gain_sd**2) @ weights.any(axis=(1, 2))
        mean[:, -1] = log_rates * np.sqrt(1 + np.pi / 8 * scatter)
        spread = np.repeat([gain_sd / 2, residual_sd, intercept_sd], [kept.sum(), free.shape[1], 1])
        components.append(GaussianComponent(prior_weight, mean, spread, list(gain_sd * weights)))
    return HeadPrior(centre, axes, tuple(components))


def logit_prior(n_classes: int) -> HeadPrior:
    """For features that are each class's log probability, up to a constant, as from a template for each of 40 keys.

    The head `auto` passes them on, and tempers them if the labels contradict them. Its cost hardly grows with the
    classes. A label of any class is taken to teach all, so calibration counts labels in all, and not by class.
    """
    identity = np.eye(n_classes, n_classes + 1)
    component = GaussianComponent(1.0, identity, np.full(n_classes + 1, 0.01), [0.1 * identity])
    return HeadPrior(np.zeros(n_classes), np.eye(n_classes), (component,), are_logits=True)


def principal_axes(centred: Floats, limit: int, most: float = np.inf) -> Floats:
    """At most `limit` directions in which the rows vary most, scaled so that their variances sum to one.

    Directions that hold more than about the share `most` of the variance are scaled down to that.
    """
    n_rows, n_features = centred.shape
    # A session's first row is centred on itself, and its rounding errors must not be scaled up into an axis.
    if np.abs(centred).max(initial=0) < 1e-9:
        return np.zeros((n_features, 0))
    dual = n_rows < n_features
    power, vectors = eigen(centred @ centred.T if dual else centred.T @ centred)
    kept = np.flatnonzero(power > 1e-10 * power[-1])[-limit:]
    axes = centred.T @ vectors[:, kept] / np.sqrt(power[kept]) if dual else vectors[:, kept]
    gain = 1 / (1 + power[kept] / (most * power.sum()))
    return axes * np.sqrt(gain * n_rows / (gain @ power[kept]))


def neutral_prior(rows: Floats, n_classes: int) -> HeadPrior:
    """No class favoured, each feature alike whatever its unit, and classes anywhere from inseparable to far apart."""
    n_rows, n_features = rows.shape
    centre = rows.mean(0) if n_rows else np.zeros(n_features)
    deviation = rows.std(0) if n_rows else np.zeros(n_features)
    gain = np.divide(1, deviation, out=np.zeros(n_features), where=deviation > 1e-12 * abs(centre))
    free = gain[:, None] * principal_axes((rows - centre) * gain, max(MAX_WEIGHTS // (n_classes - 1), n_classes))
    mixture = [MixtureComponent(1.0, (), 0.0, residual_sd) for residual_sd in (0.5, 2.0, 8.0)]
    return prior_around(centre, [], free, mixture, np.zeros(n_classes), intercept_sd=1.5)
