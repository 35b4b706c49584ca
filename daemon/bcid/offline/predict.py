"""`bcid predict`: a stored profile's model over recordings, as CSV."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from bcid.adapters.store import Store
from bcid.engine.recipe import Recipe
from bcid.offline.borrowing import borrow_profile
from bcid.offline.provenance import Sources
from bcid.offline.repeats import find_repeats, index_files
from bcid.offline.rig import Rig, quiet_rig
from bcid.offline.script import Script
from bcid.protocol.events import Prediction, TrialRejected


def predict(recipe: Recipe, script: Script, out: Path) -> tuple[str, int, Counter[str]]:
    """Writes a row a trial. Gives the store that was read, the number of rows, and how many were seen where."""
    name, store = borrow_profile(recipe, with_signal=True)
    with closing(store):
        seen = _seen(recipe, script, store)
        rows = list(_predictions(quiet_rig(recipe, store, name), script, seen))
    probabilities = (f"p_{name}" for name in recipe.classes)
    header = ["file", "onset", "class", "label", *probabilities, "entropy", "rejected", "seen"]
    table: list[list[Any]] = [header, *rows]
    with out.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[_as_text(cell) for cell in row] for row in table])
    return store.location, len(rows), Counter(seen.values())


def _seen(recipe: Recipe, script: Script, store: Store) -> dict[str, str]:
    """Where each trial that is not new has been seen, by its id."""
    files, sources = index_files(script, recipe.config), Sources.of_prior(recipe.config)
    in_prior = [sources is not None and sources.find_signal(file) is not None for file in files]
    repeats = find_repeats(files, recipe.config, store)
    return (
        dict.fromkeys(repeats, "repeat")
        | {trial.trial_id: "prior" for trial in script.trials if in_prior[trial.file]}
        | {name: "profile" for name, repeat in repeats.items() if repeat.original is None}
    )


def _predictions(rig: Rig, script: Script, seen: dict[str, str]) -> Iterator[list[object]]:
    # On the slow side alone: the head stays as it is, while the engine still recentres on the recordings.
    rig.profile.set_mode("frozen")
    known = {trial.trial_id: trial.label for trial in script.trials}
    for event in rig.play(script):
        if isinstance(event, Prediction | TrialRejected):
            where = [str(script.paths[rig.file]), round(event.onset - rig.file_start, 6), known.get(event.trial_id)]
            if isinstance(event, Prediction):
                yield [*where, event.label, *event.proba.values(), event.entropy, None, seen.get(event.trial_id)]
            else:
                yield [
                    *where,
                    None,
                    *(None for _ in rig.engine.recipe.classes),
                    None,
                    event.reason,
                    seen.get(event.trial_id),
                ]


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell
