"""`bcid predict`: a stored profile's model over recordings, as CSV."""

import csv
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from bcid.engine.recipe import Recipe
from bcid.offline.borrowing import borrow_profile
from bcid.offline.rig import Rig, quiet_rig
from bcid.offline.script import Script
from bcid.protocol.events import Prediction, TrialRejected


def predict(recipe: Recipe, script: Script, out: Path) -> tuple[str, int]:
    """Writes a row a trial, and gives the store that was read and the number of rows."""
    name, store = borrow_profile(recipe)
    with closing(store):
        rows = list(_predictions(quiet_rig(recipe, store, name), script))
    header = ["file", "onset", "class", "label", *(f"p_{name}" for name in recipe.classes), "entropy", "rejected"]
    table: list[list[Any]] = [header, *rows]
    with out.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[_as_text(cell) for cell in row] for row in table])
    return store.location, len(rows)


def _predictions(rig: Rig, script: Script) -> Iterator[list[object]]:
    # On the slow side alone: the head stays as it is, while the engine still recentres on the recordings.
    rig.profile.set_mode("frozen")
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
