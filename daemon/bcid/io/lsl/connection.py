"""One open inlet, with its description and the offset of its sender's clock."""

import time
from collections import deque
from contextlib import suppress
from statistics import median
from typing import Any

from bcid.io.lsl.library import load_pylsl
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.markers import sample_marker

OPEN_TIMEOUT = 2.0
BUFFER_SECONDS = 30
MAX_CLOCK_ERROR = 60.0
"""Stamps further than this from the local clock are on another clock. It exceeds any backlog in the buffer."""
OFFSET_EVERY = 2.0
SAME_CLOCK = 2e-4
"""A smaller offset is the error of its own measurement."""


def describe(info: Any) -> StreamDescription:
    """Channels are described only by an inlet's full information."""
    nodes = [info.desc().child("channels").child("channel")]
    while not nodes[-1].empty():
        nodes.append(nodes[-1].next_sibling("channel"))
    shape = info.name(), info.type(), info.nominal_srate(), info.channel_count()
    return StreamDescription.of_lsl(
        *shape, nodes[:-1], lambda node, key: node.child_value(key).strip(), info.hostname()
    )


def clock_error(name: str, error: float) -> str:
    """What to say of a stream whose corrected stamps lie `error` seconds after the local clock."""
    unix = any(abs(error / per_second / time.time() - 1) < 0.1 for per_second in (1, 1000))
    problem = "is stamped in Unix time" if unix else f"is stamped {error:+.0f} s from the LSL clock"
    return (
        f"Clock error: {name!r} {problem}, so it cannot be lined up with other streams."
        " Make its program stamp with LSL's local_clock() (muse-lsl: --lsltime)."
    )


def stamp_error(name: str, problem: str) -> str:
    return f"Clock error: {name!r} {problem}. Make its program stamp each chunk with LSL's local_clock()."


class Connection:
    """Opening blocks. It and every read raise `RuntimeError` when the outlet has gone."""

    def __init__(self, found: Any) -> None:
        self._pylsl = pylsl = load_pylsl()
        self.uid: str = found.uid()
        # liblsl's own recovery would accept an outlet with another rate or other channels, unseen.
        self.inlet = pylsl.StreamInlet(found, max_buflen=BUFFER_SECONDS, recover=False, as_numpy=True)
        self.description = describe(self.inlet.info(OPEN_TIMEOUT))
        self.opened: float = pylsl.local_clock()
        self.inlet.open_stream(OPEN_TIMEOUT)
        self.abandoned = False
        self._offsets: deque[float] = deque(maxlen=5)
        self._measure_offset(OPEN_TIMEOUT)

    def refresh_offset(self, now: float) -> None:
        if now > self._next_offset:
            with suppress(self._pylsl.util.TimeoutError):
                self._measure_offset(0.0)

    def pull_markers(self, timeout: float) -> list[tuple[float, str]]:
        samples, stamps = self.inlet.pull_chunk(timeout, 64, None, 1)
        labels = self.description.labels
        pairs = zip(stamps.tolist(), samples, strict=True)
        return [(stamp + self.offset, sample_marker(sample, labels)) for stamp, sample in pairs]

    def _measure_offset(self, timeout: float) -> None:
        """The median keeps one slow round trip from looking like a jump in the stream."""
        self._offsets.append(self.inlet.time_correction(timeout))
        offset = median(self._offsets)
        self.offset: float = offset if abs(offset) > SAME_CLOCK else 0.0
        self._next_offset: float = self._pylsl.local_clock() + OFFSET_EVERY
