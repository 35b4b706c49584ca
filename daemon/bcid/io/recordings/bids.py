"""What a BIDS data set says beside a recording: its events, channel types and bad channels.

MNE-BIDS finds the sidecars, which may be inherited from a folder above. The signal is read as any other file's is.
"""

import csv
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

from bcid.decoding import decoded
from bcid.errors import InputError
from bcid.io.recordings.recording import Annotation, Recording, Wanted
from bcid.io.recordings.spans import annotated
from bcid.preprocessing.electrodes import find, unique_names
from bcid.preprocessing.markers import marker_key
from bcid.preprocessing.settings import StreamSettings

TYPE_COLUMNS = ("trial_type", "stim_type", "event_type", "type")
COMMAND_COLUMN, LABEL_COLUMN = "bcid_marker", "stream_label"
"""From `bcid export-bids`: each event as a JSON marker, and each channel's label before `stream.rename`."""
Row = dict[str, str]


def is_bids(path: Path) -> bool:
    return path.match("sub-*_eeg.*")


def for_signal(path: Path, stream: StreamSettings) -> StreamSettings:
    """An export's channels are renamed already. Settings that name them hold once their first labels are back."""
    channels = _sidecar(path, "channels") if stream.rename and is_bids(path) else None
    is_renamed = channels is not None and any(LABEL_COLUMN in row for row in _rows(channels, "name"))
    return StreamSettings(units=stream.units, rate=stream.rate) if is_renamed else stream


def with_sidecars(
    recording: Recording, path: Path, stream: StreamSettings, column: str | None, wanted: Wanted | None
) -> Recording:
    """`column` names the column of events.tsv that holds the markers, if it has such a one."""
    if channels := _sidecar(path, "channels"):
        recording = _with_channels(recording, rows := _rows(channels, "name"))
        if stream.rename and rows and LABEL_COLUMN in rows[0] and len(rows) == len(recording.description.labels):
            labels = tuple(row[LABEL_COLUMN] for row in rows)
            recording = replace(recording, description=replace(recording.description, labels=labels))
    if (events := _sidecar(path, "events")) and (rows := [row for row in _rows(events, "onset") if row["onset"]]):
        stretch = recording.description.rate / (stream.rate or recording.description.rate)
        onsets, durations = ([_seconds(events, row, key) * stretch for row in rows] for key in ("onset", "duration"))
        kinds = [row.get(COMMAND_COLUMN) or _kind(row) or row.get("value", "") for row in rows]
        column = COMMAND_COLUMN if COMMAND_COLUMN in rows[0] else column
        recording = annotated(recording, list(map(Annotation, onsets, durations, kinds)))
        markers = zip(onsets, _markers(rows, column, wanted), strict=True)
        recording = replace(recording, markers=[(onset, text) for onset, text in markers if text])
    return recording


def _sidecar(path: Path, suffix: str) -> Path | None:
    own = path.with_name(f"{path.name.rpartition('_eeg.')[0]}_{suffix}.tsv")
    if own.exists() or own.is_symlink():
        return own
    if path.absolute().parent.name != "eeg":
        return None
    from mne import use_log_level
    from mne_bids import get_bids_path_from_fname

    with use_log_level("error"):
        found = get_bids_path_from_fname(path.absolute(), check=False).find_matching_sidecar(
            suffix, ".tsv", on_error="ignore"
        )
    # MNE-BIDS would also take a file that is meant for one run of several.
    return found if found and set(found.stem.split("_")[:-1]) <= set(path.name.split("_")) else None


def _rows(path: Path, required: str) -> list[Row]:
    """A value that is not available is empty."""
    lines = decoded(path.read_bytes()).splitlines()
    header, *rows = [row for row in csv.reader(lines, delimiter="\t") if any(row)] or [[required]]
    names = [name.strip() for name in header]
    if required not in names:
        raise InputError(f"{path.name} has no column `{required}`. BIDS needs one, and tabs between the columns")
    cells = (["" if cell.strip().lower() in ("n/a", "nan") else cell.strip() for cell in row] for row in rows)
    return [dict.fromkeys(names, "") | dict(zip(names, row, strict=False)) for row in cells]


def _seconds(path: Path, row: Row, key: str) -> float:
    try:
        if math.isfinite(seconds := float(row.get(key, "").replace(",", ".") or 0)):
            return seconds
    except ValueError:
        pass
    raise InputError(f"{path.name} has the {key} {row[key]!r}, which is not a number of seconds")


def _kind(row: Row) -> str:
    return next((row[column] for column in TYPE_COLUMNS if row.get(column)), "")


def _markers(rows: list[Row], column: str | None, wanted: Wanted | None) -> list[str]:
    """Named as MNE-BIDS does: by type, by `type/value` where a type has several values, or else by value.

    The values stand in where they alone match a class, since a value is often just a number given to each type.
    """
    if column and column in rows[0]:
        return [row[column] for row in rows]
    pairs = [(_kind(row), marker_key(row.get("value", ""))) for row in rows]
    n_values = Counter(kind for kind, _ in set(pairs))
    names = {pair: "/".join(filter(None, pair)) if n_values[pair[0]] > 1 else pair[0] or pair[1] for pair in set(pairs)}
    if wanted:
        typed = {
            pair: text for pair in names for text in (pair[0], "/".join(pair)) if pair[0] and wanted(marker_key(text))
        }
        names |= typed or {pair: pair[1] for pair in names if wanted(pair[1])}
    return [names[pair] for pair in pairs]


def _with_channels(recording: Recording, rows: list[Row]) -> Recording:
    description = recording.description
    labels, types, bads = list(description.labels), list(description.types), set(description.bads)
    names = unique_names(labels)
    found = [labels.index(row["name"]) if row["name"] in labels else find(row["name"], names) for row in rows]
    for position, (index, row) in enumerate(zip(found, rows, strict=True)):
        if index is None and len(rows) == len(labels) and position not in found:
            # BIDS lists the channels in the file's order, and has room for names that the file has not.
            index, labels[position] = position, row["name"]
        if index is None:
            continue
        if kind := row.get("type", "").lower():
            # One that was read as a voltage no longer holds its codes. `stream.trigger` can name it.
            types[index] = kind if kind != "trig" else "misc" if description.units[index] else "stim"
        if status := row.get("status", "").lower():
            bads = bads | {index} if status == "bad" else bads - {index}
    description = replace(description, labels=tuple(labels), types=tuple(types), bads=tuple(sorted(bads)))
    return replace(recording, description=description)
