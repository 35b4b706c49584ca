"""What a daemon remembers from one start to the next: its latest sessions, and whether it was stopped or crashed."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from bcid.config.schema import Config
from bcid.engine.lifecycle import State
from bcid.protocol.events import EndReason
from bcid.protocol.names import check_profile_name
from bcid.storage.database import explained
from bcid.storage.directory import Directory, digest
from bcid.storage.files import write_whole
from bcid.storage.paths import give_to_folders_owner
from bcid.storage.uptime import boot, is_this_boot

FOLDER = "sittings"
VERSION = 2
REMEMBERED_SESSIONS = 20


class Entry(NamedTuple):
    profile: str
    session: str
    reason: EndReason | None = None
    ended: float | None = None
    """Its uptime, unless the computer has been started since."""


class SessionNote:
    """One for each amplifier and command address. It starts empty for another task."""

    def __init__(self, directory: Directory, config: Config) -> None:
        amplifier = digest([config.stream.name, config.stream.host])
        self._directory = directory
        self._path = path = directory.root / FOLDER / f"{amplifier}-{digest(config.zmq.commands)}.json"
        self._purpose = [digest(config.profile), digest([config.task().name, sorted(config.classes)])]
        with explained(directory.root):
            self.was_running = self._running.exists()
            if not path.exists():
                # The daemon may have moved to another address.
                others = path.parent.glob(f"{amplifier}-*.json")
                path = max(others, key=lambda other: other.stat().st_mtime, default=path)
            fields = _read(path)
        self.entries: list[Entry] = fields["sessions"] if fields["for"][1:] == self._purpose[1:] else []
        """The latest first."""
        self.state = State(fields["state"]) if fields["for"] == self._purpose else State.CLOSED
        """Of the latest. None goes on under another configured profile."""

    @property
    def last_profile(self) -> str | None:
        return next((entry.profile for entry in self.entries if self._directory.path(entry.profile).exists()), None)

    def save(self, entries: list[Entry], state: State) -> None:
        # A profile that has been deleted since must not come back by name.
        entries = [entry for entry in entries if self._directory.path(entry.profile).exists()][:REMEMBERED_SESSIONS]
        self._directory.folder(FOLDER)
        with explained(self._path):
            self._running.touch(mode=0o600)
            give_to_folders_owner(self._running)
            _write(self._path, {"for": self._purpose, "state": state, "sessions": entries})
        self.entries, self.state = entries, state

    def rule_out_resuming(self) -> None:
        """By removing a file, which a full disk allows."""
        with suppress(OSError):
            self._running.unlink(missing_ok=True)

    @property
    def _running(self) -> Path:
        return self._path.with_suffix(".running")


def forget_in_notes(directory: Directory, profile: str) -> list[Path]:
    """The notes that named it."""
    changed = []
    with explained(directory.root):
        for path in sorted((directory.root / FOLDER).glob("*.json")):
            if json.dumps(profile).encode() in path.read_bytes():
                fields = _read(path)
                if fields["sessions"] and fields["sessions"][0].profile == profile:
                    fields["state"] = State.CLOSED
                _write(path, fields | {"sessions": [each for each in fields["sessions"] if each.profile != profile]})
                changed.append(path)
    return changed


def _read(path: Path) -> dict[str, Any]:
    try:
        note = json.loads(path.read_bytes())
        if note["version"] == 1:
            purpose = [digest(note["for"][0]), digest(note["for"][1:])]
            note = {"for": purpose, "state": State.CLOSED, "sessions": note["sittings"], "boot": ""}
        entries = [Entry(check_profile_name(profile), *rest) for profile, *rest in note["sessions"]]
        if not is_this_boot(note["boot"]):
            entries = [entry._replace(ended=None) for entry in entries]
        return {"for": list(note["for"]), "state": State(note["state"]), "sessions": entries}
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return {"for": [], "state": State.CLOSED, "sessions": []}


def _write(path: Path, fields: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"version": VERSION, "boot": boot(), **fields}).encode())
