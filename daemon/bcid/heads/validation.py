"""Checks a caller's models, rows and settings, once, before they reach a snapshot."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, validate_call

from bcid.arrays import Floats
from bcid.heads.snapshot import Snapshot

LARGEST = 1e100
validated = validate_call(config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))
"""Decorates a function, so that an argument that does not fit its annotation is a ValueError."""


def is_in_range(X: Floats) -> bool:
    """False for NaN and infinity too."""
    return bool(X.min() > -LARGEST and X.max() < LARGEST)


def as_rows(X: ArrayLike, name: str, n_features: int | None = None) -> Floats:
    rows = np.asarray(X, dtype=np.float64)
    if rows.ndim != 2 or rows.size == 0:
        raise ValueError(f"{name} must have shape (rows, features) and not be empty; its shape is {rows.shape}.")
    if n_features is not None and rows.shape[1] != n_features:
        raise ValueError(f"{name} has {rows.shape[1]} features, but the model has {n_features}.")
    if not is_in_range(rows):
        row = np.flatnonzero(~(np.abs(rows) < LARGEST).all(axis=1))[0]
        raise ValueError(f"Row {row} of {name} holds NaN, infinity or a value beyond {LARGEST:g} that would overflow.")
    return rows


def snapshot_of(model: Any) -> Snapshot:
    """A head's snapshot, a snapshot itself, or any other classifier as it is, which serves for probabilities."""
    if hasattr(model, "encoder") and hasattr(model, "recommend_adapt"):
        raise TypeError("Pass the personalizer's `head` as the model, and rows from its `encoder.encode`.")
    snapshot = model.snapshot() if hasattr(model, "snapshot") else model
    if not hasattr(snapshot, "predict_proba"):
        raise TypeError(f"A model must be a head or a snapshot, with predict_proba; got {type(model).__name__}.")
    if len(getattr(snapshot, "classes_", ())) == 1:
        raise ValueError("The model knows of one class only. Name them all: partial_fit(X, y, classes=[...]).")
    return snapshot


def rows_for(model: Any, X: Any, name: str) -> Floats:
    """What the model's snapshot takes. A `Decoder` makes that of epochs."""
    if hasattr(model, "summarize"):
        return model.summarize(X)
    if hasattr(X, "columns") and hasattr(model, "feature_names_in_") and list(X.columns) != [*model.feature_names_in_]:
        raise ValueError(f"The columns of {name} are not those that the model learned from, in the same order.")
    return as_rows(X, name, getattr(model, "n_features_in_", None))
