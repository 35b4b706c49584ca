"""The people, sessions and runs of BIDS data sets, through MNE-BIDS."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mne_bids import get_bids_path_from_fname

from bcid.decoding import decoded
from bcid.errors import InputError
from bcid.offline.natural_order import natural_key
from bcid.study.people import Person, Run, files_in

FORMATS = (".vhdr", ".edf", ".bdf", ".set", ".fif")
INHERITED = ("events.tsv", "events.json", "channels.tsv", "eeg.json", "scans.tsv")
"""Sidecars that may lie in a folder above their recording."""


def people_in_bids(sources: Sequence[tuple[Path, str | None]], task: str | None) -> list[Person]:
    """Each source is a root, and one of its `sub-` folders or `None` for all. Derivatives are not looked at."""
    found = []
    for root, only in sources:
        if not (
            folders := [each for each in sorted(root.glob("sub-*")) if each.is_dir() and only in (None, each.name)]
        ):
            raise InputError(f"{root}: this BIDS root has no sub- folders")
        found += [(folder, _recordings(folder)) for folder in folders]
    tasks = sorted({each.task or "" for _, recordings in found for each in recordings.values()})
    if not tasks:
        raise InputError(f"{sources[0][0]}: this BIDS root has no EEG recordings")
    if (task is None and tasks[1:]) or (task is not None and task not in tasks):
        raise InputError(f"{sources[0][0]}: choose one of its tasks with --task: {', '.join(tasks)}")
    return [_person(folder, recordings, task or tasks[0]) for folder, recordings in found]


def _recordings(folder: Path) -> dict[Path, Any]:
    """Each recording's `BIDSPath`. Links whose files have not been fetched count, so that they are reported."""
    found = {}
    for path in (*folder.glob("eeg/sub-*_eeg.*"), *folder.glob("ses-*/eeg/sub-*_eeg.*")):
        if path.suffix.lower() in FORMATS:
            try:
                found[path] = get_bids_path_from_fname(path, check=False, verbose="error")
            except (KeyError, ValueError) as error:
                raise InputError(f"{path}: not a BIDS name: {error}") from None
    return {path: each for path, each in found.items() if int(each.split or 1) == 1}


def _person(folder: Path, recordings: dict[Path, Any], task: str) -> Person:
    times = dict(_acquisition_times(folder))
    paths = sorted((path for path, each in recordings.items() if (each.task or "") == task), key=natural_key)
    sessions = {path: f"ses-{each.session}" for path, each in recordings.items() if each.session}
    runs = tuple(Run(path, sessions.get(path, ""), times.get(path)) for path in paths)
    own = dict.fromkeys(path.parent for path in paths)
    above = dict.fromkeys((folder.parent, folder, *(place.parent for place in own)))
    companions = [file for place in own for file in files_in(place)]
    companions += [file for place in above for file in files_in(place) if file.name.endswith(INHERITED)]
    of_task = (file for file in companions if "task-" not in file.name or f"task-{task}_" in file.name)
    return Person(folder, runs, tuple(of_task))


def _acquisition_times(folder: Path) -> Iterator[tuple[Path, float]]:
    for scans in (*folder.glob("*_scans.tsv"), *folder.glob("ses-*/*_scans.tsv")):
        for row in csv.DictReader(decoded(scans.read_bytes()).splitlines(), delimiter="\t"):
            with suppress(KeyError, TypeError, ValueError):  # The time is optional, and often "n/a".
                time = datetime.fromisoformat(row["acq_time"])
                yield scans.parent / row["filename"], time.replace(tzinfo=time.tzinfo or UTC).timestamp()
