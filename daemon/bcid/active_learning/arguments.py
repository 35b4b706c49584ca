"""The boundary of the stateless helpers: any model becomes a snapshot, and any rows become checked ones."""

from numbers import Integral
from typing import Any

from bcid.arrays import Floats
from bcid.heads.rows import as_rows
from bcid.heads.snapshot import Snapshot


def snapshot_of(model: Any) -> Snapshot:
    """A head's snapshot, a snapshot itself, or any other classifier as it is, which serves for probabilities."""
    if hasattr(model, "snapshot"):
        return model.snapshot()
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"A model must be a head or a snapshot, with predict_proba; got {type(model).__name__}.")
    if hasattr(model, "encoder") and hasattr(model, "recommend_adapt"):
        raise TypeError("Pass the personalizer's `head` as the model, and rows from its `encoder.encode`.")
    return model


def rows_for(model: Any, X: Any, name: str) -> Floats:
    if hasattr(X, "columns") and hasattr(model, "feature_names_in_") and list(X.columns) != [*model.feature_names_in_]:
        raise ValueError(f"The columns of {name} are not those that the model learned from, in the same order.")
    return as_rows(X, name, getattr(model, "n_features_in_", None))


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)
