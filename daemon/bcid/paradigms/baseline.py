"""What trials look like while the person does nothing, so that a selection can tell a response from noise.

A head shares all its probability among the classes, and so cannot say this itself.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.heads.snapshot import softmax
from bcid.paradigms.selection import TINY, Trained

MAX_ROWS = 48
"""The noise is measured on this many of the latest labelled rows, and as many of the latest of all."""
CLASS_DEGREES = 15.0
"""A standard deviation is trusted at most as if it had been measured on this many new trials."""
CLASS_LEVEL_SD = 0.25
"""A real person's rest lies this far from the middle of the movements, in standard deviations of the noise."""
RARE_LEVEL = 0.85
"""With no rest class, a class with hardly any labels must get this share of the way from the level to its own mean."""
UNSEEN_ODDS = 3.0
"""The mean log odds that a class without labels is taken to have."""
SHUFFLES = 40
OUTLIER_VARIANCE = 4.0
"""What a row adds to the level's variance for each time that its squared distance exceeds the usual one."""


class Response(NamedTuple):
    """How far one trial stands out from the baseline."""

    z: Floats
    """For each class or stimulus, in standard deviations of the noise."""
    level_variance: float
    """Of the error in `z` that neighbouring trials share, and that more trials therefore do not average out."""
    degrees: float
    """The degrees of freedom behind the standard deviation."""


class Baseline(Protocol):
    @property
    def class_rates(self) -> Floats:
        """How far the head favours each class whatever the signal."""

    @property
    def is_rest(self) -> bool:
        """Whether a trial that does not stand out is known to be rest. If not, rest must stand out like any class."""

    def response(self, features: Floats, proba: Floats) -> Response: ...


@dataclass(frozen=True)
class ClassBaseline:
    """The level and standard deviation of each class's log odds, on rows that belong to no class."""

    level: Floats
    sd: Floats
    degrees: float
    centres: Floats
    precisions: Floats
    """Of each feature within a class."""
    usual_distance: float
    """Squared, from a row to the nearest of `centres`."""
    class_rates: Floats
    is_rest: bool = False

    def response(self, features: Floats, proba: Floats) -> Response:
        # A row unlike any class is off in a direction that the head knows nothing of, and so are its neighbours.
        excess = max(float((np.square(features - self.centres) @ self.precisions).min()) / self.usual_distance - 1, 0.0)
        z = (_log_odds(proba) - self.level) / self.sd
        return Response(z, CLASS_LEVEL_SD**2 + OUTLIER_VARIANCE * excess, self.degrees)


def fit_baseline(trained: Trained, has_rest: bool) -> Baseline | None:
    """`None` while there are too few rows to tell the noise by."""
    belief, snapshot, background = trained.fit.belief, trained.head, trained.background
    labelled, labels = trained.labelled, trained.y
    n_classes = len(snapshot.classes_)
    latest = _latest_of_each_class(labels, n_classes)
    if max(len(latest), len(background)) <= n_classes:
        return None
    rows = np.array([*(labelled[index] for index in latest), *background[-MAX_ROWS:]])
    shares = _class_shares(snapshot.predict_proba(rows), labels[latest])
    means = (shares.T @ rows + TINY * belief.centre) / (shares.sum(0)[:, None] + TINY)
    # Seeded, since the model must be a function of its rows.
    rng = np.random.default_rng(0)
    drawn = (shares.cumsum(1)[:, :-1] < rng.random((len(rows), 1))).sum(1)
    degrees = max(len(latest), min(len(background), MAX_ROWS)) - n_classes
    residuals = (rows - means[drawn]) * np.sqrt(1 + n_classes / degrees)
    # A head has fitted the noise of its own rows. With each feature shuffled apart, that noise is new to it.
    noises = np.array([residuals, rng.permuted(residuals, axis=0)])
    # Recentring takes any steady signal to the belief's centre. Until it has, rest lies between the classes.
    idle = np.array([belief.centre, means.mean(0)])
    precisions = 1 / (residuals.var(0) + TINY)
    counts = np.bincount(labels[latest], minlength=n_classes)
    real = _real_share(rows[: len(latest)], labels[latest]) if counts.all() else 0.0
    shrunk = belief.centre + real * (means - belief.centre)
    if has_rest:
        # Every state has its class, and after lopsided labels the centre is one of them.
        idle[0] = shrunk.mean(0)
    probes = idle[:, None, None] + noises
    odds = _log_odds(snapshot.predict_proba(probes.reshape(-1, rows.shape[1]))).reshape(4, len(rows), n_classes)
    of_classes = snapshot.predict_proba((shrunk[:, None] + noises[1]).reshape(-1, rows.shape[1]))
    level = odds.mean(1).max(0)
    if not has_rest and counts.any():
        # A head knows a rare class mostly as unlike the common one, and so is rest.
        theirs = _log_odds(snapshot.predict_proba(rows[: len(latest)]))
        own = np.array([theirs[labels[latest] == k, k].mean() if n else UNSEEN_ODDS for k, n in enumerate(counts)])
        level += RARE_LEVEL * (1 - (counts + 1) / (counts.max() + 1)) ** 3 * np.maximum(own - level, 0)
    return ClassBaseline(
        level=level,
        sd=odds.std(1).max(0) + TINY,
        degrees=min(degrees, CLASS_DEGREES),
        centres=np.concatenate([means, idle]),
        precisions=precisions,
        usual_distance=float(np.quantile(np.square(residuals) @ precisions, 0.9)) + TINY,
        class_rates=of_classes.mean(0) + TINY,
    )


def _real_share(rows: Floats, labels: Ints) -> float:
    """How much of the distance between the class means is beyond what shuffled labels give, from 0 to 1."""
    rng, scaled = np.random.default_rng(0), (rows - rows.mean(0)) / (rows.std(0) + TINY)
    known = np.eye(labels.max() + 1)[labels]
    orders = rng.permuted(np.tile(np.arange(len(rows)), (SHUFFLES, 1)), axis=1)
    weights = (known / np.sqrt(known.sum(0)))[np.vstack([np.arange(len(rows)), orders])]
    observed, *shuffled = np.square(weights.mT @ scaled).sum((1, 2))
    return float(np.clip((observed - np.mean(shuffled)) / (np.std(shuffled) + TINY) - 2, 0, 1))


def _latest_of_each_class(labels: Ints, n_classes: int) -> Ints:
    return np.concatenate([np.flatnonzero(labels == each)[-(MAX_ROWS // n_classes + 1) :] for each in range(n_classes)])


def _class_shares(proba: Floats, labels: Ints) -> Floats:
    """Each row's probability of each class. The first rows have `labels`.

    A head with few labels is less sure than it could be, and the classes' distance would then pass for noise. So the
    other rows are compared with the labelled ones, by a Gaussian classifier on the head's log odds.
    """
    n_classes = proba.shape[1]
    known = np.eye(n_classes)[labels]
    if known.sum(0).min() >= 2:
        odds = _log_odds(proba)
        means = known.T @ odds[: len(labels)] / known.sum(0)[:, None]
        variance = np.square(odds[: len(labels)] - means[labels]).sum(0) / (len(labels) - n_classes) + TINY
        proba = softmax(-(np.square(odds[:, None] - means) / variance).mean(2) * (n_classes - 1) / 2)
    return np.concatenate([known, proba[len(labels) :]])


def _log_odds(proba: Floats) -> Floats:
    return np.log(proba + TINY) - np.log(1 - proba + TINY)
