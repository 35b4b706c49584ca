"""What the arrival of a live stream's chunks shows about their stamps.

A chunk's lead is its last stamp less the time of its arrival. Delay on the way only ever lowers it, so the highest lead
of a few seconds is the error of the stamps, less the link's shortest delay.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

SLOT_SECONDS = 0.5
REMEMBERED_SLOTS, LEVEL_SLOTS, FIT_SLOTS, PACE_SLOTS = 8192, 8, 24, 4
SAME_BURST = 0.002
LONGEST_PAUSE = 1.1
"""Between the chunks of an amplifier."""
PACE_SLACK = 0.25
LEAST_CREEP, FASTEST_CREEP = 0.05, 0.05
"""In seconds, and in seconds a second."""


class Arrival(NamedTuple):
    time: float
    position: float
    """The seconds of signal that have come, at the declared rate."""
    lead: float
    first_lead: float
    """That of the first sample of its burst."""

    @property
    def surplus(self) -> float:
        """It rises while samples come faster than the declared rate, whatever their stamps."""
        return self.position - self.time


class Creep(NamedTuple):
    change: float
    n_slots: int


def keep_pace(arrivals: Sequence[Arrival]) -> bool:
    """Whether they came in real time. Loss lowers only the surplus, and a jump of the stamps moves only the lead."""
    middle = (arrivals[0].time + arrivals[-1].time) / 2
    early, late = [a for a in arrivals if a.time <= middle], [a for a in arrivals if a.time > middle]
    if arrivals[-1].time - arrivals[0].time < 1.5 * SLOT_SECONDS:
        return False
    surplus = max(a.surplus for a in late) - max(a.surplus for a in early)
    lead = max(a.lead for a in late) - max(a.lead for a in early)
    return min(abs(surplus), abs(lead)) < PACE_SLACK


class Arrivals:
    """Keeps, for each half second, the arrival with the highest lead."""

    def __init__(self, rate: float) -> None:
        self.period = 1 / rate
        self.count = self.n_slots = 0
        self.latest = self._best = Arrival(-math.inf, 0.0, -math.inf, -math.inf)
        self._slot_end = -math.inf
        self._slots: deque[Arrival] = deque(maxlen=REMEMBERED_SLOTS)

    def add(self, first_stamp: float, last_stamp: float, n_samples: int, now: float) -> Arrival:
        self.count += n_samples
        first_lead = self.latest.first_lead if now - self.latest.time < SAME_BURST else first_stamp - now
        self.latest = arrival = Arrival(now, self.count * self.period, last_stamp - now, first_lead)
        if now >= self._slot_end:
            if self._best.position:
                self._slots.append(self._best)
                self.n_slots += 1
            self._best, self._slot_end = arrival, now + SLOT_SECONDS
        elif arrival.lead > self._best.lead:
            self._best = arrival
        return arrival

    def recent(self, n_slots: int = LEVEL_SLOTS) -> list[Arrival]:
        return list(islice(reversed(self._slots), n_slots))[::-1]

    def keep_only(self, n_slots: int) -> None:
        self._slots = deque(self.recent(n_slots), maxlen=REMEMBERED_SLOTS)

    def restart(self) -> None:
        """Earlier leads say nothing about the stamps after a jump."""
        self._slots.clear()
        self._best = self.latest

    @property
    def lead(self) -> float:
        """The highest of the last second."""
        return max(arrival.lead for arrival in (*self.recent(1), self._best))

    def in_real_time(self, now: float) -> bool:
        slots = self.recent(PACE_SLOTS)
        return len(slots) == PACE_SLOTS and now - self.latest.time < LONGEST_PAUSE and keep_pace([*slots, self._best])

    def slope(self) -> float | None:
        """The lead's change for each second of signal: the median over pairs of slots, or 0 if they disagree."""
        slots = self.recent(FIT_SLOTS)
        if len(slots) < PACE_SLOTS:
            return None
        pairs = zip(slots, slots[len(slots) // 4 :], strict=False)
        slopes = sorted((b.lead - a.lead) / (b.position - a.position) for a, b in pairs)
        quarter = len(slopes) // 4
        return median(slopes) if slopes[quarter] * slopes[-1 - quarter] > 0 else 0.0

    def creep(self) -> Creep | None:
        """The lead's change, if it was about the same in four periods in a row. A link's delay changes in steps."""
        slots, step = self._slots, 1
        while 4 * step + (width := min(step // 2 + 1, LEVEL_SLOTS)) <= len(slots):
            leads = [max(slots[-1 - k * step - i].lead for i in range(width)) for k in range(5)]
            change = leads[0] - leads[-1]
            is_slow = LEAST_CREEP < abs(change) < FASTEST_CREEP * (slots[-1].time - slots[-1 - 4 * step].time)
            if is_slow and all(0.15 < (later - earlier) / change < 0.35 for later, earlier in pairwise(leads)):
                return Creep(change, 4 * step)
            step += step // 4 + 1
        return None
