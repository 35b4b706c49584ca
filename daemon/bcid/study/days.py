"""One person's recordings as days, in the order of time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import mne

from bcid.errors import InputError
from bcid.io.recorder.journal import read_header
from bcid.io.recordings.session import is_session
from bcid.offline.natural_order import natural_key
from bcid.study.people import Run

NIGHT = timedelta(hours=8).total_seconds()
"""Recordings that begin further apart are of different days. Unlike midnight, this needs no time zone."""


def days_of(runs: Sequence[Run], must_know: bool) -> dict[str, list[Run]]:
    """Named days go by their dates, or else by their numbers. A day's runs keep the order of their names.

    Recordings without the name of a day stay as they are, as one day, unless the study `must_know` the days.
    """
    is_named = all(run.day for run in runs)
    if not (is_named or must_know):
        return {"": list(runs)}
    dated = [run if run.time is not None else replace(run, time=_start(run.path)) for run in runs]
    if not is_named:
        if any(run.time is None for run in dated):
            raise InputError("its recordings do not tell their days. Put them in folders named day1, day2 and so on")
        return _by_date(dated)
    days = {day: [run for run in dated if run.day == day] for day in sorted({run.day for run in runs}, key=natural_key)}
    times = {day: [run.time for run in own if run.time is not None] for day, own in days.items()}
    starts = {day: min(own) for day, own in times.items() if own}
    # Files that were anonymised or converted carry one date, or the minute of their conversion.
    if len(set(starts.values())) == len(days) and max(starts.values()) - min(starts.values()) > NIGHT:
        return {day: days[day] for day in sorted(days, key=starts.__getitem__)}
    if must_know and len({re.sub(r"\d+", "", day) for day in days}) > 1:
        raise InputError(f"neither dates nor numbers tell the order of its days {', '.join(days)}. Number them")
    return days


def _by_date(runs: Sequence[Run]) -> dict[str, list[Run]]:
    times = sorted(run.time or 0.0 for run in runs)
    mornings = [times[0], *(later for earlier, later in pairwise(times) if later - earlier > NIGHT)]
    spans = enumerate(pairwise([*mornings, float("inf")]), start=1)
    return {f"day{n}": [run for run in runs if first <= (run.time or 0.0) < stop] for n, (first, stop) in spans}


def _start(path: Path) -> float | None:
    try:
        if is_session(path):
            return read_header(path if path.is_dir() else path.parent).unix_time
        date: datetime | None = mne.io.read_raw(path, verbose="error").info["meas_date"]
    except Exception:  # A damaged file, or a format that MNE does not read, has no date for us.
        return None
    # EDF cannot leave the date out, and has its earliest in its place.
    return None if date is None or date == datetime(1985, 1, 1, tzinfo=UTC) else date.timestamp()
