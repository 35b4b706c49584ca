"""Streams as amplifiers' LSL programs describe and fill them. A cue every 2 s, from 4 s on, weakens one mu rhythm."""

import struct
from dataclasses import dataclass, field
from functools import cache

import mne
import numpy as np
import pylsl

RATE, FIRST_CUE = 250, 4
CODES = (1, 2, 2, 1, 2, 1)
"""1 is the left hand, and 2 the right."""
TIME = np.arange((FIRST_CUE + 2 * len(CODES) + 1) * RATE) / RATE
SITES = ("Fz", "C3", "Cz", "C4", "Pz", "PO7", "Oz", "PO8")
COUNT = np.arange(len(TIME))


@cache
def sites_of(montage):
    return mne.channels.make_standard_montage(montage).get_positions()["ch_pos"]


def eeg(points, left_area, right_area):
    """(samples, electrodes) in microvolts. The areas are the points under C3 and C4."""
    rng = np.random.default_rng(0)
    data = rng.normal(0, 4, (len(TIME), len(points)))
    for area, code, hertz in ((left_area, 2, 11), (right_area, 1, 12)):
        rhythm = np.where(port(1.6) == code, 3, 15) * np.sin(2 * np.pi * hertz * TIME)
        data += np.outer(rhythm, np.exp(-np.sum((np.array(points) - area) ** 2, axis=1) / 0.04**2))
    return data


def cap(montage, names=None, areas=("C3", "C4")):
    sites = sites_of(montage)
    return eeg([sites[name] for name in names or sites], *(sites[area] for area in areas))


def port(seconds=0.04):
    line = np.zeros(len(TIME))
    for index, code in enumerate(CODES):
        line[(FIRST_CUE + 2 * index) * RATE :][: round(seconds * RATE)] = code
    return line


def changes_only(line):
    return np.where(np.diff(line, prepend=0), line, -1)


def sensor(level, spread, n=3, seed=1):
    return level + np.random.default_rng(seed).normal(0, spread, (len(TIME), n))


@dataclass
class Layout:
    channels: list
    """(label, type, unit) for each, or none."""
    data: np.ndarray
    electrodes: list
    """What the daemon should use, once `answers` are given."""
    answers: dict = field(default_factory=dict)
    """What only the operator knows, for [stream]."""
    type: str = "EEG"
    has_trigger: bool = True

    def info(self, name):
        info = pylsl.StreamInfo(name, self.type, self.data.shape[1], RATE, "float32", name)
        for fields in self.channels:
            channels = info.desc().child("channels")
            node = (info.desc().append_child("channels") if channels.empty() else channels).append_child("channel")
            for key, value in zip(("label", "type", "unit"), fields, strict=True):
                node.append_child_value(key, value)
        return info

    @property
    def markers(self):
        return [] if self.has_trigger else [(FIRST_CUE + 2.0 * index, str(code)) for index, code in enumerate(CODES)]

    def write_xdf(self, path, name="amp"):
        def chunk(tag, number, body):
            return struct.pack("<BIHI", 4, len(body) + 6, tag, number) + body

        samples = np.zeros(len(TIME), [("size", "u1"), ("stamp", "<f8"), ("values", "<f4", self.data.shape[1])])
        samples["size"], samples["stamp"], samples["values"] = 8, TIME, self.data
        cues = b"".join(struct.pack("<BdBB", 8, at, 1, len(text)) + text.encode() for at, text in self.markers)
        streams = [(self.info(name), len(TIME), samples.tobytes())]
        streams += [(pylsl.StreamInfo("cues", "Markers", 1, 0, "string", "cues"), len(self.markers), cues)] * bool(cues)
        header = b"<info><version>1.0</version></info>"
        parts = [b"XDF:", struct.pack("<BIH", 4, len(header) + 2, 1), header]
        for number, (info, count, body) in enumerate(streams):
            parts += [chunk(2, number, info.as_xml().encode()), chunk(3, number, struct.pack("<BI", 4, count) + body)]
            parts.append(chunk(4, number, struct.pack("<dd", 0, 0)))
        path.write_bytes(b"".join(parts))
        return path


