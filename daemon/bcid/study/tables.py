"""A study's rows: one for each person, setting and budget, also where there is no score."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from bcid.io.spreadsheets import as_text
from bcid.offline.scoring import metric_name
from bcid.study.stages import Study

Row = dict[str, Any]
COLUMNS = (
    "person", "setting", "labels", "status", "metric", "score", "score_se", "chance", "chance_95", "accuracy",
    "accuracy_chance", "log_loss", "score_random", "score_first", "n_selections", "selection_accuracy",
    "selection_chance", "trials_per_selection", "seconds", "n_labels", "n_trials", "n_scored", "n_rejected", "holdout",
    "n_prior", "n_files", "n_files_failed", "note",
)  # fmt: skip
COUNTED = ("ok", "partial")
"""The rows that the group's figures are made of."""


def result_rows(study: Study) -> list[Row]:
    rows = []
    for each, setting, budget in product(study.participants, study.plan.settings, study.plan.budgets):
        result = study.results[each.person.name, setting.name, budget]
        values, status, why = result.values, "partial" if each.unread else "ok", result.error
        if result.error or "score" not in values:
            status = "failed"
        elif isinstance(budget, int) and budget > values["n_available"]:
            status, why = "short", f"Only {values['n_available']} labels are available."
        notes = list(filter(None, (why, *each.unread, *each.notes, values.get("gaps"), values.get("caveat"))))
        row: Row = {"person": each.person.name, "setting": setting.name, "labels": budget, "status": status}
        row |= {"metric": metric_name(len(setting.config.classes)), "notes": notes, "note": " | ".join(notes)}
        n_failed = each.n_files if result.error else len(each.unread)
        rows.append(values | row | {"n_files": each.n_files, "n_files_failed": n_failed})
    return rows


def curve_rows(rows: Sequence[Row], part: str) -> Iterator[Row]:
    for row in rows:
        for number, score in enumerate(row.get("curve", ()), start=1):
            yield row | {part: number, "score": score}


def as_csv(rows: Sequence[Row], columns: Sequence[str]) -> str:
    """Ten digits, since processors differ in the last ones."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\r\n")
    table.writerow(columns)
    for row in rows:
        cells = ((name, row.get(name)) for name in columns)
        table.writerow(
            float(f"{cell:.10g}") if isinstance(cell, float) and name != "holdout" else as_text(cell)
            for name, cell in cells
        )
    return text.getvalue()
