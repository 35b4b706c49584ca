"""What goes wrong between the scalp and the daemon."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bcid.arrays import Floats


@dataclass(frozen=True)
class Faults:
    """Times are seconds from the first sample. A span is (start, duration)."""

    gaps: tuple[tuple[float, float], ...] = ()
    """Spans whose samples are lost."""
    stalls: tuple[tuple[float, float], ...] = ()
    """Spans whose samples are held back, and all sent at the end."""
    burst: float = 0.0
    """Samples are sent this many seconds at a time."""
    stamp_on_arrival: bool = False
    """Samples are stamped when they are sent, so those of a burst or a stall bunch up."""
    jitter: float = 0.0
    """Each stamp is off by up to this much, either way."""
    jumps: tuple[tuple[float, float], ...] = ()
    """(time, step): from then on the stamps are off by that step."""
    rate_error: float = 0.0
    """The real rate is the declared one times one plus this."""
    counts_samples: bool = False
    """Each stamp is the sample's number over the declared rate, so `rate_error` makes the stamps drift."""
    unix_time: bool = False
    """The EEG and its markers are stamped in Unix time."""
    stuck: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """Channel to (time, value): from then on it gives that value. Zero is a dead electrode; a rail or NaN also do."""
    bridges: Mapping[int, int] = field(default_factory=dict)
    """Channel to the one whose signal it repeats."""
    gain: float = 1.0
    """With 1e-6, volts are sent where microvolts are declared."""

    def apply(self, data: np.ndarray, times: Floats, rng: np.random.Generator) -> tuple[np.ndarray, Floats, Floats]:
        """The samples that get through, their stamps, and when each is sent."""
        data = data * np.float32(self.gain)
        for channel, other in self.bridges.items():
            data[:, channel] = data[:, other]
        for channel, (start, value) in self.stuck.items():
            data[times >= start, channel] = value
        sent = np.ceil(times / self.burst) * self.burst if self.burst else times
        for start, duration in self.stalls:
            sent = np.where((start <= sent) & (sent < start + duration), start + duration, sent)
        stamps = (sent if self.stamp_on_arrival else times) + rng.uniform(-self.jitter, self.jitter, len(times))
        for start, step in self.jumps:
            stamps += step * (times >= start)
        kept = np.ones(len(times), np.bool_)
        for start, duration in self.gaps:
            kept &= (times < start) | (times >= start + duration)
        return data[kept], stamps[kept], sent[kept]