def typed(labels, kind="EEG", unit="microvolts"):
    return [(str(label), kind, unit) for label in labels]


def liveamp():
    channels = typed(SITES) + typed(("ACC_X", "ACC_Y", "ACC_Z"), "ACC", "milliGs")
    channels += [
        ("SampleCounter", "SampleCounter", ""),
        *typed(("DeviceTrigger", "STETriggerIn"), "Trigger", "integer"),
    ]
    columns = cap("colin27_1005", SITES), sensor(300, 9), COUNT, changes_only(0 * TIME), changes_only(port())
    return Layout(channels, np.column_stack(columns), list(SITES))


def usbamp():
    channels = [*typed(SITES, unit="uV"), ("Counter", "Counter", "mod(samples,1000000)")]
    channels.append(("Digital IOs", "DigitalIOs", "unknown"))
    return Layout(channels, np.column_stack((cap("colin27_1005", SITES), COUNT, port())), list(SITES))


def nautilus():
    others = ("Counter", "Link Quality", "Battery Level", "Digital IOs", "Validation Indicator")
    channels = typed(SITES, unit="uV") + typed(("ACC X", "ACC Y", "ACC Z"), "Accelerometer", "g")
    channels += [(label, label.replace(" ", ""), "unknown") for label in others]
    columns = cap("colin27_1005", SITES), sensor(0.5, 0.01), COUNT, sensor(80, 5, 2), port(), 1 + 0 * TIME
    return Layout(channels, np.column_stack(columns), list(SITES))


def hiamp():
    channels = [*typed(range(1, 9), unit="uV"), ("Trigger", "digital", "16-bit mask")]
    rename = {str(number): site for number, site in enumerate(SITES, start=1)}
    return Layout(channels, np.column_stack((cap("colin27_1005", SITES), port())), list(SITES), {"rename": rename})


def biosemi(montage="biosemi128", areas=("D19", "B22")):
    """With offsets, 20 mV of hum on all of them, and the amplifier's state in the trigger's top bits."""
    data = cap(montage, areas=areas)
    pins = [f"{bank}{number}" for bank in "ABCD" for number in range(1, 33)][: data.shape[1]]
    data = np.column_stack((data, sensor(0, 20, 2))) + 20_000 * np.sin(2 * np.pi * 50 * TIME)[:, None]
    data += np.random.default_rng(2).uniform(-30_000, 30_000, data.shape[1])
    channels = typed(["Trig1"], "Trigger") + typed(pins) + typed(("EX1", "EX2"), "EXG")
    answers = {"montage": montage, "rename": {"Trig1": "port"}}
    return Layout(channels, np.column_stack((0x98_0000 + port(), data)), pins, answers)


def unicorn():
    columns = cap("colin27_1005", SITES) + 200_000, sensor(0.5, 0.01), sensor(0, 3), 93 + 0 * TIME, COUNT, 1 + 0 * TIME
    rename = {str(index): site for index, site in enumerate(SITES)}
    return Layout([], np.column_stack(columns), list(SITES), {"rename": rename}, "Data", has_trigger=False)


def egi():
    data, names = cap("GSN-HydroCel-129", areas=("E36", "E104")), list(sites_of("GSN-HydroCel-129"))
    channels = typed(names) + typed(["PIB1"], "AUX") + [("DIN", "DIN", "uint16")]
    columns = data - data[:, -1:], sensor(0, 50, 1), 0xFFFF - port()
    return Layout(channels, np.column_stack(columns), names[:-1], {"montage": "GSN-HydroCel-129"})


LAYOUTS = {
    **{make.__name__: make for make in (liveamp, usbamp, nautilus, hiamp, biosemi, unicorn, egi)},
    "biosemi32": lambda: biosemi("biosemi32", ("C3", "C4")),
}
