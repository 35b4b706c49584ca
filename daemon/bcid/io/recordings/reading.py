"""Chooses a file's reader, and puts its markers and trigger events into one list."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bcid.engine.markers import ECHO_SECONDS
from bcid.errors import BcidError, ConfigError, InputError
from bcid.io.recordings.bci2000 import read_bci2000
from bcid.io.recordings.bids import for_signal, is_bids, with_sidecars
from bcid.io.recordings.formats import format_of, main_file
from bcid.io.recordings.mne_formats import read_edf, read_with_mne
from bcid.io.recordings.recording import Markers, Recording, Wanted
from bcid.io.recordings.session import read_session
from bcid.io.recordings.spans import with_gaps
from bcid.preprocessing.channels import SPENT_TRIGGER, ChannelTable
from bcid.preprocessing.markers import marker_key
from bcid.preprocessing.path import stream_rate
from bcid.preprocessing.settings import StreamSettings
from bcid.preprocessing.trigger_channels import Triggers


def read_recording(
    path: Path | str, stream: StreamSettings, marker_stream: str | None = None, wanted: Wanted | None = None
) -> Recording:
    path = Path(path)
    try:
        recording = _read(file := main_file(path), for_signal(file, stream), marker_stream, wanted)
        if is_bids(file):
            recording = with_sidecars(recording, file, stream, marker_stream, wanted)
    except ConfigError:
        raise
    except BcidError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise InputError(f"{path}: is too large for this computer's memory") from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path}: it, or a file that belongs to it, cannot be opened: {error}") from None
    except Exception as error:  # The readers raise all kinds on a damaged file.
        cause = str(error) or type(error).__name__
        raise InputError(f"{path}: cannot be read as a {path.suffix or 'session'} recording: {cause}") from error
    if len(recording.stamps) < 2:
        raise InputError(f"{path}: holds no signal")
    recording = replace(recording, markers=[(onset, marker_key(text)) for onset, text in recording.markers])
    recording = with_gaps(_with_trigger_events(recording, stream, wanted), wanted)
    if len(recording.stamps) < 2:
        raise InputError(f"{path}: all of its signal is marked as bad")
    recording.markers.sort(key=lambda marker: marker[0])
    return recording


def _read(path: Path, stream: StreamSettings, marker_stream: str | None, wanted: Wanted | None) -> Recording:
    match format_of(path):
        case "XDF":
            from bcid.io.recordings.xdf import read_xdf

            return read_xdf(path, stream, marker_stream, wanted)
        case "text":
            from bcid.io.recordings.text import read_export

            return read_export(path, stream, wanted)
        case "session":
            return read_session(path, stream)
        case "BCI2000":
            return read_bci2000(path, stream, wanted)
        case "EDF":
            return read_edf(path, stream)
        case "MNE":
            return read_with_mne(path, stream)


def _with_trigger_events(recording: Recording, stream: StreamSettings, wanted: Wanted | None) -> Recording:
    description = recording.description
    table = ChannelTable(description, stream)
    triggers = table.triggers()
    if not triggers:
        return recording
    reader = Triggers(table, triggers, stream_rate(description, stream), wanted)
    events = reader.markers(reader.read_all(recording.data, recording.stamps))
    if reader.problem and wanted and not any(wanted(text) for _, text in recording.markers):
        raise ConfigError(f"stream.trigger: {reader.problem}")
    markers = recording.markers + _without_copies(events, recording.markers)
    types = tuple(SPENT_TRIGGER if index in triggers else kind for index, kind in enumerate(description.types))
    return replace(recording, description=replace(description, types=types), markers=markers)


def _without_copies(events: Markers, markers: Markers) -> Markers:
    """Many files hold each event twice: in the channel, and as an annotation or in a marker stream.

    Where most of a code's events have no such marker, they are other events, and both count as they do live.
    """
    shared = {code for _, code in events} & {text for _, text in markers}
    kept = [event for event in events if event[1] not in shared]
    for code in sorted(shared):
        ours, theirs = (np.sort([onset for onset, text in each if text == code]) for each in (events, markers))
        nearest = theirs[np.searchsorted((theirs[1:] + theirs[:-1]) / 2, ours)]
        if np.median(distances := np.abs(ours - nearest)) > ECHO_SECONDS:
            kept += [(onset, code) for onset in ours[distances > ECHO_SECONDS].tolist()]
    return kept
