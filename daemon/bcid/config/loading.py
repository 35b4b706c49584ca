"""A TOML file, its paradigm's preset and `--set` overrides become a `Config`."""

import difflib
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bcid.config.roles import classes_with
from bcid.config.schema import Config
from bcid.config.sections import SsvepSettings
from bcid.config.unused import refuse_unused
from bcid.errors import ConfigError
from bcid.protocol.names import PARADIGMS
from bcid.resources import read_preset

MAX_FILE_BYTES = 1 << 20
SSVEP_BAND = (5.0, 45.0)
SSVEP_MARGIN = 5.0
"""Hertz kept beyond a stimulus that widens the band, since its noise is measured on both sides."""
Table = dict[str, Any]
M = TypeVar("M", bound=BaseModel)


class _Stimuli(BaseModel):
    """The part of a configuration that the default band depends on."""

    ssvep: SsvepSettings


def load_config(path: Path, overrides: Iterable[str] = ()) -> Config:
    """Paths in the file count from its folder, and paths in overrides from the working directory."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path}: larger than 1 MiB, so not a configuration")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{path}: not valid TOML: {error}. Text needs straight quotes, and a Windows path single ones"
        ) from None
    changes: Table = {}
    for override in overrides:
        changes = merge(changes, parse_override(override))
    try:
        return make_config(merge(table, changes), path.resolve().parent, changes)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def make_config(table: Table, folder: Path, from_shell: Table | None = None) -> Config:
    paradigm = table.get("paradigm")
    if paradigm not in PARADIGMS:
        found = "required" if paradigm is None else f"{paradigm!r} is unknown"
        raise ConfigError(f"paradigm: {found}; one of {', '.join(PARADIGMS)}, above the first [table]")
    preset = preset_defaults(paradigm)
    defaults = dict(preset)
    stopping, own_rule = table.get("stopping"), preset.get("stopping", {}).get("rule")
    if isinstance(stopping, dict) and str(stopping.get("rule", own_rule)).lower() != own_rule:
        defaults.pop("stopping", None)  # Its settings are those of the preset's own rule.
    if paradigm == "ssvep":
        stimuli = _validated(_Stimuli, {"ssvep": table.get("ssvep", {})}).ssvep.frequencies.values()
        defaults = merge(defaults, {"preprocessing": {"band": _band_for(stimuli)}})
    config = _validated(Config, merge(defaults, table))
    refuse_unused(config, preset)
    return _anchor_paths(_with_target(config), folder, from_shell or {})


def preset_defaults(paradigm: str) -> Table:
    # A preset's classes only show what to write.
    preset = tomllib.loads(read_preset(paradigm))
    defaults = {key: value for key, value in preset.items() if key not in ("classes", "ssvep")}
    # Not in the preset's text, or every file from `bcid init` would set the band, and it could not widen.
    return merge(defaults, {"preprocessing": {"band": SSVEP_BAND}}) if paradigm == "ssvep" else defaults


def parse_override(text: str) -> Table:
    """`section.key=VALUE` as a nested table. A value that is not TOML is text, as a shell leaves it."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ConfigError(f"--set {text}: expected section.key=VALUE")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        parsed = None
    # A name such as 1.10 or 2027-01-02 stays as typed. Where a number is meant, its text is read as one.
    if not isinstance(parsed, str | list | dict) and (parsed is None or not _takes_only_values(key)):
        parsed = value.strip()
    for part in reversed(key.split(".")):
        parsed = {part.strip(): parsed}
    return parsed


def _takes_only_values(key: str) -> bool:
    """Channels are told from their indices by type, and a plugin's settings may be anything."""
    return ".settings." in key or key.strip() in (
        "stream.channels",
        "stream.trigger",
        "preprocessing.bads",
        "preprocessing.reference",
    )


def merge(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def _validated(model: type[M], table: Table) -> M:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        raise ConfigError("\n".join(dict.fromkeys(_explain(detail) for detail in error.errors()))) from None


def _band_for(stimuli: Collection[float]) -> tuple[float, float]:
    low, high = SSVEP_BAND
    slowest, fastest = min(stimuli, default=low), max(stimuli, default=high)
    return slowest / 2 if slowest < low else low, fastest + SSVEP_MARGIN if fastest > high else high


def _with_target(config: Config) -> Config:
    """With `selection.target` naming the class whose role is target."""
    targets = classes_with("target", config.class_roles)
    if len(targets) != 1:
        return config
    return config.model_copy(update={"selection": config.selection.model_copy(update={"target": targets[0]})})


def _anchor_paths(model: M, folder: Path, from_shell: Table) -> M:
    def anchored(name: str, value: Any) -> Any:
        if isinstance(value, BaseModel):
            return _anchor_paths(value, folder, from_shell.get(name, {}))
        if isinstance(value, tuple):
            return tuple(anchored(name, item) for item in value)
        if isinstance(value, Path):
            return (Path.cwd() if name in from_shell else folder) / value.expanduser()
        return value

    return model.model_copy(update={name: anchored(name, value) for name, value in model})


def _explain(detail: ErrorDetails) -> str:
    location = [str(part) for part in detail["loc"]]
    key = ".".join(part for part in location if "[" not in part)
    if detail["type"] == "extra_forbidden":
        allowed = _keys(location[:-1])
        close = difflib.get_close_matches(location[-1].lower(), allowed, n=1)
        hint = f" (did you mean {close[0]}?)" if close else ""
        if location[-1] in Config.model_fields and len(location) > 1:
            hint = " (top-level keys go above the first [table])"
        return f"{key}: unknown key{hint}; allowed here: {', '.join(allowed)}"
    if key == "classes" and detail["type"] == "too_short":
        return 'classes: needs at least two lines such as left = "2", each a class name and the marker that means it'
    if detail["type"] == "missing":
        return f"{key}: required"
    message = detail["msg"].removeprefix("Value error, ")
    if isinstance(detail["input"], dict) and (not key or message.startswith(key)):
        return message
    return f"{key}: {message}" + ("" if isinstance(detail["input"], dict) else f" (got {detail['input']!r})")


def _keys(location: list[str]) -> list[str]:
    model: Any = Config
    for part in location:
        model = model.model_fields[part].annotation
    return list(model.model_fields)
