"""EDF, BDF, FIF, BrainVision and the other formats that MNE reads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bcid.arrays import Floats
from bcid.errors import InputError
from bcid.io.recordings import edf, emotiv
from bcid.io.recordings.mne_readers import open_raw
from bcid.io.recordings.recording import Annotation, Recording
from bcid.io.recordings.spans import annotated
from bcid.preprocessing.channels import ChannelTable
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.settings import StreamSettings
from bcid.preprocessing.units import MICROVOLTS_PER, Scale

NEW_EPOCH = 1 << 16
"""This bit of BioSemi's Status comes on when saving goes on after a pause."""


def read_with_mne(path: Path, stream: StreamSettings) -> Recording:
    raw = open_raw(path)
    description = _describe(path, raw, raw.get_channel_types())
    triggers = ChannelTable(description, stream).triggers()
    factors = np.where(np.array(description.types) == "stim", 1.0, 1e6)
    untyped = [index for index in triggers if description.types[index] != "stim"]
    factors[untyped] = 1
    data = _samples(raw, factors, triggers)
    for index in untyped:
        # MNE has scaled the codes to volts if the file gives them a voltage's unit.
        data[:, index] = np.rint(data[:, index] * (1 if (np.abs(data[:, index]) > 0.5).any() else 1e6))
    notes = raw.annotations
    # For EGI's events, MNE makes up a channel of each name, with codes that mean nothing.
    if path.suffix.lower() in (".mff", ".raw"):
        data[:, [index for index in triggers if description.labels[index] in notes.description]] = 0
    onsets, texts = (notes.onset - raw.first_time).tolist(), map(str, notes.description)
    annotations = list(map(Annotation, onsets, notes.duration.tolist(), texts))
    return _recording(description, data, raw.times, annotations, factors != 1, stream)


def read_edf(path: Path, stream: StreamSettings) -> Recording:
    header = edf.read_header(path)
    starts, annotations = edf.read_notes(path, header)
    signals = [signal for signal in header.signals if not signal.is_notes]
    labels, blank = tuple(signal.label for signal in signals), ("",) * len(signals)
    table = ChannelTable(StreamDescription("", 0, labels, blank, blank), StreamSettings())
    lines = [signals[index] for index in table.triggers()]
    electrodes = edf.electrodes([signals[index] for index in table.by_name()])
    if not (per_record := max((signal.per_record for signal in electrodes or signals), default=0)):
        raise InputError("holds annotations, but no signal")
    # MNE would raise the electrodes' rate to that of any other input.
    faster = [signal for signal in signals if signal.per_record > per_record and signal not in lines]
    signals = [signal for signal in signals if signal not in faster]
    # As a stimulus channel, a code is cut down to a whole number, where it should be rounded. But it is then
    # resampled without ringing, and keeps BioSemi's bits.
    exact = [each.label for each in lines if each.per_record < per_record or (header.is_bdf and each.is_status)]
    raw = open_raw(path, stim_channel=exact or None, exclude=[each.label for each in faster], encoding="latin1")
    types = ["stim" if each in lines else "eeg" if each in electrodes else "misc" for each in signals]
    description = _describe(path, raw, types)
    triggers = ChannelTable(description, stream).triggers()
    is_voltage = np.array([each not in lines and index not in triggers for index, each in enumerate(signals)])
    factors = np.array([1 if each.label in exact else each.per_volt for each in signals])
    factors[is_voltage] *= np.array([each.microvolts or 1 for each in signals])[is_voltage]
    data = _samples(raw, factors, triggers)
    data[:, ~is_voltage] = np.rint(data[:, ~is_voltage])
    stamps = raw.times if starts is None else _paused_stamps(starts, raw.n_times, description.rate)
    column = {label: data[:, index] for index, label in enumerate(description.labels)}
    if {"MarkerIndex", "MarkerType", "MarkerValueInt"} <= column.keys():
        column["MarkerValueInt"][emotiv.interval_ends(column["MarkerIndex"].round(), column["MarkerType"].round())] = 0
    if header.is_bdf and "Status" in column and any(each.is_biosemis for each in lines):
        resumed = np.flatnonzero(np.diff(column["Status"].astype(np.int64) & NEW_EPOCH) > 0) + 1
        annotations += [Annotation(time, 0.0, "boundary") for time in stamps[resumed].tolist()]
    if "INTERPOLATED" in column:
        annotations += emotiv.filled_spans(column["INTERPOLATED"], stamps, description.rate)
    return _recording(description, data, stamps, annotations, is_voltage, stream)


def _paused_stamps(starts: Floats, n_samples: int, rate: float) -> Floats:
    stamps = (starts[:, None] + np.arange(n_samples // len(starts)) / rate).ravel()
    if (np.diff(stamps) < -1 / rate).any():
        raise InputError("has pauses (EDF+D), but its records overlap in time")
    return stamps


def _describe(path: Path, raw: Any, types: Sequence[str]) -> StreamDescription:
    bads = tuple(raw.ch_names.index(name) for name in raw.info["bads"])
    rate, labels = float(raw.info["sfreq"]), tuple(raw.ch_names)
    return StreamDescription(path.stem, rate, labels, tuple(types), ("",) * len(types), bads=bads)


def _samples(raw: Any, factors: Floats, triggers: list[int]) -> np.ndarray:
    data: np.ndarray = np.zeros((raw.n_times, len(factors)), np.float32)
    # Whole seconds, in fives: MNE resamples EDF by the record, and reads Enobio's files only from each fifth sample.
    step = 5 * max(1, round(raw.info["sfreq"]))
    step *= max(1, 2**21 // (step * len(factors)))
    for first in range(0, raw.n_times, step):
        block = raw.get_data(start=first, stop=first + step, verbose="error").T * factors
        if (np.abs(block[:, triggers]) > 2**24).any():  # float32 would lose such a code's low bits.
            data = data.astype(np.float64, copy=False)
        data[first : first + step] = block
    return data


def _recording(
    description: StreamDescription,
    data: np.ndarray,
    stamps: Floats,
    annotations: list[Annotation],
    is_voltage: np.ndarray,
    stream: StreamSettings,
) -> Recording:
    if stream.units:
        # The file's numbers have been converted already, so they are put into the unit that the path will assume.
        scale = Scale([""] * is_voltage.sum(), None, description.rate)
        scale.observe(data[: round(60 * description.rate), is_voltage])
        data[:, is_voltage] *= scale.correction / MICROVOLTS_PER.get(stream.units, 1.0)
    units = tuple((stream.units or "microvolts") if voltage else "" for voltage in is_voltage)
    # A file has no stamps of its own, so a rate that is overridden stretches its whole time axis.
    stretch = description.rate / (stream.rate or description.rate)
    recording = Recording(replace(description, units=units), data, stamps * stretch, [])
    return annotated(recording, [Annotation(at * stretch, length * stretch, text) for at, length, text in annotations])
