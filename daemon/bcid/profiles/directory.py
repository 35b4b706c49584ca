"""The state directory: one store a profile, and a note of each amplifier's latest sittings."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bcid.adapters.places import give_to_folders_owner, state_directory
from bcid.adapters.store import Store
from bcid.adapters.store.database import StoreError, explained, open_database, remove
from bcid.config.schema import Config
from bcid.protocol.names import check_profile_name

SUFFIX = ".sqlite"
REMEMBERED_SITTINGS = 20
NOTE_VERSION = 1


def dated_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class Directory:
    def __init__(self, configured: Path | None) -> None:
        self.root = state_directory(configured)

    def path(self, profile: str) -> Path:
        return self.root / "profiles" / f"{check_profile_name(profile)}{SUFFIX}"

    def existing(self, profile: str) -> Path:
        if profile not in (names := self.profiles()):
            raise StoreError(f"{self.root} has no profile {profile!r}; it has {', '.join(names) or 'none'}")
        return self.path(profile)

    def profiles(self) -> list[str]:
        # Unlike a glob, this does not pass a forbidden folder off as an empty one.
        with explained(self.root):
            try:
                files = list((self.root / "profiles").iterdir())
            except FileNotFoundError:
                return []
        return sorted(file.stem for file in files if file.suffix == SUFFIX and _is_profile_name(file.stem))

    @contextmanager
    def locked(self, profile: str, patience: float = 0.0) -> Iterator[Path]:
        path = self.path(profile)
        self._folder("profiles")
        with self._lock(profile, patience, f"profile {profile!r} is in use by another bcid, which holds {path}"):
            yield path

    def claimed(self, config: Config, patience: float) -> AbstractContextManager[None]:
        """Turns a second daemon at one address away before it touches the first one's note."""
        address = config.zmq.commands
        busy = f"zmq.commands: {address} is in use by another bcid, which keeps its profiles in {self.root}"
        return self._lock(f".{_digest(address)}", patience, busy)

    @contextmanager
    def open(self, profile: str, patience: float = 0.0) -> Iterator[Store]:
        """Creates the profile if it is new."""
        with self.locked(profile, patience) as path, closing(open_database(path)) as connection:
            yield Store(connection, str(path))

    def delete(self, profile: str) -> None:
        with self.locked(profile) as path, explained(path):
            remove(path)

    def recent_sittings(self, config: Config) -> list[tuple[str, str]]:
        """(profile, sitting) of this amplifier's daemon, latest first, unless it now serves another profile or task."""
        with explained(self.root):
            path = self._note_path(config)
            if not path.exists():
                # The daemon may have moved to another address.
                others = path.parent.glob(f"{path.name.partition('-')[0]}-*.json")
                path = max(others, key=lambda other: other.stat().st_mtime, default=path)
            try:
                note = json.loads(path.read_bytes())
                sittings = [(check_profile_name(profile), name) for profile, name in note["sittings"]]
                return sittings if note["for"] == _purpose(config) else []
            except (FileNotFoundError, ValueError, KeyError, TypeError):
                return []

    def note_sittings(self, config: Config, sittings: list[tuple[str, str]]) -> None:
        path, folder = self._note_path(config), self._folder("sittings")
        note = {"version": NOTE_VERSION, "for": _purpose(config), "sittings": sittings[:REMEMBERED_SITTINGS]}
        text, partial = json.dumps(note).encode(), path.with_suffix(".partial")
        with explained(path):
            # So a sitting can be resumed on a full disk.
            if path.exists() and path.read_bytes() == text:
                return
            partial.touch(mode=0o600)
            give_to_folders_owner(partial)
            partial.write_bytes(text)
            _sync(partial)
            partial.replace(path)
            _sync(folder)

    @contextmanager
    def _lock(self, name: str, patience: float, busy: str) -> Iterator[None]:
        path = self._folder("locks") / name
        lock = FileLock(path, mode=0o600)
        with explained(self.root):
            try:
                lock.acquire(timeout=patience)
            except Timeout:
                raise StoreError(busy) from None
        try:
            give_to_folders_owner(path)
            yield
        finally:
            lock.release()

    def _note_path(self, config: Config) -> Path:
        amplifier = _digest([config.stream.name, config.stream.host])
        return self.root / "sittings" / f"{amplifier}-{_digest(config.zmq.commands)}.json"

    def _folder(self, name: str) -> Path:
        with explained(self.root):
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (folder := self.root / name).is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
                give_to_folders_owner(folder)
        return folder


def _is_profile_name(name: str) -> bool:
    try:
        return bool(check_profile_name(name))
    except ValueError:
        return False


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _purpose(config: Config) -> list[object]:
    return [config.profile, config.paradigm, sorted(config.classes)]
