"""What the daemon relies on, as checks that a plugin's author can run. The built-ins pass the same ones."""

import copy
import math
import pickle
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bcid.active_learning.draws import PoolStrategy
from bcid.active_learning.scores import Strategy, fires
from bcid.active_learning.stopping import CalibrationStatus, StoppingRule
from bcid.arrays import Floats, Ints
from bcid.config.loading import make_config, merge
from bcid.config.plugins import build, find_paradigm, resolve
from bcid.errors import Refusal
from bcid.features.base import Extractor, Fit, TrialLayout
from bcid.features.head_prior import neutral_prior
from bcid.features.training import UNLABELLED, TrainingSet
from bcid.heads.discriminant_analysis import BayesianLDA
from bcid.heads.snapshot import Head, Snapshot, UniformSnapshot, softmax
from bcid.paradigms.selection import PredictedTrial, Trained
from bcid.protocol.commands import OpenSelection

LAYOUT = TrialLayout(
    channels=("Fz", "C3", "Cz", "C4", "Pz", "O1", "Oz", "O2"),
    rate=250.0,
    n_samples=500,
    start=0.0,
    classes=("left", "right"),
    frequencies={"left": 13.0, "right": 17.0},
)


class ContractError(AssertionError):
    """Its message is the promise that was broken."""


def check_plugin(
    kind: str,
    name: str,
    settings: Mapping[str, Any] | None = None,
    base_dir: Path = Path(),
    layout: TrialLayout = LAYOUT,
) -> None:
    """Load a plugin as a configuration would, and raise ContractError at the first promise that it breaks.

    `layout` gives the windows that an extractor is tried on, and the number of classes for every kind.
    """
    if kind == "paradigms":
        _check_paradigm(name, settings or {}, base_dir, layout)
    else:
        _CHECKS[kind](resolve(kind, name, settings or {}, base_dir), layout)


def _check_paradigm(name: str, settings: Mapping[str, Any], base_dir: Path, layout: TrialLayout) -> None:
    """On its preset's classes and window. `settings` are those of its own table."""
    found = find_paradigm(name, base_dir)
    preset = tomllib.loads(found.preset())
    _require(preset.get("paradigm") == found.name, "A preset names its paradigm.")
    config = make_config(merge(preset, {"paradigm": name, found.name: dict(settings)}), base_dir)
    paradigm, window = config.task(), config.trial
    _require(set(paradigm.roles.values()) <= set(paradigm.possible_roles), "Each class has a possible role.")
    shape = {"classes": paradigm.classes, "start": window.start, "n_samples": round(window.duration * layout.rate)}
    layout = paradigm.layout(replace(layout, **shape, frequencies={}))  # type: ignore[arg-type]
    plugin = resolve("features", paradigm.name, config.features.settings, base_dir, paradigm.extractor_class())
    extractor, training, fit = _check_features(plugin, layout)
    features, head = fit.transform(training.rows), UniformSnapshot(np.arange(len(layout.classes)))
    selector, options = paradigm.selector(window.duration), paradigm.classes
    fitted = pickle.loads(pickle.dumps(selector.fit(Trained(extractor, fit, head, features, [], training.y[:0]))))
    selector.check(selection := OpenSelection(selection_id="s", options=options))
    evidence = selector.open(selection)
    for index, (row, proba) in enumerate(zip(training.rows, training.proba, strict=True)):
        lit: tuple[str, ...] = (options[index % len(options)],)
        try:
            selector.check_trial(lit)
        except Refusal:
            selector.check_trial(None)
            lit = ()
        _require(selector.trial_class(selection, options[0], lit) in layout.classes, "A selection's trial has a class.")
        evidence.add(PredictedTrial(index * window.duration, lit, row, proba, fitted))
        proba = evidence.standing().proba
        is_proba = len(proba) >= len(options) and (proba >= 0).all() and np.isclose(proba.sum(), 1)
        _require(is_proba, "A selection has a probability for each option, and they sum to one.")


