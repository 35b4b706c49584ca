"""What the pages of a report and of a study have in common."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import tomli_w
from matplotlib.figure import Figure

from bcid.config.schema import Config
from bcid.resources import read_resource

STYLE = {
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # A class may have `$` in its name.
    "svg.fonttype": "none",  # The browser draws the text, and has fonts for scripts that Matplotlib's lacks.
    "svg.hashsalt": "bcid",  # The same chart gives the same file.
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
DECODING = {"classes", "preprocessing", "trial", "features", "model", "gate", "stopping"}
"""The settings that a report lists. It may be passed on, so it names no computer, folder or key."""
_TEMPLATES = jinja2.Environment(loader=jinja2.FunctionLoader(read_resource), autoescape=True)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def listed_settings(config: Config) -> str:
    def without_folders(value: object) -> object:
        if isinstance(value, dict):
            return {key: without_folders(item) for key, item in value.items() if item not in ({}, ())}
        return value.name if isinstance(value, Path) else value

    name = config.task().name
    table = {"paradigm": name} | config.model_dump(include={*DECODING, name}, exclude_none=True)
    return tomli_w.dumps(without_folders(table))  # type: ignore[arg-type]


def svg_of(figure: Figure) -> bytes:
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return svg.getvalue()


def embedded(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
