"""Recordings from files: all that MNE reads, XDF, muse-lsl's CSV, and the daemon's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bcid.adapters.recordings_csv import read_csv
from bcid.adapters.recordings_sitting import is_sitting, read_sitting
from bcid.arrays import Floats
from bcid.errors import BcidError, InputError
from bcid.preprocessing.channels import SPENT_TRIGGER, ChannelTable
from bcid.preprocessing.clock import SampleClock
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.markers import marker_key
from bcid.preprocessing.path import stream_rate
from bcid.preprocessing.settings import StreamSettings
from bcid.preprocessing.triggers import TriggerReader
from bcid.preprocessing.units import MICROVOLTS_PER, Scale

Markers = list[tuple[float, str]]


@dataclass(frozen=True)
class Recording:
    description: StreamDescription
    data: np.ndarray
    """(samples, channels), in the description's units."""
    stamps: Floats
    """Seconds from the first sample, as recorded."""
    markers: Markers
    """(onset, `marker_key`) in order of time, a trigger channel's events included."""
    marker_streams: tuple[str, ...] = ()
    """The names of the LSL streams that the markers came from."""


def read_recording(
    path: Path | str,
    stream: StreamSettings,
    marker_stream: str | None = None,
    wanted: Callable[[str], bool] | None = None,
) -> Recording:
    """`wanted` says whether a marker starts a trial, which decides between several sources of markers."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    marker_streams: tuple[str, ...] = ()
    try:
        if path.name.lower().endswith((".xdf", ".xdfz", ".xdf.gz")):
            from bcid.adapters.recordings_xdf import read_xdf

            parts, marker_streams = read_xdf(path, stream, marker_stream, wanted)
        elif is_sitting(path):
            parts = read_sitting(path, stream)
        else:
            parts = read_csv(path) if path.suffix.lower() == ".csv" else _read_with_mne(path, stream)
    except BcidError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # The readers raise all kinds on a damaged file.
        cause = str(error) or type(error).__name__
        raise InputError(f"{path}: cannot be read as a recording; it may be cut off or damaged: {cause}") from error
    description, data, stamps, markers = parts
    if len(stamps) < 2:
        raise InputError(f"{path}: holds no signal")
    markers = [(onset, marker_key(text)) for onset, text in markers]
    recording = Recording(description, data, stamps, markers, marker_streams)
    recording = _with_trigger_events(recording, stream, wanted or bool)
    recording.markers.sort(key=lambda marker: marker[0])
    return recording


def _with_trigger_events(recording: Recording, stream: StreamSettings, wanted: Callable[[str], bool]) -> Recording:
    description = recording.description
    table = ChannelTable(description, stream)
    triggers = table.triggers()
    if not triggers:
        return recording
    rate = stream_rate(description, stream)
    found = [_events(recording.data[:, index], recording.stamps, rate, table.names[index]) for index in triggers]
    events = max(found, key=lambda events: (sum(wanted(code) for _, code in events), len(events)))
    # Many files hold each event twice: in the channel, and as an annotation or in a marker stream.
    known = {text for _, text in recording.markers}
    markers = recording.markers + [(onset, code) for onset, code in events if code not in known]
    types = tuple(SPENT_TRIGGER if index in triggers else kind for index, kind in enumerate(description.types))
    return replace(recording, description=replace(description, types=types), markers=markers)


def _events(column: np.ndarray, stamps: Floats, rate: float, name: str) -> Markers:
    """Timed by the sample clock, as they would be live, so that each onset falls on its own sample."""
    if (column == column[0]).all():
        return []
    step = round(rate)
    clock, reader, events = SampleClock(rate, 30 * step, 1.0), TriggerReader(name), []
    for first in range(0, len(stamps), step):
        clock.extend(stamps[first : first + step])
        events += reader.read(column[first : first + step], clock)
    clock.interrupt()
    return events + reader.read(column[:0], clock)


def _read_with_mne(path: Path, stream: StreamSettings) -> tuple[StreamDescription, np.ndarray, Floats, Markers]:
    import mne

    raw = mne.io.read_raw(path, verbose="error")
    types = tuple(raw.get_channel_types())
    data = np.empty((raw.n_times, len(types)), np.float32)
    is_voltage = np.array(types) != "stim"
    factors = np.where(is_voltage, 1e6, 1.0)
    step = max(1, 2**23 // len(types))
    for first in range(0, raw.n_times, step):
        data[first : first + step] = raw.get_data(start=first, stop=first + step, verbose="error").T * factors
    rate = float(raw.info["sfreq"])
    if stream.units:
        # MNE has already converted the file's numbers, so they are put into the unit that the path will assume.
        scale = Scale([""] * is_voltage.sum(), None, rate)
        scale.observe(data[: round(60 * rate), is_voltage])
        data[:, is_voltage] *= scale.correction / MICROVOLTS_PER.get(stream.units, 1.0)
    units = tuple((stream.units or "microvolts") if voltage else "" for voltage in is_voltage)
    description = StreamDescription(path.stem, rate, tuple(raw.ch_names), types, units)
    # A file has no stamps of its own, so a rate that is overridden stretches its whole time axis.
    stretch = rate / (stream.rate or rate)
    notes = raw.annotations
    onsets = (notes.onset - raw.first_time) * stretch
    stamps = np.arange(raw.n_times) / (stream.rate or rate)
    kept = np.ones(raw.n_times, np.bool_)
    for onset, duration, text in zip(onsets, notes.duration * stretch, notes.description, strict=True):
        if text == "BAD_ACQ_SKIP":  # MNE fills a pause in the recording with made-up samples.
            kept[max(0, round(onset * rate / stretch)) : round((onset + duration) * rate / stretch)] = False
    if not kept.all():
        data, stamps = data[kept], stamps[kept]
    return description, data, stamps, list(zip(onsets.tolist(), map(str, notes.description), strict=True))
