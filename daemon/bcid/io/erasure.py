"""Removing a person: their profile, their name in other files, and their recordings."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bcid.errors import InputError
from bcid.io.recorder.journal import JOURNAL, STATE, read_header
from bcid.storage.database import StoreError
from bcid.storage.directory import Directory, bare_name, is_spelled_so
from bcid.storage.inspection import peek
from bcid.storage.session_note import forget_in_notes


def recordings_of(directory: Directory, name: str, other_roots: Iterable[Path]) -> list[Path]:
    """In every folder that a daemon of this state directory has recorded into, and in `other_roots`."""
    roots = {*directory.recording_folders(), *other_roots}
    for profile in directory.profiles():
        # Version 1 noted the folder only among a profile's settings.
        if root := _settings(directory, profile).get("output", {}).get("record"):
            roots.add(Path(root))
    found = set()
    for own in (root / bare_name(name) for root in roots):
        sessions = {file.parent for kind in (JOURNAL, STATE) for file in own.glob(f"*/{kind}")}
        found |= {folder.resolve() for folder in sessions if _is_of(name, folder, own)}
    return sorted(found)


def delete(directory: Directory, name: str) -> list[str]:
    """All but the recordings. Gives a line for each thing removed."""
    for root in {_settings(directory, name).get("output", {}).get("record")} - {None}:
        directory.add_recording_folder(Path(root))
    done = [str(file) for file in directory.delete(name)]
    done += [f"the name from {path}" for path in forget_in_notes(directory, name)]
    for other in directory.profiles():
        if _settings(directory, other).get("profile") == name:
            # Version 1 kept the configured name in everybody's store. Opening one migrates it.
            with suppress(StoreError), directory.open(other) as store:
                store.connection.execute("VACUUM")
                done.append(f"the name from {store.location}")
    return done


def erase(directory: Directory, name: str, recordings: list[Path]) -> list[str]:
    done = delete(directory, name)
    for folder in recordings:
        shutil.rmtree(folder)
        done.append(str(folder))
        if not any(folder.parent.iterdir()):
            folder.parent.rmdir()
            done.append(str(folder.parent))
    return done


def _is_of(name: str, folder: Path, own: Path) -> bool:
    """Where the disk ignores case, `P07` and `p07` share a folder, and only the journal tells them apart."""
    with suppress(InputError, OSError, ValueError):
        recorded = read_header(folder).profile
        if own.with_name(bare_name(recorded)).samefile(own):
            return recorded == name
    return is_spelled_so(own)


def _settings(directory: Directory, name: str) -> dict:
    with suppress(StoreError, ValueError), peek(directory.path(name)) as store:
        return store.fact("settings", {})
    return {}
