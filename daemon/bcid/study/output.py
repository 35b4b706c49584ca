"""Writes a study's record, tables, figures and page."""

import time
from collections import Counter
from typing import Any

import matplotlib

from bcid.offline.report.parts import STYLE, embedded, listed_settings, render, svg_of
from bcid.study import charts, wording
from bcid.study.folder import PAGE, RESULTS, Folder
from bcid.study.group import COMPARISON_COLUMNS, LEVEL, SUMMARY_COLUMNS, Group
from bcid.study.plan import budget_name
from bcid.study.provenance import SEEDS, versions
from bcid.study.stages import Study
from bcid.study.tables import COLUMNS, COPY, as_csv, curve_rows


def write_record(study: Study, folder: Folder) -> None:
    """Also before the work, so that the folder says whose it is."""
    plan = study.plan
    people = [
        {
            "name": each.person.name,
            "recordings": [each.person.shorten(run.path) for run in each.person.runs],
            "days": [day + 1 for day in each.day_of_file],
            "sha256": each.files(),
        }
        for each in study.participants
    ]
    options = {"labels": plan.budgets, "holdout": plan.holdout, "calibration days": plan.calibration_days}
    folder.write_record(
        {
            "identity": study.identity,
            "finished": bool(study.results),
            "versions": versions(),
            "seeds": SEEDS,
            "options": options | {"controls": plan.controls},
            "settings": [
                {"name": each.name, "leaves one out": each.leaves_one_out, **each.description} for each in plan.settings
            ],
            "people": people,
        }
    )


def write_results(study: Study, group: Group, folder: Folder) -> None:
    part = "day" if study.plan.calibration_days else "quarter"
    curves = list(curve_rows(group.rows, part))
    folder.write(RESULTS, as_csv(group.rows, COLUMNS))
    folder.write("summary.csv", as_csv(group.summary, SUMMARY_COLUMNS))
    folder.write("comparisons.csv", as_csv(group.comparisons, COMPARISON_COLUMNS))
    folder.write("curves.csv", as_csv(curves, ("person", "setting", "labels", "status", part, "score")))
    folder.write(PAGE, _page(group, folder))
    write_record(study, folder)


def _page(group: Group, folder: Folder) -> str:
    plan, standing = group.plan, group.settings[0]
    # The largest budget among those that the most people have.
    budget = max(reversed(plan.budgets), key=lambda each: (len(group.counted(standing, each)), each != "gate"))
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {
            "labels": charts.against_labels(group) if group.counts()["people scored"] else None,
            "time": charts.against_time(group),
            "people": charts.each_person(group, budget),
            "comparisons": charts.comparisons(group),
        }
        drawn = {name: svg_of(figure) for name, figure in figures.items() if figure}
    for name, svg in drawn.items():
        folder.write(f"figures/{name}.svg", svg)
    people: dict[str, dict[Any, Any]] = {}
    for row in group.rows:
        if row["setting"] == standing:
            people.setdefault(row["person"], {})[row["labels"]] = row
    distinct = [rows[budget] for rows in people.values() if rows[budget]["status"] != COPY]
    return render(
        "study/page.html",
        group=group,
        plan=plan,
        wording=wording,
        budget_name=budget_name,
        level=LEVEL,
        counts=group.counts(),
        budget=budget,
        headline=[row for row in group.summary if (row["setting"], row["labels"]) == (standing, budget)],
        people=people,
        rejections=sum((Counter(row.get("rejections")) for row in distinct), Counter()),
        rejected_in=Counter(reason for row in distinct for reason in row.get("rejections", ())),
        n_trials=sum(row.get("n_trials", 0) for row in distinct),
        images={name: embedded(svg) for name, svg in drawn.items()},
        n_drawn=len(charts.shown_settings(group)),
        versions=versions(),
        settings=listed_settings(plan.settings[0].config),
        made=f"bcid {versions()['bcid']}, {time.strftime('%Y-%m-%d %H:%M')}",
    )
