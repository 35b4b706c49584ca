"""XDF files in the order in which LabRecorder writes them."""

import struct

import numpy as np
import pytest
import tomli_w
from bcid.errors import InputError
from bcid.io.recordings import read_recording
from bcid.preprocessing.settings import StreamSettings
from support.commands import bcid
from support.signals import CHANNELS, MOTOR, RATE, stretch


def chunk(tag, body):
    return struct.pack("<BIH", 4, len(body) + 2, tag) + body


def header(number, kind, n_channels, rate, channel_format):
    fields = {"name": kind, "type": kind, "channel_count": n_channels, "nominal_srate": rate}
    text = "".join(f"<{key}>{value}</{key}>" for key, value in (fields | {"channel_format": channel_format}).items())
    return chunk(2, struct.pack("<I", number) + f"<info>{text}</info>".encode())


def evaluate(folder, eeg_clock, marker_clock=lambda time: time, code=0):
    parts = [b"XDF:", header(1, "EEG", len(CHANNELS), RATE, "float32"), header(2, "Markers", 1, 0, "string")]
    for second in range(1, 31):
        rows = zip(eeg_clock(second + np.arange(-RATE, 0) / RATE), stretch(None, 1, second), strict=True)
        samples = b"".join(struct.pack("<Bd4f", 8, stamp, *row) for stamp, row in rows)
        parts.append(chunk(3, struct.pack("<IBI", 1, 4, RATE) + samples))
        if second % 5 == 0:
            marker = struct.pack("<IBIBdBB", 2, 4, 1, 8, marker_clock(second - 0.1), 1, 1) + b"LR"[second % 2 :][:1]
            parts += [chunk(3, marker), chunk(5, bytes(16))]
            parts += [chunk(4, struct.pack("<Idd", number, second, 0)) for number in (1, 2)]
    (folder / "a.xdf").write_bytes(b"".join(parts))
    (folder / "bcid.toml").write_text(tomli_w.dumps(MOTOR))
    return " ".join(bcid("evaluate", folder / "bcid.toml", folder / "a.xdf", "--no-controls", code=code).split())


@pytest.mark.parametrize(
    ("clock", "cause"),
    [
        (lambda time: 1.02 * time, "in the future"),
        (lambda time: time + 3 * (time > 12), "in the future"),
        (lambda time: time + 1.8e9, "away from the nearest marker"),
    ],
)
def test_eeg_on_another_clock_than_its_markers_is_refused(tmp_path, clock, cause):
    assert cause in evaluate(tmp_path, clock, code=65)


@pytest.mark.parametrize("pace", [1, 1.02])
def test_eeg_on_its_markers_clock_is_scored(tmp_path, pace):
    evaluate(tmp_path, lambda time: pace * time, lambda time: pace * time)


def test_a_restarted_amplifier_gives_one_recording(tmp_path):
    def read(*starts):
        parts = [b"XDF:"]
        for number, start in enumerate(starts, 1):
            samples = b"".join(struct.pack("<Bdf", 8, start + index / RATE, start) for index in range(RATE))
            parts += [
                header(number, "EEG", 1, RATE, "float32"),
                chunk(3, struct.pack("<IBI", number, 4, RATE) + samples),
            ]
        (tmp_path / "a.xdf").write_bytes(b"".join(parts))
        return read_recording(tmp_path / "a.xdf", StreamSettings())

    recording = read(17, 10)
    assert recording.stamps[::RATE].tolist() == [0, 7] and recording.data[::RATE, 0].tolist() == [10, 17]
    with pytest.raises(InputError, match="at the same time"):
        read(10, 10.5)
