"""A Bayesian head on a frozen encoder."""

import copy
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveInt
from sklearn.exceptions import NotFittedError

from bcid.active_learning.above_chance import SPOT_CHECK_LIMIT, evidence_against
from bcid.active_learning.drift import DriftReference
from bcid.arrays import Floats
from bcid.heads import HEADS
from bcid.heads.mixture_softmax import MixtureSoftmax
from bcid.heads.snapshot import Head
from bcid.heads.softmax_regression import BayesianMixtureSoftmax
from bcid.heads.validation import as_rows, validated

REFERENCE_ROWS = 32
"""Drift is measured from this many of each class's latest labelled rows."""


@dataclass(frozen=True)
class FrozenEncoder:
    function: Callable[[Any], ArrayLike]
    model_id: str
    embedding_dim: int | None

    def encode(self, X: Any) -> Floats:
        """Embeddings of shape (trials, embedding_dim)."""
        name = f"the output of the encoder {self.model_id!r}"
        rows = as_rows(self.function(X), name)
        if len(rows) != len(X) or self.embedding_dim not in (None, rows.shape[1]):
            wanted = f"({len(X)}, {self.embedding_dim or rows.shape[1]})"
            raise ValueError(f"The shape of {name} is {rows.shape}, but (trials, embedding_dim) is {wanted}.")
        return rows

    __call__ = encode


@validated
def wrap(encode: Any, model_id: str = "encoder", embedding_dim: PositiveInt | None = None) -> FrozenEncoder:
    """`encode` is a function from a batch of trials to their embeddings, or an object with such an `encode` method."""
    function = getattr(encode, "encode", encode)
    if isinstance(encode, str) or not callable(function):
        raise TypeError(f"An encoder must be a function or have an encode method; got {type(encode).__name__}.")
    return FrozenEncoder(function, model_id, embedding_dim)


def make_head(name: str) -> Any:
    """The scikit-learn classifier that is registered under this name."""
    head = pkgutil.resolve_name(HEADS[name])
    return BayesianMixtureSoftmax() if head is MixtureSoftmax else head()


@dataclass(frozen=True)
class AdaptRecommendation:
    should_adapt: bool
    reason: str
    """One of "stable", "shifted", "rescaled", "spot_checks_failed" and "too_few_labels"."""
    shift: float
    """In within-class standard deviations, as a root mean square over the embedding."""
    spread: float
    """The new trials' variance over that of the labelled ones."""

    def __bool__(self) -> bool:
        return self.should_adapt


class Personalizer:
    """Only the head learns. `head` is a name in `bcid.heads.HEADS`, or a head object, which is copied.

    Probabilities are in the order of `classes_`: that of `classes` if given, otherwise sorted.
    """

    def __init__(self, encoder: Any, head: str | Head = "lda", classes: ArrayLike | None = None) -> None:
        if isinstance(head, str) and head.lower() in HEADS:
            head = make_head(head.lower())
        if not isinstance(head, Head):
            raise ValueError(f"head must be one of {', '.join(HEADS)}, or a head object; got {head!r}.")
        self.classes = None if classes is None else np.array(classes)
        if self.classes is not None and not 2 <= len(np.unique(self.classes)) == len(self.classes):
            raise ValueError(f"classes must be two or more different labels; got {classes!r}.")
        self.encoder = encoder if isinstance(encoder, FrozenEncoder) else wrap(encoder)
        self._first_head, self._head = copy.deepcopy(head), copy.deepcopy(head)
        self._labelled: dict[Any, Floats] = {}

    @property
    def head(self) -> Any:
        """A copy of the head as it is now. It takes embeddings, and what it learns stays with it."""
        return copy.deepcopy(self._head)

    @property
    def classes_(self) -> np.ndarray:
        return self._head.snapshot().classes_ if self.classes is None else self.classes

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Start again from the head as it was given."""
        return self._fit(copy.deepcopy(self._first_head), {}, X, y)

    def partial_fit(self, X: Any, y: ArrayLike) -> Self:
        return self._fit(self._head, self._labelled, X, y)

    def predict_proba(self, X: Any) -> Floats:
        return self._proba(self._embed(X))

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def recommend_adapt(self, X: Any, y: ArrayLike | None = None) -> AdaptRecommendation:
        """Whether recent trials differ enough from the labelled ones to be worth new labels. Changes nothing.

        With `y`, their labels also serve as spot checks, which catch changes that the signal alone does not show.
        """
        if not self._labelled:
            raise NotFittedError("There are no labelled trials to compare with. Call fit first.")
        rows, known = self._embed(X), list(self._labelled.values())
        reference = DriftReference(np.concatenate(known), np.repeat(range(len(known)), [len(each) for each in known]))
        drift = reference.compare(rows)
        reasons = {
            "too_few_labels": not reference.is_usable or len(known) < len(self.classes_),
            "shifted": drift.has_shifted,
            "rescaled": drift.has_rescaled,
            "spot_checks_failed": y is not None and self._fails_spot_checks(rows, np.asarray(y)),
        }
        reason = next((name for name, holds in reasons.items() if holds), "stable")
        return AdaptRecommendation(reason != "stable", reason, drift.shift, drift.spread)

    def _fit(self, head: Head, labelled: dict[Any, Floats], X: Any, y: ArrayLike) -> Self:
        rows, labels = self.encoder.encode(X), np.asarray(y)
        head.partial_fit(rows, labels, classes=None if self.classes is None else np.sort(self.classes))
        for label in np.unique(labels).tolist():
            of_class = np.concatenate([labelled.get(label, rows[:0]), rows[labels == label]])
            labelled[label] = of_class[-REFERENCE_ROWS:].copy()
        self._head, self._labelled = head, labelled
        return self

    def _embed(self, X: Any) -> Floats:
        return as_rows(self.encoder.encode(X), "The embedding", getattr(self._head, "n_features_in_", None))

    def _proba(self, rows: Floats) -> Floats:
        snapshot = self._head.snapshot()
        return snapshot.predict_proba(rows)[:, np.searchsorted(snapshot.classes_, self.classes_)]

    def _fails_spot_checks(self, rows: Floats, labels: np.ndarray) -> bool:
        classes = self.classes_.tolist()
        if labels.shape != (len(rows),) or not set(labels.tolist()) <= set(classes):
            raise ValueError(f"y must give each of the {len(rows)} trials one of the classes {classes}.")
        indices = np.array([classes.index(label) for label in labels.tolist()])
        rates = (np.bincount(indices, minlength=len(classes)) + 1) / (len(indices) + len(classes))
        return bool(evidence_against(self._proba(rows), indices, rates).sum() > SPOT_CHECK_LIMIT)
