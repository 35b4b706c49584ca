"""A table of numbers in a text file, whichever separator, decimal sign and title lines it was saved with."""

import csv
import io
import re
import warnings
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from statistics import median_low
from typing import TextIO

import numpy as np
import pandas as pd

from bcid.arrays import Floats
from bcid.decoding import decoded
from bcid.errors import InputError

SEPARATORS = ("\t", ";", ",", "|", " ")
HEAD_LINES = 200
MISSING = ("#DIV/0!", "#NUM!", "#VALUE!", "#REF!", "#NV", "NAN")
"""Beside those that pandas knows."""
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
_CLOCK = r"(?:(\d+):)?(\d+):(\d+)([.,]\d+)?\s*(?:[AaPp][Mm]|Z|[+-]\d\d:?\d\d)?\s*$"


@dataclass
class Table:
    title: str
    """The lines above the numbers."""
    names: list[str]
    """One a column, empty where there is none."""
    cells: pd.DataFrame
    """Its columns are numbered from 0, and its rows by their lines in the file."""
    decimal: str

    def is_numeric(self, column: int) -> bool:
        """Whether most rows have a number there."""
        sample = self.cells[column].iloc[:: max(1, len(self.cells) // HEAD_LINES)]
        return bool(2 * _to_numbers(sample, self.decimal).notna().sum() > len(sample))

    def numbers(self, column: int) -> Floats:
        """NaN where a cell is empty."""
        cells = self.cells[column]
        numbers = _to_numbers(cells, self.decimal)
        self._refuse(column, cells[numbers.isna() & cells.notna()], "a number")
        return numbers.to_numpy(np.float64)

    def clock_times(self, column: int) -> Floats:
        """Seconds, from times of day. A spreadsheet may have dropped their hours or their seconds."""
        cells = self.cells[column].dropna()
        parts = cells.astype(str).str.extract(_CLOCK)
        self._refuse(column, cells[parts[1].isna()], "a time")
        parts[3] = parts[3].str.replace(",", ".")
        hours, minutes, seconds, fractions = parts.astype(float).fillna(0).to_numpy().T
        times, period = 3600 * hours + 60 * minutes + seconds + fractions, 12 * 3600
        if parts[0].isna().all():
            times, period = (times, 3600) if parts[3].notna().any() else (60 * times, period)
        return pd.Series(np.unwrap(times, period=period), cells.index).reindex(self.cells.index).to_numpy()

    def texts(self, column: int) -> dict[int, str]:
        """By row, those that are not empty."""
        cells = self.cells[column].reset_index(drop=True).dropna()
        texts = ((row, str(cell).strip()) for row, cell in cells[cells != 0].items())
        return {row: _plain(text, self.decimal) if _NUMBER.fullmatch(text) else text for row, text in texts if text}

    def _refuse(self, column: int, cells: pd.Series, expected: str) -> None:
        if len(cells):
            name = self.names[column] or column + 1
            raise InputError(f"line {cells.index[0]} has {cells.iloc[0]!r} in column {name}, which is not {expected}")


def read_table(path: Path) -> Table:
    # StringIO would hold four bytes for each letter.
    with io.TextIOWrapper(io.BytesIO(decoded(path.read_bytes()).encode()), "utf-8") as file:
        head = [line.strip("\n ") for line in islice(file, HEAD_LINES)]
        separator = max(SEPARATORS, key=lambda each: _typical_count(_split(head, each)))
        rows = _split(head, separator)
        typical = _typical_count(rows)
        first = next((i for i, row in enumerate(rows) if typical > 1 and _holds_samples(row, typical)), None)
        if first is None or not any(_holds_samples(row, typical) for row in rows[first + 1 :]):
            raise InputError("holds no signal: it has no rows with a number for each channel")
        width = max(_filled(row) for row in rows[first:])
        names = _heading(rows[:first], median_low(_filled(row) for row in rows[first:] if _n_numbers(row)))
        if width > len(names) > 0:
            line = next(i for i, row in enumerate(rows[first:], first) if _filled(row) > len(names))
            raise InputError(f"line {line + 1} has {_filled(rows[line])} values for {len(names)} columns")
        names += [""] * (max(map(len, rows[first:])) - len(names))
        decimal = _decimal_sign(rows[first:])
        file.seek(0)
        for _ in range(first):
            file.readline()
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                cells = pd.read_csv(
                    file,
                    sep=r"\s+" if separator == " " else separator,
                    decimal=decimal,
                    header=None,
                    names=range(len(names)),
                    na_values=MISSING,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                )
        except pd.errors.ParserError as error:
            if found := re.search(r"line (\d+), saw (\d+)", str(error)):
                raise InputError(
                    f"line {int(found[1]) + first} has {found[2]} values for {len(names)} columns"
                ) from None
            raise InputError(f"is not a table: {error}") from None
        cells.index += first + 1
        cells = _without_footer(cells, decimal)
        # Python's csv module puts an empty line after each row on Windows, unless it is told otherwise.
        if (is_empty := cells.isna().all(axis=1)).mean() > 1 / 3:
            cells = cells[~is_empty]
        _refuse_short_rows(file, separator, cells)
    return Table("\n".join(head[:first]), names, cells, decimal)


def _refuse_short_rows(file: TextIO, separator: str, cells: pd.DataFrame) -> None:
    """Nothing tells which value such a row lacks, so any of the others may be in the wrong column."""
    width = max((column + 1 for column in cells if 2 * cells[column].count() > len(cells)), default=1)
    if suspects := set(cells[cells[width - 1].isna()].dropna(how="all").index):
        file.seek(0)
        for number, line in enumerate(file, start=1):
            if number in suspects and (n := len(_split([line.strip("\n ")], separator)[0])) < width:
                raise InputError(f"line {number} has only {n} values, where the others have {width}")


def _split(lines: list[str], separator: str) -> list[list[str]]:
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]


def _n_numbers(row: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell) or (cell[:1].isdigit() and re.search(_CLOCK, cell))) for cell in row)


