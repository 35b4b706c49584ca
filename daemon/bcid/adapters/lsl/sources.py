"""The EEG and marker streams, on the local clock. Both find their stream, and find it again, by themselves."""

from typing import Any, NamedTuple

import numpy as np

from bcid.adapters.lsl.connection import MAX_CLOCK_ERROR
from bcid.adapters.lsl.discovery import Source
from bcid.arrays import Floats
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.settings import StreamSettings

STALL_SECONDS = 2.0
MARKER_SILENCE_SECONDS = 10.0
"""After this long without a marker, discovery checks that the stream is still there."""
MAX_CHUNK = 1024


class Connected(NamedTuple):
    description: StreamDescription


class Chunk(NamedTuple):
    data: np.ndarray
    """(samples, channels) in the stream's own type. The next pull overwrites it."""
    stamps: Floats


class Lost:
    """The stream has gone. `Connected` comes before any further chunk."""


class EegSource(Source):
    def __init__(self, stream: StreamSettings) -> None:
        def matches(info: Any) -> bool:
            fits = info.name() == stream.name if stream.name else info.type().lower() == "eeg"
            on_host = not stream.host or info.hostname().lower() == stream.host.lower()
            return fits and on_host and info.channel_count() > 0 and info.channel_format() != self._pylsl.cf_string

        sought = f"the EEG stream {stream.name!r}" if stream.name else "a stream of type EEG"
        self._buffer: np.ndarray = np.empty(0)
        super().__init__(sought + (f" on {stream.host}" if stream.host else ""), "stream", matches, stream)

    def pull(self, timeout: float) -> Connected | Chunk | Lost | None:
        """Returns as soon as there is a sample, or None after `timeout` seconds."""
        connection = self._connection
        if connection is None:
            return self._start(timeout)
        try:
            connection.refresh_offset(self._heard)
            data, stamps = connection.inlet.pull_chunk(timeout, MAX_CHUNK, self._buffer, 1)
        except RuntimeError:
            connection.abandoned = True
        if connection.abandoned:
            self._drop(connection)
            return Lost()
        now = self._pylsl.local_clock()
        if not len(stamps):
            if now - self._heard > STALL_SECONDS and self.fault != "stalled":
                name = connection.description.name
                self._report("stalled", f"{name!r} has stopped sending. Check the amplifier and its link.", "stalled")
                self._searching.set()
            return None
        self._heard = now
        if connection.offset:
            stamps += connection.offset
        if not abs(error := stamps.item(-1) - now) < MAX_CLOCK_ERROR:
            self._searching.clear()
            self._report_clock(connection, error)
            return None
        if self.fault:
            self._report_live(connection)
        return Chunk(data, stamps)

    def _start(self, timeout: float) -> Connected | None:
        connection = self._take_up(timeout)
        if connection is None:
            return None
        self._buffer = np.empty((MAX_CHUNK, len(connection.description.labels)), connection.inlet.np_dtype)
        return Connected(connection.description)


class MarkerSource(Source):
    """Silence is normal for markers, so it is `stalled` only while they come on a wrong clock."""

    def __init__(self, name: str | None, stream: StreamSettings) -> None:
        def matches(info: Any) -> bool:
            if name:
                return bool(info.name() == name)
            return "marker" in info.type().lower()

        super().__init__(
            f"the marker stream {name!r}" if name else "a stream of type Markers", "markers", matches, stream
        )

    def pull(self, timeout: float) -> list[tuple[float, str]]:
        """(onset, `marker_key`) pairs as soon as there is one, or none after `timeout` seconds."""
        connection = self._connection
        if connection is None:
            self._take_up(timeout)
            return []
        try:
            connection.refresh_offset(self._pylsl.local_clock())
            markers = connection.pull_markers(timeout)
        except RuntimeError:
            connection.abandoned = True
        if connection.abandoned:
            self._drop(connection)
            return []
        now = self._pylsl.local_clock()
        if markers:
            self._heard = now
        elif now - self._heard > MARKER_SILENCE_SECONDS:
            self._heard = now
            self._searching.set()
        timely = [marker for marker in markers if abs(marker[0] - now) < MAX_CLOCK_ERROR]
        if len(timely) < len(markers):
            self._report_clock(connection, max((onset - now for onset, _ in markers), key=abs))
        elif timely and self.fault:
            self._report_live(connection)
        return timely
