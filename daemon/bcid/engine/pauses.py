"""A stretch in which the daemon itself stood still. What it missed then is not the amplifier's fault."""

import math
from dataclasses import dataclass

from bcid.preprocessing.window import Rejection

CATCH_UP_SECONDS = 2.0
"""For this long after a pause the backlog is still being read, so nothing counts as overdue."""
QUEUED_SECONDS = 1.0
"""A command that is read this soon after a pause may have waited all through it."""
MISSING_SIGNAL = ("gap", "too_old", "no_signal", "stalled", "lag")


@dataclass(frozen=True)
class Pause:
    start: float = -math.inf
    stop: float = -math.inf

    @property
    def message(self) -> str:
        return (
            f"bcid itself was paused for {self.stop - self.start:.1f} s."
            " Check this computer's load and memory, and that nothing suspends the process."
        )

    def is_catching_up(self, now: float) -> bool:
        return now < self.stop + CATCH_UP_SECONDS

    def hides_arrival(self, now: float) -> bool:
        return now < self.stop + QUEUED_SECONDS

    def explain(self, rejection: Rejection, start: float, stop: float) -> Rejection:
        """For the window from `start` to `stop`."""
        is_cause = rejection.reason in MISSING_SIGNAL and start < self.stop and stop > self.start
        return Rejection("paused", self.message) if is_cause else rejection
