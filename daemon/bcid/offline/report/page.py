"""A report becomes one HTML file that loads nothing and runs nothing."""

import base64
import io
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import jinja2
import matplotlib
import mne
import numpy as np
import tomli_w
from matplotlib.figure import Figure

from bcid.offline.epochs import labelled
from bcid.offline.report import charts
from bcid.offline.report.contents import Report
from bcid.offline.scoring import accuracy, log_loss, metric_name, score, tabulate
from bcid.paradigms.chart_names import chart_names
from bcid.paradigms.figures import Responses
from bcid.resources import read_resource

STYLE = {
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # A class may have `$` in its name.
    "svg.fonttype": "none",  # The browser draws the text, and has fonts for scripts that Matplotlib's lacks.
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
DECODING = {"classes", "preprocessing", "trial", "features", "model", "gate", "stopping"}
"""The settings that a report lists. It may be passed on, so it names no computer, folder or key."""


def write_page(report: Report, path: Path) -> None:
    config, classes = report.config, tuple(report.config.classes)
    proba, y = tabulate(report.scored, classes)
    overall, rejected = score(proba, y), np.array([each.proba is None for each in report.scored if each.trial.label])
    figures = {
        metric_name(len(classes)): f"{overall.value:.2f} ± {overall.error:.2f}" if overall else "-",
        "accuracy": f"{accuracy(report.scored):.0%}" if overall else "-",
        "log loss": f"{log_loss(proba, y):.2f}" if overall else "-",
        "labels": report.n_labels,
        "trials": report.n_trials,
        "rejected": report.rejections.total(),
    }
    matplotlib.use("agg")
    with matplotlib.rc_context(STYLE), mne.use_log_level("error"):  # type: ignore[arg-type]
        shown = labelled(report.epochs)
        responses = None if shown is None else Responses(shown, classes, config.preprocessing.band)
        shown = config.task().figures(responses) if responses else ()
        images = {
            "learning": _image(charts.learning_curves(report.curves, len(classes), len(set(y)))),
            "confusion": _image(charts.confusion(proba, y, classes, rejected)),
            "reliability": _image(charts.reliability(proba, y, classes)),
            "responses": [(_image(figure), caption) for figure, caption in shown],
        }
    template = jinja2.Template(read_resource("offline/report/page.html"), autoescape=True)
    made = f"bcid {version('bcid')}, {time.strftime('%Y-%m-%d %H:%M')}"
    page = template.render(
        report=report,
        figures=figures,
        images=images,
        is_numbered=tuple(chart_names(classes).values()) != classes,
        has_large_matrix=len(classes) > charts.MAX_SMALL_MATRIX,
        settings=_settings(report),
        made=made,
    )
    path.touch(mode=0o600)
    path.write_text(page, encoding="utf-8")


def _settings(report: Report) -> str:
    def without_folders(value: object) -> object:
        if isinstance(value, dict):
            return {key: without_folders(item) for key, item in value.items() if item not in ({}, ())}
        return value.name if isinstance(value, Path) else value

    name = report.config.task().name
    table = {"paradigm": name} | report.config.model_dump(include={*DECODING, name}, exclude_none=True)
    return tomli_w.dumps(without_folders(table))  # type: ignore[arg-type]


def _image(figure: Figure | None) -> str | None:
    if figure is None:
        return None
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", dpi=150)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
