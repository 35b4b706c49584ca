"""Checks feature rows from a caller, once, before they reach a snapshot."""

import numpy as np
from numpy.typing import ArrayLike

from bcid.arrays import Floats

LARGEST = 1e100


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
        raise ValueError(f"Row {row} of {name} holds NaN, infinity or a value beyond {LARGEST:g}.")
    return rows
