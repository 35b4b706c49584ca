"""The unfiltered signal in a store: each sample once, for labelled trials and the latest others."""

import sqlite3
from collections.abc import Iterable

import numpy as np

from bcid.engine.jobs import SignalPiece


class SignalShelf:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def add(self, pieces: Iterable[SignalPiece]) -> None:
        for piece in pieces:
            samples = piece.samples.astype("<f4", copy=False).tobytes()
            place = (piece.segment, piece.first, piece.first + len(piece.samples))
            self._run("INSERT INTO signal VALUES (?, ?, ?, ?)", (*place, samples))

    def excerpt(self, trial: sqlite3.Row, n_electrodes: int) -> np.ndarray | None:
        """(samples, electrodes) from the trial's lead-in to its end, or `None` if any is missing."""
        if not trial["has_signal"]:
            return None
        begin, end = trial["lead_in"], trial["stop"]
        excerpt, present = np.empty((end - begin, n_electrodes), np.float32), np.zeros(end - begin, bool)
        query = "SELECT first, stop, samples FROM signal WHERE segment = ? AND stop > ? AND first < ?"
        for first, stop, blob in self._run(query, (trial["segment"], begin, end)):
            low, high = max(first, begin), min(stop, end)
            samples = np.frombuffer(blob, "<f4").reshape(stop - first, n_electrodes)
            excerpt[low - begin : high - begin] = samples[low - first : high - first]
            present[low - begin : high - begin] = True
        return excerpt if present.all() else None

    def release(self, after_key: int, through_key: int) -> None:
        """Drops the signal of the unlabelled trials in this range, except what other trials share."""
        released = self._run(
            """UPDATE trials SET has_signal = 0 WHERE key > ? AND key <= ? AND has_signal
               AND NOT EXISTS (SELECT 1 FROM labels WHERE trial = key) RETURNING segment, lead_in, stop""",
            (after_key, through_key),
        ).fetchall()
        for segment in {trial["segment"] for trial in released}:
            ours = [trial for trial in released if trial["segment"] == segment]
            self._run(
                """DELETE FROM signal WHERE segment = ? AND stop > ? AND first < ? AND NOT EXISTS (
                       SELECT 1 FROM trials WHERE has_signal AND trials.segment = signal.segment
                       AND trials.stop > signal.first AND trials.lead_in < signal.stop)""",
                (segment, min(trial["lead_in"] for trial in ours), max(trial["stop"] for trial in ours)),
            )

    def clear(self) -> None:
        self._run("UPDATE trials SET has_signal = 0")
        self._run("DELETE FROM signal")
