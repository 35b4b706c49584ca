"""The unfiltered signal in a store: each sample once, for labelled trials and the latest others."""

import sqlite3
from collections.abc import Iterable

import numpy as np

from bcid.engine.jobs import SignalPiece


class RawSignal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def add(self, pieces: Iterable[SignalPiece]) -> None:
        for piece in pieces:
            samples = piece.samples.astype("<f4", copy=False).tobytes()
            place = (piece.segment, piece.first, piece.first + len(piece.samples))
            self._run("INSERT INTO signal VALUES (?, ?, ?, ?)", (*place, samples))

    def excerpt(self, segment: str, earliest: int, first: int, stop: int, n_electrodes: int) -> np.ndarray | None:
        """(samples, electrodes) up to `stop`, as far back as they run unbroken, to `earliest` at most.

        `None` if any from `first` on is missing.
        """
        excerpt, present = np.empty((stop - earliest, n_electrodes), np.float32), np.zeros(stop - earliest, bool)
        query = "SELECT first, stop, samples FROM signal WHERE segment = ? AND stop > ? AND first < ?"
        for begin, end, blob in self._run(query, (segment, earliest, stop)):
            low, high = max(begin, earliest), min(end, stop)
            samples = np.frombuffer(blob, "<f4").reshape(end - begin, n_electrodes)
            excerpt[low - earliest : high - earliest] = samples[low - begin : high - begin]
            present[low - earliest : high - earliest] = True
        unbroken = np.flatnonzero(~present).max(initial=-1) + 1
        return excerpt[unbroken:] if earliest + unbroken <= first else None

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
