"""What a person has typed."""

import sqlite3
import time
from typing import NamedTuple

from bcid.protocol.commands import SaveText
from bcid.storage.schema import version_of

RECENT_CHARACTERS = 200_000


class Text(NamedTuple):
    started: float
    """Unix time."""
    text: str


class Texts:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def save(self, command: SaveText) -> None:
        query = """INSERT INTO texts VALUES (?, ?, ?, ?, ?) ON CONFLICT (id, part) DO UPDATE
                   SET revision = excluded.revision, text = excluded.text WHERE excluded.revision > revision"""
        self._connection.execute(query, (command.text_id, command.part, command.revision, command.text, time.time()))

    def all(self) -> list[Text]:
        """Oldest first."""
        if version_of(self._connection) < 3:  # A store that is only read is not migrated.
            return []
        query = """SELECT id, min(started) OVER same, text FROM texts WINDOW same AS (PARTITION BY id)
                   ORDER BY min(rowid) OVER same, part"""
        parts: dict[tuple[str, float], list[str]] = {}
        for text_id, started, text in self._connection.execute(query):
            parts.setdefault((text_id, started), []).append(text)
        return [Text(started, "".join(each)) for (_, started), each in parts.items() if any(each)]

    def recent(self) -> list[str]:
        kept, room = [], RECENT_CHARACTERS
        for _, text in reversed(self.all()):
            if room > 0:
                kept.append(text[-room:])
                room -= len(text)
        return kept[::-1]
