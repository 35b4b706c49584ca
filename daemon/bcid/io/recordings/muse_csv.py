"""muse-lsl's CSV: a column of stamps, a column for each channel, and marker columns that are mostly zero."""

import csv
from pathlib import Path

import numpy as np

from bcid.arrays import Floats
from bcid.errors import InputError
from bcid.io.recordings.recording import Markers, Recording, Wanted
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.markers import marker_key
from bcid.preprocessing.triggers import OnsetFinder, line_levels

USUAL_RATES = (128, 200, 220, 250, 256, 300, 500, 512, 1000, 1024)


def read_csv(path: Path, mask: int | None, wanted: Wanted | None) -> Recording:
    header, *lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()] or [""]
    names = [name.strip(' "') for name in header.split(",")]
    signal = [index for index, name in enumerate(names) if not name.lower().startswith("marker")]
    if names[0].lower() not in ("timestamps", "timestamp", "time") or len(signal) < 2:
        raise InputError("a CSV recording needs muse-lsl's layout: `timestamps`, then a column for each channel")
    if lines and (lines[-1].count(",") < len(names) - 1 or lines[-1].endswith((",", "-"))):
        lines.pop()  # Cut off in mid-line.
    if len(lines) < 2:
        raise InputError("holds no signal")
    table = np.loadtxt(lines, delimiter=",", quotechar='"', comments=None, usecols=signal)
    stamps = table[:, 0] - table[0, 0]
    marker_columns = [index for index in range(len(names)) if index not in signal]
    rows = []
    for number, cells in enumerate(csv.reader(lines), start=1):
        if len(cells) != len(names):
            raise InputError(f"row {number} has {len(cells)} values for {len(names)} columns")
        rows.append([marker_key(cells[index]) or "0" for index in marker_columns])
    markers = [marker for column in zip(*rows, strict=True) for marker in _markers(column, stamps, mask, wanted)]
    data, labels = table[:, 1:], tuple(names[index] for index in signal[1:])
    if mask and marker_columns:
        # A mask needs a trigger channel. This one's events have been read.
        data, labels = np.pad(data, ((0, 0), (0, 1))), (*labels, names[marker_columns[0]])
    blank = ("",) * len(labels)
    description = StreamDescription(path.stem, _rate_of(stamps), labels, blank, blank)
    return Recording(description, data, stamps, markers)


def _markers(cells: tuple[str, ...], stamps: Floats, mask: int | None, wanted: Wanted | None) -> Markers:
    """A column of codes is a trigger line, which may hold each for many rows. Any other has a marker in each cell."""
    if all((cell.removeprefix("-") if mask else cell).isdecimal() for cell in cells):
        finder = OnsetFinder(0.0, _rate_of(stamps), wanted)
        found = finder.find(line_levels(np.array(cells, np.float64), mask), 0) + finder.flush()
    else:
        found = [(row, cell) for row, cell in enumerate(cells) if cell != "0"]
    return [(stamps.item(row), text) for row, text in found]


def _rate_of(stamps: Floats) -> float:
    """The rate that the headset would declare, so that all its files agree. Gaps spoil few of the spans measured."""
    lag = max(1, min(len(stamps) // 8, 2048))
    span = np.median(stamps[lag:] - stamps[:-lag])
    if not span > 0:
        raise InputError("its time stamps do not advance")
    measured = lag / span
    return float(next((rate for rate in USUAL_RATES if abs(measured / rate - 1) < 0.01), round(measured)))
