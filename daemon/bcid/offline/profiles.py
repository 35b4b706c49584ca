"""Recordings and stored profiles: `bcid calibrate` and `bcid predict`."""

import csv
import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bcid.active_learning.gate import Plan
from bcid.adapters.recordings import Recording
from bcid.adapters.store import Store
from bcid.adapters.store.database import copy_to_memory, explained, in_memory, open_read_only
from bcid.engine.recipe import Recipe
from bcid.errors import ConfigError
from bcid.offline.passes import resolves
from bcid.offline.rig import Rig
from bcid.offline.script import Script
from bcid.profiles.directory import Directory
from bcid.protocol.events import Prediction, TrialRejected

NO_QUESTIONS = Plan(labels=0, trials=0)


@dataclass(frozen=True)
class Calibrated:
    store: str
    n_added: int
    n_labels: int
    rejections: Counter[str]
    repeated: list[Path]
    """Recordings that the profile had learned before, and that were passed over."""


def calibrate(recipe: Recipe, script: Script) -> Calibrated:
    """All or nothing: the profile is taught in memory, and then written in one transaction."""
    name = recipe.config.profile
    if name is None:
        raise ConfigError("profile: required, as calibrate teaches it; set it in the file or with --set profile=NAME")
    rejections: Counter[str] = Counter()
    with Directory(recipe.config.state_dir).open(name) as stored, closing(Store(in_memory(), stored.location)) as store:
        with explained(stored.location):
            stored.connection.backup(store.connection)
        learned = store.fact("recordings", [])
        digests = [_digest(recording) for recording in script.recordings]
        new = [index for index, digest in enumerate(digests) if digest not in learned + digests[:index]]
        before = store.n_labels()
        if new:
            rig = Rig(replace(recipe, stopping_rule=None), store, name, NO_QUESTIONS, lasting=True)
            for event in rig.play(script.only(new)):
                if isinstance(event, TrialRejected):
                    rejections[event.reason] += 1
                elif answer := script.answers.get(resolves(event)):
                    rig.command(answer)
            with store.transaction():
                store.update_sitting(rig.profile.sitting_key, ended=True)
                store.set_facts(recordings=learned + [digests[index] for index in new])
            with explained(stored.location):
                store.connection.backup(stored.connection)
        repeated = [path for index, path in enumerate(script.paths) if index not in new]
        return Calibrated(stored.location, store.n_labels() - before, store.n_labels(), rejections, repeated)


def borrow_profile(recipe: Recipe, with_signal: bool = False) -> tuple[str, Store]:
    """A copy in memory of the configured profile or, if none is, of the daemon's latest. The daemon may be running."""
    directory = Directory(recipe.config.state_dir)
    name = recipe.config.profile or next((name for name, _ in directory.recent_sittings(recipe.config)), None)
    if name is None:
        raise ConfigError("profile: required; set it in the file or with --set profile=NAME")
    path = directory.existing(name)
    with closing(open_read_only(path, check=False)) as connection, explained(path):
        needs_rebuild = Store(connection, str(path)).fact("signature") != recipe.signature
    return name, Store(copy_to_memory(path, with_signal or needs_rebuild), str(path))


def predict(recipe: Recipe, script: Script, out: Path) -> tuple[str, int]:
    """Writes a row a trial, and gives the store that was read and the number of rows."""
    name, store = borrow_profile(recipe)
    with closing(store):
        rows = list(_predictions(Rig(replace(recipe, stopping_rule=None), store, name, NO_QUESTIONS), script))
    header = ["file", "onset", "class", "label", *(f"p_{name}" for name in recipe.classes), "entropy", "rejected"]
    table: list[list[Any]] = [header, *rows]
    with out.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[_as_text(cell) for cell in row] for row in table])
    return store.location, len(rows)


def _predictions(rig: Rig, script: Script) -> Iterator[list[object]]:
    known = {trial.trial_id: trial.label for trial in script.trials}
    for event in rig.play(script):
        if isinstance(event, Prediction | TrialRejected):
            where = [str(script.paths[rig.file]), round(event.onset - rig.file_start, 6), known.get(event.trial_id)]
            if isinstance(event, Prediction):
                yield [*where, event.label, *event.proba.values(), event.entropy, None]
            else:
                yield [*where, None, *(None for _ in rig.engine.recipe.classes), None, event.reason]


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell


def _digest(recording: Recording) -> str:
    return hashlib.sha256(np.ascontiguousarray(recording.data).data).hexdigest()
