"""BIDS's tables: tabs between the cells, no quoting, and n/a for what is missing."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bcid.decoding import decoded
from bcid.io.spreadsheets import as_text

MISSING = "n/a"


def read(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    header, *rows = (line.split("\t") for line in decoded(path.read_bytes()).splitlines() if line)
    return header, [dict(zip(header, row, strict=False)) for row in rows]


def write(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    _write_cells(path, columns, ({name: _cell(value) for name, value in row.items()} for row in rows))


def add_column(path: Path, name: str, values: Sequence[str]) -> None:
    columns, rows = read(path)
    _write_cells(path, [*columns, name], (row | {name: _cell(value)} for row, value in zip(rows, values, strict=True)))


def add_row(path: Path, row: Mapping[str, str]) -> None:
    """The first column identifies it. What somebody has filled in stays as it is."""
    (columns, rows), first = read(path) if path.exists() else ([], []), next(iter(row))
    if not any(each.get(first) == row[first] for each in rows):
        rows.append({first: row[first]})
    own = next(each for each in rows if each.get(first) == row[first])
    own |= {name: _cell(value) for name, value in row.items() if own.get(name, MISSING) == MISSING}
    _write_cells(path, list(dict.fromkeys([*columns, *row])), rows)


def _write_cells(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, str]]) -> None:
    lines = [columns, *([row.get(name) or MISSING for name in columns] for row in rows)]
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8", newline="")
    partial.replace(path)


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return MISSING if value is None else f"{value:.12g}"
    # A tab or a line break would end the cell, and a quote in front would swallow the next ones.
    return str(as_text(re.sub(r'^"|[^\S ]', lambda found: f"\\u{ord(found[0]):04x}", value)))
