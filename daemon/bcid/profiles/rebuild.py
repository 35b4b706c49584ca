"""Fits a stored profile to the current settings, or says why that cannot be done."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import structlog

from bcid.adapters.store import Record, Store, floats, window_offset
from bcid.adapters.store.database import StoreError
from bcid.arrays import Floats, NamedArrays
from bcid.config.schema import Config
from bcid.engine.jobs import Checkpoint
from bcid.engine.learner import early_trials, is_refresh
from bcid.engine.recipe import Montage, Recipe
from bcid.errors import ConfigError
from bcid.features.base import Extractor
from bcid.features.holding import adapted
from bcid.preprocessing.path import SignalPath
from bcid.profiles.wiring import check_wiring

log = structlog.get_logger()


def task_of(recipe: Recipe) -> dict[str, Any]:
    """What a label means. No stored signal can serve another."""
    config = recipe.config
    return {"paradigm": config.paradigm, "classes": sorted(config.classes), "frequencies": config.ssvep.frequencies}


def is_current(store: Store, recipe: Recipe) -> bool:
    """Whether the stored rows are those that the recipe gives."""
    return store.fact("task") == task_of(recipe) and _made_with(store) == _makes(recipe)


def reconcile(store: Store, recipe: Recipe, profile: str) -> None:
    """Afterwards the stored rows are those that the recipe gives. If it raises, the store is unchanged."""
    settings = recipe.config.model_dump(mode="json", exclude={"zmq", "state_dir", "profile"})
    try:
        if store.n_labels():
            check_wiring(store, recipe.config.stream)
        if not is_current(store, recipe):
            with store.transaction(durable=True):
                _fit_to(store, recipe, profile)
                store.set_facts(settings=settings)
    except ConfigError as error:
        raise ConfigError(
            f"profile {profile!r} cannot serve these settings: {str(error).rstrip('.')}. It is unchanged."
            " Put the earlier settings back (`bcid profile show` lists them), or name a new `profile`"
        ) from None
    if store.fact("settings") != settings:
        # They are only for the operator to read, so a full disk need not stop the sitting.
        with suppress(StoreError), store.transaction():
            store.set_facts(settings=settings)


def reset_montage(store: Store, montage: Montage | None) -> None:
    """Only for a profile without labels."""
    store.forget_rows()
    store.signal.clear()
    store.set_montage(montage)


def stored_windows(store: Store, path: SignalPath, config: Config, sitting: int) -> Iterator[tuple[Record, Floats]]:
    """A sitting's trials whose signal is there, cut as `config` says and filtered by `path`.

    Raises if a labelled trial never held that window.
    """
    for trial in list(store.trials(sitting)):
        if trial["segment"] is None or not (trial["has_signal"] or trial["label"] is not None):
            continue
        moved = config.trial.start - trial["window_start"]
        moved += 0.0 if trial["delay"] is None else config.markers.delay - trial["delay"]
        shift, margin = round(moved * path.rate), trial["margin"]
        first = trial["first"] + shift
        # Two roundings can put a window that ends where the stored signal does one sample beyond it.
        first -= first + path.n_samples == trial["stop"] + 1 and shift > -margin
        stop = first + path.n_samples
        excerpt = None
        if first >= 0:
            # A window that moves back past the margin takes its lead-in along. A slower filter takes what there is.
            earliest = max(0, first - path.lead_in)
            needed = max(earliest, trial["lead_in"] + min(0, shift + margin))
            excerpt = store.signal.excerpt(trial["segment"], earliest, needed, stop, len(path.electrodes))
        if excerpt is not None:
            yield trial, path.refilter(excerpt, len(excerpt) - path.n_samples, tuple(json.loads(trial["repaired"])))
        elif trial["step"] is not None and (shift < -margin or stop > trial["stop"]):
            begins = window_offset(trial) - margin / path.rate
            ends = begins + (trial["stop"] - trial["first"] + margin) / path.rate
            raise ConfigError(
                f"its trials hold the signal from {begins:.3g} to {ends:.3g} s after their markers, and markers.delay,"
                " trial.start and trial.stop now ask for more"
            )


def _made_with(store: Store) -> str:
    return f"{store.fact('signature')} {float(store.fact('delay', 0.0))}"


def _makes(recipe: Recipe) -> str:
    return f"{recipe.signature} {recipe.config.markers.delay}"


def _fit_to(store: Store, recipe: Recipe, profile: str) -> None:
    task, montage, n_labels = task_of(recipe), store.montage(), store.n_labels()
    same_task = store.fact("task") == task
    if n_labels and not same_task:
        key, stored = next(item for item in store.fact("task").items() if task[item[0]] != item[1])
        raise ConfigError(f"its labels are for the {key} {stored}, and the configuration has {task[key]}")
    store.keep_labelled_rows(_made_with(store))
    store.forget_rows()
    if same_task and (order := store.fact("classes")) != list(recipe.classes):
        store.reorder_probabilities([order.index(name) for name in recipe.classes])
    if montage and same_task:
        log.info("rebuilding the profile for the changed settings", profile=profile, n_labels=n_labels)
        _rebuild_or_reset(store, recipe, montage, may_reset=not n_labels)
        store.restore_kept_rows(_makes(recipe))
    else:
        reset_montage(store, None)
    if not same_task:
        store.forget_trials()
    store.set_facts(task=task, signature=recipe.signature, delay=recipe.config.markers.delay, classes=recipe.classes)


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
        windows = stored_windows(store, path, recipe.config, sitting["key"])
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
            alignment = adapted(extractor, alignment, summary, floats(trial["proba"]) if trial["continuous"] else None)
        if is_early:
            early[trial["key"]] = summary
            for key, kept in early.items() if is_refresh(n_adapted, n_earlier) else ():
                store.set_row(key, extractor.row(alignment, kept))
    return alignment if n_adapted else None
