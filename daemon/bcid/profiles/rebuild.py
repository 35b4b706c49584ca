"""Fits a stored profile to the current settings, or says why that cannot be done."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import structlog

from bcid.adapters.store import Record, Store
from bcid.adapters.store.database import StoreError
from bcid.arrays import Floats, NamedArrays
from bcid.engine.jobs import Checkpoint
from bcid.engine.learner import early_trials, is_refresh
from bcid.engine.recipe import Montage, Recipe
from bcid.errors import ConfigError
from bcid.features.base import Extractor
from bcid.preprocessing.path import SignalPath

log = structlog.get_logger()


def task_of(recipe: Recipe) -> dict[str, Any]:
    """What a label means. No stored signal can serve another."""
    config = recipe.config
    return {"paradigm": config.paradigm, "classes": sorted(config.classes), "frequencies": config.ssvep.frequencies}


def reconcile(store: Store, recipe: Recipe, profile: str) -> None:
    """Afterwards the stored rows are those that the recipe gives. If it raises, the store is unchanged."""
    task, montage = task_of(recipe), store.montage()
    settings = recipe.config.model_dump(mode="json", exclude={"zmq", "state_dir"})
    same_task = store.fact("task") == task
    if same_task and store.fact("signature") == recipe.signature:
        if store.fact("settings") != settings:
            # They are only for the operator to read, so a full disk need not stop the sitting.
            with suppress(StoreError), store.transaction():
                store.set_facts(settings=settings)
        return
    try:
        with store.transaction(durable=True):
            n_labels = store.n_labels()
            if n_labels and not same_task:
                key, stored = next(item for item in store.fact("task").items() if task[item[0]] != item[1])
                raise ConfigError(f"its labels are for the {key} {stored}, and the configuration has {task[key]}")
            store.forget_rows()
            if montage and same_task:
                log.info("rebuilding the profile for the changed settings", profile=profile, n_labels=n_labels)
                _rebuild_or_reset(store, recipe, montage, may_reset=not n_labels)
            else:
                reset_montage(store, None)
            if not same_task:
                store.forget_trials()
            elif (order := store.fact("classes")) != list(recipe.classes):
                store.reorder_probabilities([order.index(name) for name in recipe.classes])
            store.set_facts(task=task, signature=recipe.signature, classes=recipe.classes, settings=settings)
    except ConfigError as error:
        raise ConfigError(
            f"profile {profile!r} cannot serve these settings: {str(error).rstrip('.')}. It is unchanged."
            " Put the earlier settings back (`bcid profile show` lists them), or name a new `profile`"
        ) from None


def reset_montage(store: Store, montage: Montage | None) -> None:
    """Only for a profile without labels."""
    store.forget_rows()
    store.signal.clear()
    store.set_montage(montage)


def stored_windows(store: Store, path: SignalPath, start: float, sitting: int) -> Iterator[tuple[Record, Floats]]:
    """A sitting's trials, filtered by `path`, from `start` seconds after each onset. A labelled one must be served."""
    for trial in list(store.trials(sitting)):
        excerpt = store.signal.excerpt(trial, len(path.electrodes))
        if excerpt is None:
            if trial["step"] is not None:
                raise ConfigError(
                    f"trial {trial['id']!r} was labelled after it had left the pool, so its signal is not stored"
                )
            continue
        length = trial["stop"] - trial["first"]
        shift = round((start - trial["window_start"]) * path.rate)
        # Two roundings can put a window that ends where the stored one does one sample beyond it.
        if shift >= 0 and path.n_samples <= length and shift + path.n_samples <= length + 1:
            offset = trial["first"] - trial["lead_in"] + min(shift, length - path.n_samples)
            yield trial, path.refilter(excerpt, offset, tuple(json.loads(trial["repaired"])))
        elif trial["step"] is not None:
            first = trial["window_start"]
            raise ConfigError(f"its trials hold the window {first:g} to {first + length / path.rate:g} s, and no more")


def _rebuild_or_reset(store: Store, recipe: Recipe, montage: Montage, may_reset: bool) -> None:
    try:
        path = recipe.stored_signal_path(montage)
        extractor = recipe.make_extractor(Montage.of(path))
    except ConfigError:
        if not may_reset:
            raise
        reset_montage(store, None)
        return
    store.set_montage(Montage.of(path))
    previous: NamedArrays | None = None
    for sitting in store.sittings():
        windows = stored_windows(store, path, recipe.config.trial.start, sitting["key"])
        if (alignment := _rebuild_sitting(store, extractor, windows, previous, sitting["key"])) is not None:
            store.set_checkpoint(sitting["key"], Checkpoint(alignment))
            previous = alignment


def _rebuild_sitting(
    store: Store,
    extractor: Extractor,
    windows: Iterator[tuple[Record, Floats]],
    previous: NamedArrays | None,
    sitting: int,
) -> NamedArrays | None:
    """The alignment that it ends with, if it had trials."""
    alignment, n_adapted, n_earlier = extractor.start(previous), 0, store.n_adapted_before(sitting)
    early: dict[int, Floats] = {}
    for trial, window in windows:
        try:
            summary = extractor.summarize(window)
            row = extractor.row(alignment, summary)
            if not np.isfinite(row).all():
                raise ValueError("the row is not finite")
        except Exception as error:
            if trial["step"] is None:
                continue
            raise ConfigError(f"the extractor raised {error!r} on the labelled trial {trial['id']!r}") from error
        n_adapted += trial["adapted"]
        is_early = trial["adapted"] and n_adapted <= early_trials(extractor)
        store.set_row(trial["key"], row, summary if is_early else None)
        if trial["adapted"]:
            alignment = extractor.adapt(alignment, summary)
        if is_early:
            early[trial["key"]] = summary
            for key, kept in early.items() if is_refresh(n_adapted, n_earlier) else ():
                store.set_row(key, extractor.row(alignment, kept))
    return alignment if n_adapted else None
