"""The state directory: one store a profile, and a note of each amplifier's latest sittings."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from bcid.adapters.database import StoreError, explained, open_database
from bcid.adapters.store import Store
from bcid.config.schema import Config
from bcid.protocol.names import check_profile_name

SUFFIX = ".sqlite"
REMEMBERED_SITTINGS = 20
NOTE_VERSION = 1


def state_directory(configured: Path | None) -> Path:
    from_systemd = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    return configured or (Path(from_systemd) if from_systemd else user_state_path("bcid"))


def dated_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class Directory:
    def __init__(self, configured: Path | None) -> None:
        self.root = state_directory(configured)

    def path(self, profile: str) -> Path:
        return self.root / "profiles" / f"{check_profile_name(profile)}{SUFFIX}"

    def existing(self, profile: str) -> Path:
        if not (path := self.path(profile)).exists():
            raise StoreError(f"{self.root} has no profile {profile!r}; it has {', '.join(self.profiles()) or 'none'}")
        return path

    def profiles(self) -> list[str]:
        return sorted(path.name.removesuffix(SUFFIX) for path in (self.root / "profiles").glob(f"[!.]*{SUFFIX}"))

    @contextmanager
    def locked(self, profile: str, patience: float = 0.0) -> Iterator[Path]:
        path = self.path(profile)
        lock = FileLock(self._folder("locks") / profile, mode=0o600)
        self._folder("profiles")
        try:
            lock.acquire(timeout=patience)
        except Timeout:
            raise StoreError(f"profile {profile!r} is in use by another bcid, which holds {path}") from None
        except OSError as error:
            raise StoreError(f"the store {path} cannot be used: {error}") from error
        try:
            yield path
        finally:
            lock.release()

    @contextmanager
    def open(self, profile: str, patience: float = 0.0) -> Iterator[Store]:
        """Creates the profile if it is new."""
        with self.locked(profile, patience) as path, closing(open_database(path)) as connection:
            yield Store(connection, str(path))

    def delete(self, profile: str) -> None:
        with self.locked(profile) as path, explained(path):
            for ending in ("", "-wal", "-shm"):
                path.with_name(path.name + ending).unlink(missing_ok=True)

    def recent_sittings(self, config: Config) -> list[tuple[str, str]]:
        """(profile, sitting) of this amplifier's daemon, latest first, unless it now serves another profile or task."""
        try:
            note = json.loads(self._note_path(config).read_bytes())
        except (FileNotFoundError, ValueError):
            return []
        return [(profile, name) for profile, name in note["sittings"]] if note["for"] == _purpose(config) else []

    def note_sittings(self, config: Config, sittings: list[tuple[str, str]]) -> None:
        path = self._note_path(config)
        note = {"version": NOTE_VERSION, "for": _purpose(config), "sittings": sittings[:REMEMBERED_SITTINGS]}
        partial = path.with_suffix(".partial")
        with explained(path):
            partial.touch(mode=0o600)
            with partial.open("w") as file:
                json.dump(note, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)

    def _note_path(self, config: Config) -> Path:
        amplifier = json.dumps([config.stream.name, config.stream.host])
        return self._folder("sittings") / f"{hashlib.sha256(amplifier.encode()).hexdigest()[:16]}.json"

    def _folder(self, name: str) -> Path:
        with explained(self.root):
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.root / name).mkdir(mode=0o700, exist_ok=True)
        return self.root / name


def _purpose(config: Config) -> list[object]:
    return [config.profile, config.paradigm, sorted(config.classes)]
