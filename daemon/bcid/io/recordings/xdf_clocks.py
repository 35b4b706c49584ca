"""What an XDF file shows about its EEG's clock.

LabRecorder writes samples as they come, and every 5 s a reading of the sender's clock. No sample that stands before a
reading can have been taken after it.
"""

import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
from pyxdf.pyxdf import parse_xdf

from bcid.io.lsl.connection import MAX_CLOCK_ERROR, stamp_error

SAMPLES, CLOCK_READING, BOUNDARY = 3, 4, 5
TOLERANCE = 0.05

Stream = dict[str, Any]
ChunkEnds = dict[int, list[float]]
"""Each chunk's last stamp, by stream id, on the sender's own clock."""


def clock_problem(path: Path, ends: ChunkEnds, eeg: list[Stream], markers: list[Stream]) -> str | None:
    """Why the markers cannot be lined up with the EEG, if the file shows it. `eeg` has a stream for each restart."""
    name, stamps = eeg[0]["info"]["name"][0], np.concatenate([part["time_stamps"] for part in eeg])
    onsets = np.concatenate([[], *(stream["time_stamps"] for stream in markers)])
    if len(onsets) and (apart := np.maximum(stamps.min() - onsets, onsets - stamps.max()).min()) > MAX_CLOCK_ERROR:
        return stamp_error(name, f"is stamped {apart:.0f} s away from the nearest marker")
    try:
        chunks = parse_xdf(str(path))
    except (struct.error, RuntimeError, SyntaxError):  # A file that is cut off is read as far as it goes.
        return None
    # Programs that convert recordings write chunks in any order, and no boundaries.
    if not any(chunk["tag"] == BOUNDARY for chunk in chunks):
        return None
    lead = max(_lead(chunks, ends, part) for part in eeg)
    if lead <= TOLERANCE or any(_lead(chunks, ends, stream) > lead / 2 for stream in markers):
        return None
    return stamp_error(name, f"was stamped up to {lead:.2f} s in the future, so markers would get the wrong samples")


def _lead(chunks: list[dict[str, Any]], ends: ChunkEnds, stream: Stream) -> float:
    """The second highest, as one reading may have been written late."""
    number = stream["info"]["stream_id"]
    stamps, readings = iter(ends[number]), iter(stream["clock_times"])
    latest, leads = -math.inf, [-math.inf] * 2
    for tag in (chunk["tag"] for chunk in chunks if chunk.get("stream_id") == number):
        if tag == SAMPLES:
            latest = next(stamps, -math.inf)
        elif tag == CLOCK_READING:
            leads.append(latest - next(readings, math.inf))
    return sorted(leads)[-2]
