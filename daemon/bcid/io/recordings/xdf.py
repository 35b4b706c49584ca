"""XDF files, as LabRecorder writes them."""

import gzip
import logging
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyxdf

from bcid.errors import InputError
from bcid.io.lsl.outlets import EVENTS, PREDICTIONS
from bcid.io.recordings.recording import Markers, Recording, Wanted
from bcid.io.recordings.xdf_clocks import ChunkEnds, Stream, clock_problem
from bcid.preprocessing.description import StreamDescription, is_eeg
from bcid.preprocessing.markers import sample_marker
from bcid.preprocessing.settings import MIN_RATE, StreamSettings

# pyxdf logs a traceback for a cut-off file and then loads it up to the cut, which is what is wanted.
logging.getLogger("pyxdf").addHandler(logging.NullHandler())
logging.getLogger("pyxdf").propagate = False


def read_xdf(path: Path, settings: StreamSettings, marker_stream: str | None, wanted: Wanted | None) -> Recording:
    chunk_ends: ChunkEnds = defaultdict(list)

    def note_chunk(values: Any, stamps: Any, header: Any, stream_id: int) -> tuple[Any, Any, Any]:
        chunk_ends[stream_id].append(stamps.item(-1) if len(stamps) else float("-inf"))
        return values, stamps, header

    with path.open("rb") if path.suffix.lower() == ".xdf" else gzip.open(path) as file:
        # pyxdf's dejittering would spread lost samples over the whole recording.
        streams, _ = pyxdf.load_xdf(file, dejitter_timestamps=False, on_chunk=note_chunk)
    parts = _eeg_streams(streams, settings)
    data, stamps = (
        np.concatenate([part[key] for part in parts]) if parts[1:] else parts[0][key]
        for key in ("time_series", "time_stamps")
    )
    start = stamps[0]
    # What the daemon said during the recording would pass for class markers and JSON markers.
    others = [
        s for s in streams if all(s is not part for part in parts) and _field(s, "name") not in (PREDICTIONS, EVENTS)
    ]
    sources = _chosen_markers(others, marker_stream, wanted)
    markers = [(float(time - start), text) for source in sources.values() for time, text in source]
    problem = clock_problem(path, chunk_ends, parts, [s for s in others if _field(s, "name") in sources])
    if problem and wanted and any(wanted(text) for _, text in markers):
        raise InputError(problem)
    return Recording(_describe(parts[0]), data, stamps - start, markers, tuple(sources), problem)


def _child(node: Any, key: str) -> Any:
    return node[key][0] if isinstance(node, dict) and node.get(key) else None


def _text(node: Any, key: str) -> str:
    value = _child(node, key)
    return value.strip() if isinstance(value, str) else ""


def _field(stream: Stream, key: str) -> str:
    return _text(stream["info"], key)


def _rate(stream: Stream) -> float:
    return float(_field(stream, "nominal_srate") or 0)


def _shape(stream: Stream) -> tuple[str, str, float, int]:
    return _field(stream, "name"), _field(stream, "type"), _rate(stream), int(_field(stream, "channel_count"))


def _listing(streams: list[Stream]) -> str:
    entries = (f"{_field(s, 'name')!r} ({_field(s, 'type')}, {len(s['time_stamps'])} samples)" for s in streams)
    return ", ".join(entries) or "no stream"


def _eeg_streams(streams: list[Stream], settings: StreamSettings) -> list[Stream]:
    """An amplifier's program that was restarted leaves several, one after the other."""
    signals = [s for s in streams if _field(s, "channel_format") != "string" and len(s["time_stamps"])]
    if settings.name:
        found = [s for s in signals if _field(s, "name") == settings.name]
    else:
        found = [s for s in signals if is_eeg(*_shape(s))]
    if len(found) > 1 and settings.host:
        found = [s for s in found if _field(s, "hostname").lower() == settings.host.lower()]
    if not found:
        sought = f"named {settings.name!r}" if settings.name else "of type EEG"
        raise InputError(f"has no signal {sought}; it holds {_listing(streams)}. Choose one with stream.name")
    found.sort(key=lambda stream: stream["time_stamps"][0])
    if len({(_field(s, "name"), _field(s, "hostname")) for s in found}) > 1:
        raise InputError(f"has several EEG streams: {_listing(found)}. Choose one with stream.name or stream.host")
    if len(set(map(_describe, found))) > 1:
        raise InputError(f"its EEG stream was restarted with other channels or another rate: {_listing(found)}")
    if any(later["time_stamps"][0] < earlier["time_stamps"][-1] for earlier, later in pairwise(found)):
        raise InputError(f"has EEG streams of one name and computer that ran at the same time: {_listing(found)}")
    return found


def _describe(stream: Stream) -> StreamDescription:
    listed = (_child(_child(stream["info"], "desc"), "channels") or {}).get("channel", [])
    return StreamDescription.of_lsl(*_shape(stream), listed, _text, _field(stream, "hostname"))


def _markers(stream: Stream) -> Markers:
    labels = _describe(stream).labels
    samples = zip(stream["time_stamps"], stream["time_series"], strict=True)
    return [(time, sample_marker(sample, labels)) for time, sample in samples]


def _chosen_markers(streams: list[Stream], name: str | None, wanted: Wanted | None) -> dict[str, Markers]:
    if name:
        named = [stream for stream in streams if _field(stream, "name") == name]
        if not named:
            raise InputError(f"has no marker stream named {name!r}; it holds {_listing(streams)}")
        # A stimulus program that was restarted leaves several streams of one name.
        return {name: [marker for stream in named for marker in _markers(stream)]}
    sources: dict[str, Markers] = {}
    for stream in streams:
        is_text = _field(stream, "channel_format") == "string"
        if is_text or _rate(stream) == 0 or (_rate(stream) < MIN_RATE and "marker" in _field(stream, "type").lower()):
            sources.setdefault(_field(stream, "name"), []).extend(_markers(stream))
    fitting = [source for source, markers in sources.items() if wanted and any(wanted(m[1]) for m in markers)]
    if len(fitting) > 1:
        raise InputError(f"has class markers in {' and '.join(map(repr, fitting))}. Choose one with markers.name")
    # With no match, every marker is returned, so that the caller can list what is there.
    return {source: sources[source] for source in fitting or sources if sources[source]}