def _check_features(plugin: partial[Any], layout: TrialLayout) -> tuple[Extractor, TrainingSet, Fit]:
    extractor, twin = (build(plugin, layout=layout, prior=None) for _ in range(2))
    _require(isinstance(extractor, Extractor), "An extractor derives from bcid.features.base.Extractor.")
    windows = np.random.default_rng(0).normal(scale=10, size=(12, len(layout.channels), layout.n_samples))
    windows[-1, 0] = 0
    alignment, rows, steps = extractor.start(None), [], []
    for window in windows:
        given, before = window.copy(), copy.deepcopy(alignment)
        summary = extractor.summarize(given)
        kept = summary.copy()
        row, after = extractor.row(alignment, summary), extractor.adapt(alignment, summary)
        _require(np.isfinite(row).all(), "A row is finite, even when a channel is flat.")
        untouched = np.array_equal(given, window) and np.array_equal(summary, kept) and _same(alignment, before)
        _require(untouched, "An extractor leaves its arguments as they were.")
        _require(row.ndim == 1 and row.size and row.dtype == np.float64, "A row is a float64 vector.")
        storable = all(isinstance(each, np.ndarray | np.generic) and each.dtype != object for each in after.values())
        _require(storable, "An alignment holds only plain NumPy arrays.")
        rows.append(row.copy())
        steps.append((window, before, row))
        alignment = after
    _require(len({len(row) for row in rows}) == 1, "All rows have the same length.")
    for (window, before, row), kept_row in reversed(list(zip(steps, rows, strict=True))):
        again = twin.row(before, twin.summarize(window))
        stateless = np.allclose(again, kept_row) and np.array_equal(row, kept_row)
        _require(stateless, "A row depends on the window and the alignment alone.")
    n_classes = len(layout.classes)
    for X, y in ((np.array(rows)[:n], np.arange(n // 2) % n_classes) for n in (0, 1, 2, len(rows))):
        labels, sessions = np.append(y, [UNLABELLED] * (len(X) - len(y))).astype(np.intp), np.ones(len(X), np.intp)
        proba = np.random.default_rng(0).dirichlet(np.ones(n_classes), len(X))
        training = TrainingSet(X, labels, proba, sessions, [], X[: len(y)], y, sessions[: len(y)])
        fit, twins = extractor.fit(copy.deepcopy(training)), pickle.loads(pickle.dumps(twin.fit(training)))
        features = fit.transform(np.array(rows))
        _require(features.shape == (len(rows), len(fit.belief.centre)), "A belief is as wide as the features.")
        _require(np.array_equal(features, twins.transform(np.array(rows))), "A fit depends on its training set alone.")
        _require(np.allclose(fit.transform(rows[0][None]), features[:1]), "A row's features depend on it alone.")
    return extractor, training, fit


def _check_head(plugin: partial[Any], layout: TrialLayout) -> None:
    n_classes = len(layout.classes)
    X, y = _labelled_rows(n_classes)
    classes, (train, test) = np.arange(n_classes), np.split(X, 2)
    singly, at_once = (build(plugin, belief=neutral_prior(X, n_classes), n_classes=n_classes) for _ in range(2))
    _require(isinstance(singly, Head), "A head has partial_fit and snapshot.")
    snapshots, predictions = [], []
    for index in range(len(train)):
        singly.partial_fit(train[index : index + 1], y[index : index + 1], classes=classes)
        snapshots.append(snapshot := singly.snapshot())
        _require(isinstance(snapshot, Snapshot), "A snapshot has classes_, predict_proba and sample_logits.")
        _require(np.array_equal(snapshot.classes_, classes), "A snapshot has every declared class, seen or not.")
        predictions.append(proba := snapshot.predict_proba(test).copy())
        is_proba = proba.shape == (len(test), n_classes) and (proba >= 0).all() and np.allclose(proba.sum(axis=1), 1)
        _require(is_proba, "Probabilities have shape (rows, classes) and sum to one, from the first label on.")
    for earlier, then in zip(snapshots, predictions, strict=True):
        _require(np.array_equal(earlier.predict_proba(test), then), "Later labels do not change a snapshot.")
    at_once.partial_fit(train, y[: len(train)], classes=classes)
    difference = np.abs(at_once.snapshot().predict_proba(test) - proba).max()
    _require(difference < 1e-7, "Rows given at once teach the same as given singly.")
    _require(np.allclose(snapshot.predict_proba(test[:1]), proba[:1]), "A row's probabilities depend on it alone.")
    _require(np.allclose(pickle.loads(pickle.dumps(snapshot)).predict_proba(test), proba), "A snapshot can be pickled.")
    _require((proba.argmax(axis=1) == y[len(train) :]).mean() > 0.8, "A head learns well-separated classes.")
    draws, again = (snapshot.sample_logits(test, 500, np.random.default_rng(0)) for _ in range(2))
    _require(draws.shape == (500, *proba.shape), "Draws have shape (samples, rows, classes).")
    _require(np.array_equal(draws, again), "The same seed gives the same draws.")
    _require(np.abs(softmax(draws).mean(axis=0) - proba).mean() < 0.05, "Draws average to the probabilities.")
    _require(np.array_equal(X, _labelled_rows(n_classes)[0]), "A head leaves its arguments as they were.")


def _check_strategy(plugin: partial[Any], layout: TrialLayout) -> None:
    n_classes = len(layout.classes)
    strategy, (X, y) = build(plugin, n_classes=n_classes), _labelled_rows(n_classes)
    kinds = "name and rank, or name, score, high_is_informative and check_threshold"
    _require(isinstance(strategy, PoolStrategy | Strategy), f"A strategy has {kinds}.")
    for snapshot in (BayesianLDA().fit(X[:12], y[:12]).snapshot(), UniformSnapshot(np.arange(n_classes))):
        if isinstance(strategy, PoolStrategy):
            (picks, scores), again = (strategy.rank(snapshot, X, 4, 64, np.random.default_rng(0)) for _ in range(2))
            _require(len(picks) == len(set(picks.tolist()) & set(range(len(X)))) == 4, "n picks are n different rows.")
            _require(np.array_equal(picks, again[0]), "The same seed gives the same picks.")
        else:
            proba = snapshot.predict_proba(X)
            proba[0] = np.eye(n_classes)[0]
            scores = strategy.score(proba)
            _require(np.shape(scores) == (len(X),), "There is a score for every row.")
            _require(np.allclose(strategy.score(proba[1:2]), scores[1]), "A row's score depends on it alone.")
        _require(np.shape(scores) == (len(X),) and np.isfinite(scores).all(), "Every row has a finite score.")
    if not isinstance(strategy, PoolStrategy):
        _require(not fires(strategy, scores[0], scores[1]), "A certain trial is no more informative than a toss-up.")
        try:
            strategy.check_threshold(math.inf if strategy.high_is_informative else -math.inf, n_classes)
        except ValueError:
            return
        raise ContractError("check_threshold raises ValueError for a threshold that can never fire.")


def _check_stopping_rule(plugin: partial[Any], layout: TrialLayout) -> None:
    n_classes = len(layout.classes)
    rule, twin = (build(plugin, n_classes=n_classes) for _ in range(2))
    _require(isinstance(rule, StoppingRule), "A stopping rule has name, threshold and check.")
    X, y = _labelled_rows(n_classes)
    learned = (BayesianLDA().fit(X[:n], y[:n]).snapshot() for n in range(n_classes, len(X), 5))
    for index, snapshot in enumerate([UniformSnapshot(np.arange(n_classes)), *learned]):
        status = rule.check(snapshot, X)
        _require(isinstance(status, CalibrationStatus), "check returns a CalibrationStatus.")
        _require(status.signal is None or math.isfinite(status.signal), "A signal is finite, or None.")
        _require((status.criterion, status.threshold) == (rule.name, rule.threshold), "A status names its rule.")
        _require(index or not status.is_sufficient, "A model with no labels is not sufficient.")
        _require(twin.check(snapshot, X).signal == status.signal, "The same models give the same signals.")
    _require(np.array_equal(X, _labelled_rows(n_classes)[0]), "A stopping rule leaves its arguments as they were.")


def _labelled_rows(n_classes: int) -> tuple[Floats, Ints]:
    y = np.arange(30 * n_classes) % n_classes
    centres = 4 * np.eye(n_classes, n_classes + 3)[y]
    return centres + np.random.default_rng(0).standard_normal(centres.shape), y


def _same(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[key], second[key]) for key in first)


def _require(holds: object, promise: str) -> None:
    if not holds:
        raise ContractError(promise)


_CHECKS: dict[str, Callable[[partial[Any], TrialLayout], object]] = {
    "features": _check_features,
    "heads": _check_head,
    "strategies": _check_strategy,
    "stopping": _check_stopping_rule,
}
