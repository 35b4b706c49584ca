"""Chooses a file's reader, and puts its markers and trigger events into one list."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bcid.arrays import Floats
from bcid.errors import BcidError, ConfigError, InputError
from bcid.io.recordings.bids import is_bids, with_sidecars
from bcid.io.recordings.mne_formats import read_with_mne
from bcid.io.recordings.muse_csv import read_csv
from bcid.io.recordings.recording import Markers, Recording, Wanted
from bcid.io.recordings.session import is_session, read_session
from bcid.io.recordings.spans import with_gaps
from bcid.preprocessing.channels import SPENT_TRIGGER, ChannelTable
from bcid.preprocessing.clock import SampleClock
from bcid.preprocessing.markers import marker_key
from bcid.preprocessing.path import stream_rate
from bcid.preprocessing.settings import StreamSettings
from bcid.preprocessing.triggers import TriggerReader


def read_recording(
    path: Path | str, stream: StreamSettings, marker_stream: str | None = None, wanted: Wanted | None = None
) -> Recording:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    try:
        recording = _read(path, stream, marker_stream, wanted)
        if is_bids(path):
            recording = with_sidecars(recording, path, stream, marker_stream, wanted)
    except ConfigError:
        raise
    except BcidError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # The readers raise all kinds on a damaged file.
        cause = str(error) or type(error).__name__
        raise InputError(f"{path}: cannot be read as a recording; it may be cut off or damaged: {cause}") from error
    if len(recording.stamps) < 2:
        raise InputError(f"{path}: holds no signal")
    recording = replace(recording, markers=[(onset, marker_key(text)) for onset, text in recording.markers])
    recording = with_gaps(_with_trigger_events(recording, stream, wanted), wanted)
    if len(recording.stamps) < 2:
        raise InputError(f"{path}: all of its signal is marked as bad")
    recording.markers.sort(key=lambda marker: marker[0])
    return recording


def _read(path: Path, stream: StreamSettings, marker_stream: str | None, wanted: Wanted | None) -> Recording:
    if path.name.lower().endswith((".xdf", ".xdfz", ".xdf.gz")):
        from bcid.io.recordings.xdf import read_xdf

        return read_xdf(path, stream, marker_stream, wanted)
    if is_session(path):
        return read_session(path, stream)
    return read_csv(path, stream.trigger_mask, wanted) if path.suffix.lower() == ".csv" else read_with_mne(path, stream)


def _with_trigger_events(recording: Recording, stream: StreamSettings, wanted: Wanted | None) -> Recording:
    description = recording.description
    table = ChannelTable(description, stream)
    triggers = table.triggers()
    if not triggers:
        return recording
    rate = stream_rate(description, stream)
    readers = {index: TriggerReader(table.names[index], stream.trigger_mask, rate, wanted) for index in triggers}
    found = [_events(recording.data[:, index], recording.stamps, rate, reader) for index, reader in readers.items()]
    events = max(found, key=lambda events: (sum((wanted or bool)(code) for _, code in events), len(events)))
    # Many files hold each event twice: in the channel, and as an annotation or in a marker stream.
    known = {text for _, text in recording.markers}
    markers = recording.markers + [(onset, code) for onset, code in events if code not in known]
    types = tuple(SPENT_TRIGGER if index in triggers else kind for index, kind in enumerate(description.types))
    return replace(recording, description=replace(description, types=types), markers=markers)


def _events(column: np.ndarray, stamps: Floats, rate: float, reader: TriggerReader) -> Markers:
    """Timed by the sample clock, as they would be live, so that each onset falls on its own sample."""
    if (column == column[0]).all():
        return []
    step = round(rate)
    clock, events = SampleClock(rate, 30 * step, 1.0), []
    for first in range(0, len(stamps), step):
        clock.extend(stamps[first : first + step])
        events += reader.read(column[first : first + step], clock)
    clock.interrupt()
    return events + reader.read(column[:0], clock)
