import numpy as np
import pytest
from bcid.errors import ConfigError
from bcid.preprocessing.markers import marker_key, sample_marker
from bcid.preprocessing.settings import PreprocessingSettings, StreamSettings
from pydantic import ValidationError
from support.paths import LABELS, RATE, describe, make_path, noise, play


@pytest.mark.parametrize(
    ("labels", "types", "expected"),
    [
        (["Fc5.", "c3", "T3", "EEG FP1-REF", "Fp1-F7"], None, ["FC5", "C3", "T7", "Fp1", "Fp1-F7"]),
        (["", "", "Cz"], None, ["ch0", "ch1", "Cz"]),
        (["EEG", "EEG", "C3", "c3"], None, ["EEG#0", "EEG#1", "C3#2", "C3#3"]),
        (["Trig1", "A1", "A2", "EX1", "AUX1"], ["EEG"] * 5, ["A1", "A2"]),
        (["Timestamp", "Counter", "Interpolate", "AF3", "MarkerHardware"], None, ["AF3"]),
        (["TP9", "Right AUX", "HEOG", "AccX", "SampleCounter"], None, ["TP9"]),
        (["C3", "x", "y"], ["EEG", "misc", "stim"], ["C3"]),
        (["C3", "C4", "Battery Level"], ["AUX"] * 3, ["C3", "C4"]),
    ],
)
def test_electrodes_are_found_and_named(labels, types, expected):
    assert make_path(describe(labels, types=types)).channels == tuple(expected)


def test_channels_are_chosen_by_old_name_new_name_or_index():
    data, stamps = noise(2, 4)
    path = make_path(describe(["a", "b", "", "d"]), {"rename": {"a": "c4", "2": "Cz"}, "channels": ["CZ", 3, "a"]})
    [window] = play(path, data, stamps, [0])
    assert path.channels == ("Cz", "d", "C4")
    np.testing.assert_array_equal(path.raw(window.segment, 0, 100), data[:100, [2, 3, 0]])


def test_a_profiles_electrodes_are_matched_by_name():
    data, stamps = noise(2, 4)
    path = make_path(describe(["C4", "Oz", "t3", "C3"]), electrodes=("C3", "T7", "C4"))
    path.push(data, stamps)
    np.testing.assert_array_equal(path.raw(0, 0, 100), data[:100, [3, 2, 0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stream": {"channels": ["C5"]}}, "stream.channels: no channel named 'C5'; the stream has Fz, C3"),
        ({"stream": {"channels": [8]}}, "0 to 7"),
        ({"stream": {"channels": [1, "c3"]}}, "twice"),
        ({"stream": {"rename": {"Fz": "C3"}}}, "two channels"),
        ({"stream": {"trigger": "TRG"}}, "stream.trigger"),
        ({"electrodes": ("C3", "F3", "F4")}, "lacks the profile's F3, F4"),
        ({"electrodes": ("C3", "C4"), "stream": {"channels": ["C3", "Cz"]}}, "now gives C3, Cz"),
        ({"electrodes": ("ch0", "ch1"), "description": describe([""] * 3)}, "now gives ch0, ch1, ch2"),
        ({"bads": ["C7"]}, "preprocessing.bads: C7"),
        ({"reference": "M1"}, "preprocessing.reference"),
        ({"reference": "laplacian", "description": describe([""] * 8)}, "needs positions"),
        ({"description": describe(rate=0)}, "set stream.rate"),
        ({"description": describe(["Counter"])}, "no EEG channel"),
    ],
)
def test_settings_that_do_not_fit_name_their_key(arguments, message):
    with pytest.raises(ConfigError, match=message):
        make_path(**arguments)


@pytest.mark.parametrize(
    ("unit", "factor"), [("V", 1e-6), ("0", 1e-6), ("mV", 1e-3), ("µV", 1e-6), ("volts", 1), ("", 1e-3), ("uV", 1e3)]
)
@pytest.mark.parametrize("duration", [0.2, 2.0])
def test_units_are_put_right_however_they_are_declared(unit, factor, duration):
    data, stamps = noise(3)
    [expected] = play(make_path(duration=duration), data, stamps, [0])
    [window] = play(make_path(describe(unit=unit), duration=duration), data * factor, stamps, [0])
    np.testing.assert_allclose(window.data, expected.data, atol=1e-4)


def test_a_configured_unit_is_believed():
    data, stamps = noise(3)
    [window] = play(make_path(stream={"units": "millivolts"}), data, stamps, [1])
    assert 3000 < window.data.std() < 6000


def test_a_wild_start_does_not_leave_the_units_wrong():
    data, stamps = noise(20)
    data[: 2 * RATE] *= 2000
    [window] = play(make_path(), data, stamps, [15])
    assert 3 < window.data.std() < 6


@pytest.mark.parametrize("chunk", [1, 13, 2000])
def test_integer_samples_and_a_biosemi_trigger(chunk):
    data, stamps = noise(5, 9)
    data = data.astype(np.int32)
    data[:, 0] = 0
    data[100:110, 0], data[110:120, 0], data[700:701, 0] = 3, 7, 3
    data[:, 0] += 2**20
    data[400:, 0] += 2**16
    path = make_path(describe(["Status", *LABELS]))
    events = [e for i in range(0, len(data), chunk) for e in path.push(data[i : i + chunk], stamps[i : i + chunk])]
    assert events == [(stamps[100], "3"), (stamps[110], "7"), (stamps[700], "3")]
    assert path.channels == LABELS and path.cut(1).data.shape == (8, RATE)


def test_a_trigger_in_a_late_burst_has_its_samples_time():
    data, stamps = noise(6)
    data[:, 7] = 0
    data[800, 7] = 2
    stamps[750:900] = stamps[900]
    path = make_path(stream={"trigger": 7})
    events = [e for i in range(0, len(data), 10) for e in path.push(data[i : i + 10], stamps[i : i + 10])]
    assert events == [(pytest.approx(800 / RATE), "2")]


def test_marker_spellings():
    assert {marker_key(value) for value in ("2", 2, 2.0, "2.000", " +2 ", "2e0", np.float32(2), "02")} == {"2"}
    assert [marker_key(text) for text in ("100", "0.50", "-0", "1_0", "nan", "T1\r\n")] == [
        "100",
        "0.5",
        "0",
        "1_0",
        "nan",
        "T1",
    ]
    assert sample_marker([b"caf\xe9"], [""]) == "caf\ufffd"
    assert sample_marker(["a", "b"], ["", ""]) == "a,b"
    assert sample_marker([123.5, 4.0, 9.0], ["MarkerTime", "MarkerValue", "CurrentTime"]) == "4"
    assert sample_marker([0.0, -1.0], ["left", "right"]) == "right"


@pytest.mark.parametrize(
    "settings", [{"scope": "site"}, {"channels": [-1]}, {"channels": []}, {"channels": [True]}, {"peers": "a}\n[lab]"}]
)
def test_invalid_stream_settings(settings):
    with pytest.raises(ValidationError):
        StreamSettings(**settings)


@pytest.mark.parametrize("band", [(30, 8), (0, 8), (8, float("inf"))])
def test_invalid_bands(band):
    with pytest.raises(ValidationError):
        PreprocessingSettings(band=band)
