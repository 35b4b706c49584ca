"""Stateless helpers that say which trials are worth a label."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bcid.active_learning.arguments import check_count, rows_for, snapshot_of
from bcid.active_learning.bald import Bald
from bcid.active_learning.draws import PoolStrategy, best_first
from bcid.active_learning.latent import IntegratedVariance, PosteriorStd, UpperConfidenceBound
from bcid.active_learning.scores import STREAMING, Strategy, fires, streaming_strategy
from bcid.arrays import Floats, Ints

STRATEGIES: dict[str, Callable[..., Any]] = {
    **{name: type(each) for name, each in STREAMING.items()},
    "bald": Bald,
    "pstd": PosteriorStd,
    "ucb": UpperConfidenceBound,
    "nipv": IntegratedVariance,
}


@dataclass(frozen=True)
class StreamingQueryDecision:
    should_query: bool
    score: float
    threshold: float
    strategy: str

    def __bool__(self) -> bool:
        return self.should_query


@dataclass(frozen=True, eq=False)
class QueryResult:
    indices: Ints
    """The rows to label, best first."""
    scores: Floats
    """Every row's score as a single pick, in the strategy's units."""
    strategy: str
    n_posterior_samples: int


def should_query(
    model: Any, x: ArrayLike, strategy: str | Strategy = "entropy", threshold: float | None = None
) -> StreamingQueryDecision:
    """Whether one trial, of shape (features,) or (1, features), scores strictly past the threshold.

    The default threshold is the score of a trial whose top probability is halfway from chance to certainty.
    """
    chosen, snapshot = streaming_strategy(strategy), snapshot_of(model)
    row = rows_for(model, np.reshape(x, (1, -1)) if np.ndim(x) == 1 else x, "x")
    if len(row) != 1:
        raise ValueError(f"x must be one trial, not {len(row)}. To rank many, use suggest_next_trial.")
    proba = snapshot.predict_proba(row)
    n_classes = proba.shape[1]
    if n_classes < 2:
        raise ValueError(_ONE_CLASS)
    if threshold is None:
        threshold = chosen.score((np.eye(1, n_classes) + 1 / n_classes) / 2)[0]
    chosen.check_threshold(threshold, n_classes)
    score = float(chosen.score(proba)[0])
    return StreamingQueryDecision(fires(chosen, score, threshold), score, float(threshold), chosen.name)


def suggest_next_trial(
    model: Any,
    X_pool: ArrayLike,
    strategy: str | Strategy | PoolStrategy = "bald",
    n: int = 1,
    num_posterior_samples: int = 256,
    rng_seed: int | None = 0,
    **settings: Any,
) -> QueryResult:
    """The n rows of the pool most worth labelling. `settings` are a named strategy's own, such as `beta`."""
    chosen, snapshot = pool_strategy(strategy, **settings), snapshot_of(model)
    X = rows_for(model, X_pool, "X_pool")
    if check_count("n", n) > len(X):
        raise ValueError(f"n is {n}, but the pool has only {len(X)} rows.")
    if len(snapshot.classes_) < 2:
        raise ValueError(_ONE_CLASS)
    if isinstance(chosen, PoolStrategy):
        n_samples = check_count("num_posterior_samples", num_posterior_samples, least=2)
        indices, scores = chosen.rank(snapshot, X, n, n_samples, np.random.default_rng(rng_seed))
        return QueryResult(indices, scores, chosen.name, n_samples)
    scores = chosen.score(snapshot.predict_proba(X))
    return QueryResult(best_first(scores if chosen.high_is_informative else -scores, n), scores, chosen.name, 1)


def pool_strategy(strategy: Any, **settings: Any) -> Strategy | PoolStrategy:
    """The strategy of this name, in any letter case, or the object itself."""
    if not isinstance(strategy, str):
        if settings or not isinstance(strategy, Strategy | PoolStrategy):
            raise ValueError(
                f"strategy must be a name, or a strategy object with no further settings; got {strategy!r}."
            )
        return strategy
    if (make := STRATEGIES.get(strategy.lower())) is None:
        raise ValueError(f"The strategy {strategy!r} is unknown. Choose from: {', '.join(STRATEGIES)}.")
    if settings and (unknown := settings.keys() - (allowed := inspect.signature(make).parameters)):
        raise ValueError(f"{strategy} has no setting {min(unknown)!r}. Its settings: {', '.join(allowed) or 'none'}.")
    return make(**settings)


_ONE_CLASS = "The model knows of one class only. Name them all: partial_fit(X, y, classes=[...])."
