"""Making and replacing files in ways that hold on every system."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from bcid.storage.paths import give_to_folders_owner

PATIENCE = 1.0
"""Seconds for another program to let go of a file. Windows replaces none that is open, as in a virus scanner."""


def create_private(path: Path) -> None:
    """A new, empty file that other users cannot read, whatever its folder allows."""
    path.touch(mode=0o600, exist_ok=False)
    if sys.platform == "win32":
        # Windows ignores a file's mode. A file takes the rights of the folder that it is made in, and keeps them.
        with tempfile.TemporaryDirectory(dir=path.parent) as private:
            (made := Path(private, "new")).touch()
            replace(made, path)
    give_to_folders_owner(path)


def write_whole(path: Path, content: bytes, mode: int = 0o600) -> None:
    # So a session can be resumed on a full disk.
    if path.exists() and path.read_bytes() == content:
        return
    partial = path.with_suffix(".partial")
    partial.touch(mode)
    give_to_folders_owner(partial)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        replace(partial, path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    _sync_folder(path.parent)


def replace(source: Path, target: Path) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(PATIENCE / 50)


def _sync_folder(folder: Path) -> None:
    # Windows and some network disks cannot.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