def _typical_count(rows: list[list[str]]) -> int:
    """How many numbers a row of samples has."""
    return median_low([count for row in rows if (count := _n_numbers(row)) > 1] or [0])


def _filled(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _holds_samples(row: list[str], typical: int) -> bool:
    """Channels may have numbers for names, which then count up."""
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    counts_up = len(numbers) > 2 and any(numbers == list(map(str, range(k, len(numbers) + k))) for k in (0, 1))
    return 2 * _n_numbers(row) > typical and not counts_up


def _heading(rows: list[list[str]], width: int) -> list[str]:
    """Titles are narrower than the row of names. Rows of units or of groups repeat themselves."""
    wide = [row for row in rows if 2 * sum(map(bool, row)) >= width and sum(":" in cell for cell in row) < 3]
    names = max(reversed(wide), key=lambda row: len(set(row)), default=[])
    return [re.sub(r"^[%#]\s*|^Unnamed: \d+$", "", name) for name in names]


def _decimal_sign(rows: list[list[str]]) -> str:
    """Where a number has both signs, the last one is it. A comma as in 1,010 may also group thousands."""
    numbers = [cell for row in rows for cell in row if _NUMBER.fullmatch(cell)]
    signs = [max(".,", key=each.rfind) for each in numbers if re.search("[.,]", each) and not _GROUPED.fullmatch(each)]
    if not signs and (grouped := list(filter(_GROUPED.fullmatch, numbers))):
        # With three fixed decimals, no number of such a column would be without them.
        columns = (column for column in zip_longest(*rows, fillvalue="") if any(map(_GROUPED.fullmatch, column)))
        has_bare = any(cell.lstrip("-").isdecimal() for column in columns for cell in column)
        return "." if has_bare or any(each.count(",") > 1 for each in grouped) else ","
    return max(".,", key=signs.count)


def _plain(text: str, decimal: str) -> str:
    grouping = "." if decimal == "," else ","
    if decimal == "." and _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    elif re.fullmatch(rf"[+-]?\d{{1,3}}([{grouping} \xa0\u202f']\d{{3}})+[{decimal}]\d+", text):
        text = re.sub(rf"[^\d{decimal}-]", "", text)
    return text.replace(decimal, ".").replace("\u2212", "-")


def _to_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    return pd.to_numeric(cells.map(lambda cell: _plain(cell, decimal) if isinstance(cell, str) else cell), "coerce")


def _without_footer(cells: pd.DataFrame, decimal: str) -> pd.DataFrame:
    """Drops empty rows at the end, and a last row of totals or one that is cut off."""
    cells = cells.loc[: cells.last_valid_index()]
    tail = cells.tail(HEAD_LINES).dropna(how="all")
    has_number = tail.apply(_to_numbers, decimal=decimal).notna()
    has_number[0] |= tail[0].astype(str).str.contains(r"\d:\d", na=False)
    if len(tail) > 1 and (has_number[:-1].all() & ~has_number.iloc[-1]).any():
        # A row that holds only a time and a marker is neither.
        filled = tail.iloc[-1].dropna()
        is_event = len(filled) == 2 and filled.index[-1] == tail.columns[-1]
        return cells if is_event else cells.loc[: tail.index[-2]]
    return cells
