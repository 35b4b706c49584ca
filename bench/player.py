"""Plays recordings into the real engine at the caller's pace, so that a benchmark can react as an app does."""

from pathlib import Path
from typing import Any

from bcid.adapters.recipes import load_recipe
from bcid.adapters.recordings import Recording, read_recording
from bcid.config.loading import make_config
from bcid.offline.rig import PAUSE_BETWEEN_FILES, Rig
from bcid.preprocessing.settings import StreamSettings
from bcid.protocol.codec import Reply, parse_command
from bcid.protocol.events import Event


def read_people(folder: Path) -> dict[str, list[Recording]]:
    """Each subfolder holds one person's runs."""
    people = {
        person.name: [read_recording(path, StreamSettings()) for path in sorted(person.iterdir())]
        for person in sorted(folder.glob("*/"))
    }
    if not people:
        raise SystemExit(f"{folder}: expected a subfolder of recordings for each person")
    return people


class Player:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.config = make_config(settings, Path())
        self._rig = Rig(load_recipe(self.config, Path()))

    def load(self, recording: Recording) -> None:
        rig = self._rig
        rig.engine.disconnect(rig.now)
        rig.now += PAUSE_BETWEEN_FILES
        self._recording, self._position = recording, 0
        self.origin = rig.now
        """The engine's time at the recording's first sample."""
        rig.engine.connect(recording.description, rig.now)
        self.send("pending")  # Any command lets the slow side catch up with the new stream.

    def play_until(self, seconds: float) -> list[Event]:
        rig, recording = self._rig, self._recording
        events, last = list(rig.advance()), int(recording.stamps.searchsorted(seconds))
        while self._position < last:
            chunk = slice(self._position, min(self._position + round(recording.description.rate), last))
            stamps, self._position = recording.stamps[chunk] + self.origin, chunk.stop
            rig.now = float(stamps[-1])
            rig.engine.samples(recording.data[chunk], stamps, rig.now)
            events += rig.advance()
        return events

    def send(self, kind: str, tolerated: str | None = None, **fields: Any) -> Reply:
        reply = self._rig.command(parse_command({"type": kind, **fields}))
        if not reply["ok"] and reply["error"]["code"] != tolerated:
            raise RuntimeError(reply["error"])
        return reply
