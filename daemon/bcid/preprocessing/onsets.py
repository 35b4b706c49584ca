"""Which clock the trials' onsets keep to, judged by how far ahead they are when they arrive."""

from collections import deque
from typing import Literal, NamedTuple

TOLERANCE = 0.05
ONE_SAMPLE = 0.012
LEAST_DIFFERENCE = 0.04
"""The stream's clock cannot be told from the local one until they are this far apart."""
N_VOTES = 9
MARKER_AHEAD, MARKER_JUMP = 0.6, 0.4
"""A marker may be stamped with the screen's coming flip. These are the most lead, and the most over the one before."""

Clock = Literal["local", "stream"]


class _Onset(NamedTuple):
    lead: float
    stream_lead: float
    after_newest_sample: float


class OnsetClock:
    """Programs announce trials early or late, so an onset is compared with an earlier one where there is one."""

    def __init__(self) -> None:
        self._first: _Onset | None = None
        self._votes: deque[Clock | None] = deque(maxlen=N_VOTES)

    @property
    def verdict(self) -> Clock | None:
        """That of most recent onsets."""
        return next((vote for vote in self._votes if 2 * self._votes.count(vote) > len(self._votes)), None)

    def forget(self) -> None:
        self._votes.clear()

    def add(self, lead: float, stream_lead: float, after_newest_sample: float) -> None:
        onset, earlier = _Onset(lead, stream_lead, after_newest_sample), self._first
        if earlier is None or abs(stream_lead) < LEAST_DIFFERENCE / 2:
            self._first = onset
        if abs(stream_lead) < LEAST_DIFFERENCE:
            return
        if earlier is None or abs(stream_lead - earlier.stream_lead) < LEAST_DIFFERENCE:
            earlier = _Onset(0.0, 0.0, 0.0)
        change, stream_change = lead - earlier.lead, stream_lead - earlier.stream_lead
        tolerance = min(TOLERANCE, abs(stream_change) / 2)
        is_local = abs(change) < tolerance
        is_at_newest = abs(after_newest_sample - earlier.after_newest_sample) < ONE_SAMPLE
        is_streams = is_at_newest or abs(change - stream_change) < tolerance
        if not (is_local and is_streams):
            self._votes.append("local" if is_local else "stream" if is_streams else None)


class MarkerLead:
    def __init__(self) -> None:
        self._limit = MARKER_AHEAD

    def admits(self, lead: float) -> bool:
        """`lead` is how far a trial's marker is stamped ahead of both the clock and the EEG."""
        if is_timely := lead <= self._limit:
            self._limit = min(MARKER_AHEAD, max(lead, 0.0) + MARKER_JUMP)
        return is_timely
