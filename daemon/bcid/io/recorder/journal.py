"""The folder in which a session is recorded, and its journal.

The journal's first line is a `Header`. Each further line is a JSON list, in the order in which things happened:

    ["connect", now, description]      ["samples", now, count]       ["command", now, command]
    ["disconnect", now]                ["marker", now, text, onset]  ["step", now]
    ["update", now, model_version]     the engine took up what the worker had learned
    ["refused", now]                   a `session` command failed, and this session goes on
    ["mode", now, mode]                the mode on disk, after a `mode` command
    ["pause", now, since]              the daemon stood still
    ["reconfigure", tables]

Version 1 has no `mode`, `pause` or `late`.

Those are the engine's inputs. The rest say what came of them:

    ["outcome", Outcome]               ["labels", {trial_id: class or null}]
    ["choice", selection_id, option, probability, should_query]
    ["void", number]                   that request to the store, counted from 0, did nothing to this profile
    ["late", number, session]          it went to this earlier session
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bcid.errors import InputError
from bcid.preprocessing.description import StreamDescription

FORMAT, VERSION = "bcid-recording", 2
JOURNAL, CONFIG, STATE = "journal.jsonl", "config.toml", "start.sqlite"
STAMP_TYPE = "<f8"
Entry = tuple[Any, ...]
description_of = TypeAdapter(StreamDescription).validate_python


@dataclass(frozen=True)
class Header:
    profile: str
    session: str
    run: str
    n_ids: int
    now: float
    switched_at: float | None
    unix_time: float
    """At `now`."""
    plugin_folder: str
    signature: str
    bcid: str
    format: str = FORMAT
    version: int = VERSION


@dataclass(frozen=True)
class Outcome:
    trial_id: str
    onset: float
    samples_ago: int | None
    """How many samples had come from the onset's own on, if it has one."""
    announced: bool
    """It is no window of continuous control."""
    practice: bool
    cue: str | None
    proba: dict[str, float] | None = None
    should_query: bool = False
    model_version: int | None = None
    reason: str | None = None


def part_path(folder: Path, index: int, suffix: str) -> Path:
    """A stream that comes back with other channels or another rate begins a new part."""
    return folder / f"eeg-{index + 1}{suffix}"


def read_header(folder: Path) -> Header:
    try:
        with (folder / JOURNAL).open("rb") as file:
            fields = json.loads(file.readline())
        if fields["format"] != FORMAT or not 1 <= fields["version"] <= VERSION:
            raise InputError(f"it has format version {fields['version']}, and this bcid reads up to {VERSION}")
        return Header(**fields)
    except (FileNotFoundError, NotADirectoryError):
        inside = sorted(str(path.parent) for path in folder.glob(f"**/{JOURNAL}"))
        hint = f"; inside it are {', '.join(inside[:5])}{' and more' * (len(inside) > 5)}" if inside else ""
        raise InputError(f"not the folder of a recorded session, as it has no {JOURNAL}{hint}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{JOURNAL} is not a journal written by bcid") from None


def read_entries(folder: Path) -> Iterator[Entry]:
    """A last line without its end is what a crash leaves, and is passed over."""
    with (folder / JOURNAL).open("rb") as file:
        next(file)
        for number, line in enumerate(file, start=2):
            if line.endswith(b"\n"):
                try:
                    yield tuple(json.loads(line))
                except (ValueError, TypeError):
                    raise InputError(f"line {number} of {JOURNAL} is damaged") from None
