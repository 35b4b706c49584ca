"""A look at every stream in sight."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bcid.io.lsl.connection import MAX_CLOCK_ERROR, Connection, clock_error, describe, stamp_error
from bcid.io.lsl.library import WAVE_SECONDS, configure_lsl, load_pylsl
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.drift import StampCorrection
from bcid.preprocessing.settings import StreamSettings

MAX_MARKER_KINDS = 100


@dataclass
class StreamReport:
    description: StreamDescription
    type: str
    n_samples: int = 0
    measured_rate: float | None = None
    markers: Counter[str] = field(default_factory=Counter)
    """How often each marker came."""
    problem: str = ""

    @property
    def carries_markers(self) -> bool:
        return not self.description.rate or bool(self.markers) or "marker" in self.type.lower()


def list_streams(wait: float = 2.0) -> list[StreamReport]:
    """Finds the streams, then listens to all of them at once for `wait` seconds."""
    configure_lsl(StreamSettings())
    found = load_pylsl().resolve_streams(max(3 * WAVE_SECONDS, min(wait, 2.0)))
    with ThreadPoolExecutor(max_workers=32) as pool:
        reports = list(pool.map(lambda info: _listen(info, wait), found))
    return sorted(reports, key=lambda report: (report.description.name, report.description.host))


def _listen(info: Any, seconds: float) -> StreamReport:
    pylsl = load_pylsl()
    report = StreamReport(describe(info), info.type())
    is_signal = info.nominal_srate() > 0 and info.channel_format() != pylsl.cf_string
    counts, times = [], []
    try:
        connection = Connection(info)
        report.description = connection.description
        correction = StampCorrection(info.nominal_srate(), connection.opened) if is_signal else None
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if is_signal:
                stamps = connection.inlet.pull_chunk(left, min_samples=1)[1] + connection.offset
            else:
                markers = connection.pull_markers(left)
                stamps = [onset for onset, _ in markers]
                for _, text in markers:
                    if text in report.markers or len(report.markers) < MAX_MARKER_KINDS:
                        report.markers[text] += 1
            if len(stamps):
                report.n_samples += len(stamps)
                if abs(error := stamps[-1] - pylsl.local_clock()) < MAX_CLOCK_ERROR:
                    counts.append(report.n_samples)
                    times.append(stamps[-1])
                    if correction:
                        correction.take(np.asarray(stamps), pylsl.local_clock())
                else:
                    report.problem = clock_error(info.name(), error)
        if correction and not report.problem and (problem := correction.problem()):
            report.problem = stamp_error(info.name(), problem)
    except (RuntimeError, ValueError) as error:
        report.problem = f"It cannot be read: {error}"
    if is_signal and len(times) > 2 and times[-1] > times[0]:
        report.measured_rate = float(1 / np.polyfit(counts, np.subtract(times, times[0]), 1)[0])
    if is_signal and not report.n_samples and not report.problem:
        report.problem = "It sent no samples."
    return report
