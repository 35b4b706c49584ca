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
CLASS_LEVEL_SD = 0.1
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

    def response(self, features: Floats, proba: Floats) -> Response:
        # A row unlike any class is off in a direction that the head knows nothing of, and so are its neighbours.
        excess = max(float((np.square(features - self.centres) @ self.precisions).min()) / self.usual_distance - 1, 0.0)
        z = (_log_odds(proba) - self.level) / self.sd
        return Response(z, CLASS_LEVEL_SD**2 + OUTLIER_VARIANCE * excess, self.degrees)


def fit_baseline(trained: Trained) -> Baseline | None:
    """`None` while there are too few rows to tell the noise by."""
    _, (belief, _), snapshot, background, labelled, labels = trained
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
    probes = idle[:, None, None] + noises
    odds = _log_odds(snapshot.predict_proba(probes.reshape(-1, rows.shape[1]))).reshape(4, len(rows), n_classes)
    precisions = 1 / (residuals.var(0) + TINY)
    return ClassBaseline(
        level=odds.mean(1).max(0),
        sd=odds.std(1).max(0) + TINY,
        degrees=min(degrees, CLASS_DEGREES),
        centres=np.concatenate([means, idle]),
        precisions=precisions,
        usual_distance=float(np.quantile(np.square(residuals) @ precisions, 0.9)) + TINY,
    )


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
