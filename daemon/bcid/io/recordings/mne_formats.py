"""EDF, BDF, FIF, BrainVision and the other formats that MNE reads."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bcid.io.recordings.recording import Annotation, Recording
from bcid.io.recordings.spans import annotated
from bcid.preprocessing.channels import ChannelTable
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.settings import StreamSettings
from bcid.preprocessing.units import MICROVOLTS_PER, Scale


def read_with_mne(path: Path, stream: StreamSettings) -> Recording:
    import mne

    raw = mne.io.read_raw(path, verbose="error")
    types = tuple(raw.get_channel_types())
    data: np.ndarray = np.zeros((raw.n_times, len(types)), np.float32)
    rate = float(raw.info["sfreq"])
    description = StreamDescription(path.stem, rate, tuple(raw.ch_names), types, ("",) * len(types))
    is_voltage = np.array(types) != "stim"
    untyped_triggers = [index for index in ChannelTable(description, stream).triggers() if is_voltage[index]]
    is_voltage[untyped_triggers] = False
    factors = np.where(is_voltage, 1e6, 1.0)
    step = max(1, 2**23 // len(types))
    for first in range(0, raw.n_times, step):
        block = raw.get_data(start=first, stop=first + step, verbose="error").T * factors
        if (np.abs(block[:, ~is_voltage]) > 2**24).any():  # float32 would lose such a code's low bits.
            data = data.astype(np.float64, copy=False)
        data[first : first + step] = block
    for index in untyped_triggers:
        # MNE has scaled the codes to volts if the file gives them a voltage's unit.
        data[:, index] = np.rint(data[:, index] * (1 if (np.abs(data[:, index]) > 0.5).any() else 1e6))
    if stream.units:
        # MNE has already converted the file's numbers, so they are put into the unit that the path will assume.
        scale = Scale([""] * is_voltage.sum(), None, rate)
        scale.observe(data[: round(60 * rate), is_voltage])
        data[:, is_voltage] *= scale.correction / MICROVOLTS_PER.get(stream.units, 1.0)
    units = tuple((stream.units or "microvolts") if voltage else "" for voltage in is_voltage)
    bads = tuple(raw.ch_names.index(name) for name in raw.info["bads"])
    description = replace(description, units=units, bads=bads)
    # A file has no stamps of its own, so a rate that is overridden stretches its whole time axis.
    stretch = rate / (stream.rate or rate)
    notes = raw.annotations
    onsets, durations = ((notes.onset - raw.first_time) * stretch).tolist(), (notes.duration * stretch).tolist()
    recording = Recording(description, data, np.arange(raw.n_times) / (stream.rate or rate), [])
    return annotated(recording, list(map(Annotation, onsets, durations, map(str, notes.description))))
