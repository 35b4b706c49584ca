from collections import Counter

import mne
import numpy as np
import pytest
from bcid.errors import InputError
from bcid.io.recordings import read_recording
from bcid.preprocessing.settings import StreamSettings
from bcid.preprocessing.window import Window
from support import RECORDINGS, needs_recordings
from support.paths import LABELS, RATE, make_path, noise, play, verdict

FILES = RECORDINGS / "files"
MARKERS = {
    "bci2000-hands-feet.edf": {"T0": 15, "T1": 7, "T2": 8},
    "openbci-motor.xdf": {"1": 10, "2": 10, "3": 10},
    "openbci-motor-lossy.xdf": {"1": 10, "2": 10, "3": 10},
    "gusbamp-switch.xdf": {"switch,3,0,2": 15, "switch,3,1,2": 15, "switch,3,2,2": 20},
    "dsi7-ssvep.xdf": {"1.4,0,10,12,15": 84, "1.4,1,10,12,15": 84},
    "openvibe-ssvep.gdf": {"33024": 8, "33025": 8, "33026": 8, "33027": 8},
    "stim-channel.bdf": {"1": 7, "2": 1, "4": 1},
    "muse-ssvep.csv": {"1": 14, "2": 18},
}


def read(path, marker_stream=None, wanted=None, **stream):
    return read_recording(path, StreamSettings(**stream), marker_stream, wanted)


def outcomes(name, duration, **stream):
    recording = read(FILES / name, wanted=MARKERS[name].__contains__)
    starts = [onset for onset, text in recording.markers if text in MARKERS[name]]
    path = make_path(recording.description, stream, duration)
    return recording, starts, play(path, recording.data, recording.stamps, starts, 100)


@needs_recordings
@pytest.mark.parametrize("name", MARKERS)
def test_files_as_their_software_wrote_them(name):
    stream = {"channels": list(range(11))} if name.startswith("openbci") else {}
    recording, _, found = outcomes(name, 0.4, **stream)
    counts = Counter(text for _, text in recording.markers)
    assert {text: counts[text] for text in MARKERS[name]} == MARKERS[name] and "ping" not in counts
    assert recording.stamps[0] == 0 and recording.markers == sorted(recording.markers, key=lambda marker: marker[0])
    if "lossy" not in name:
        verdicts = Counter(verdict(outcome) for outcome in found)
        assert verdicts["ok"] + verdicts["artifact"] == len(found) and verdicts["artifact"] <= 1
        assert 0.5 < np.median([window.data.std() for window in found if isinstance(window, Window)]) < 100


@needs_recordings
def test_the_lossy_file_yields_its_whole_trials_only():
    recording, starts, found = outcomes("openbci-motor-lossy.xdf", 4)
    for start, outcome in zip(starts, found, strict=True):
        delivered = np.mean((recording.stamps > start) & (recording.stamps < start + 4)) * len(recording.stamps) / 500
        assert delivered > 0.85 or not isinstance(outcome, Window)
    assert sum(isinstance(outcome, Window) for outcome in found) >= 10


@needs_recordings
def test_a_clock_reset_and_a_wrong_rate():
    recording = read(FILES / "clock-resets.xdf")
    for stream, expected in (({}, "wrong_rate"), ({"rate": 93}, "ok")):
        found = play(make_path(recording.description, stream), recording.data, recording.stamps, [50, 500])
        assert [verdict(outcome) for outcome in found] == [expected] * 2


@needs_recordings
def test_choosing_among_streams():
    with pytest.raises(InputError, match=r"no signal of type EEG; it holds .*'ctrl'"):
        read(FILES / "empty-streams.xdf")
    switch = FILES / "gusbamp-switch.xdf"
    assert len(read(switch, "UnityMarkerStream").markers) == 71
    assert {"ping", "switch,3,0,2"} <= {text for _, text in read(switch, wanted="absent".__eq__).markers}
    with pytest.raises(InputError, match=r"Choose one with markers\.name"):
        read(switch, wanted={"ping", "switch,3,0,2"}.__contains__)
    with pytest.raises(InputError, match=r"no marker stream named 'x'.*UnityMarkerStream"):
        read(switch, "x")


@needs_recordings
@pytest.mark.parametrize("name", [name for name in MARKERS if "lossy" not in name])
@pytest.mark.parametrize("share", [0, 0.0002, 0.6])
def test_a_cut_off_file_loads_up_to_the_cut_or_is_named(tmp_path, name, share):
    content = (FILES / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    try:
        part = read(tmp_path / name)
    except InputError as error:
        assert name in str(error) and (share < 0.5 or name.endswith(".gdf"))
    else:
        whole = read(FILES / name)
        assert len(part.data) < len(whole.data)
        np.testing.assert_array_equal(part.data, whole.data[: len(part.data)])


@pytest.fixture
def fif(tmp_path):
    trigger = np.zeros(10 * RATE)
    trigger[3 * RATE : 3 * RATE + 5], trigger[5 * RATE] = 4, 9
    info = mne.create_info([*LABELS, "STI 014"], RATE, ["eeg"] * 8 + ["stim"])
    raw = mne.io.RawArray(np.vstack((noise(10)[0].T * 1e-6, trigger)), info, first_samp=777, verbose="error")
    raw.set_annotations(mne.Annotations([2.0, 5.0, 7.0], [0, 0, 1], ["left", "9.0", "BAD_ACQ_SKIP"]))
    raw.save(tmp_path / "a_raw.fif", verbose="error")
    return tmp_path / "a_raw.fif"


@pytest.mark.parametrize("units", [None, "volts", "microvolts"])
def test_each_event_comes_once_at_its_time_from_the_files_start(fif, units):
    recording = read(fif, units=units)
    assert [(round(onset, 4), text) for onset, text in recording.markers[:3]] == [(2, "left"), (3, "4"), (5, "9")]
    path = make_path(recording.description, {"units": units, "trigger": "STI 014"})
    assert path.push(recording.data, recording.stamps) == []
    np.testing.assert_allclose(path.raw(0, 0, 100), noise(10)[0][:100], rtol=1e-5)
    assert verdict(path.cut(6.5)) == "gap"


def test_a_csv_as_a_spreadsheet_saves_it(tmp_path):
    marks = {0: "2.0", 1: 2, 7: "", 300: '"left, now"'}
    rows = [f"{1.7e9 + i / 255.3:.3f},{i % 7},{i % 5},{marks.get(i, 0)}" for i in range(3000)]
    (tmp_path / "a.CSV").write_bytes("\r\n".join(["\ufefftimestamps,TP9,AF7,Marker0", *rows, "", ""]).encode())
    recording = read(tmp_path / "a.CSV")
    assert recording.description.rate == 256
    assert [(round(onset * 255.3), text) for onset, text in recording.markers] == [
        (0, "2"),
        (300, "left, now"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2\n", "no signal"),
        ("a.xdf", "text", "a.xdf"),
        ("a.doc", "", "a.doc"),
        ("a", None, "no such"),
    ],
)
def test_unusable_files(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)
