import numpy as np
import pytest
from bcid.io.recordings import read_recording
from bcid.preprocessing.settings import StreamSettings
from support import RECORDINGS, needs_recordings
from support.paths import RATE, describe, make_path, noise, play, verdict


def at(start, stop):
    return slice(round(start * RATE), round(stop * RATE))


def verdicts(data, stamps, starts, **settings):
    return [verdict(outcome) for outcome in play(make_path(**settings), data, stamps, starts)]


@pytest.mark.parametrize(
    ("value", "seconds", "reason"),
    [
        (np.nan, 0.004, "non_finite"),
        (np.inf, 0.1, "non_finite"),
        (-3e38, 0.004, "non_finite"),
        (0, 0.2, "flat"),
        (187_500, 0.2, "railed"),
        (3000, 0.05, "artifact"),
    ],
)
@pytest.mark.parametrize("channels", [1, slice(None)])
def test_a_passing_fault_costs_its_trial_only(value, seconds, reason, channels):
    data, stamps = noise(20)
    data[at(10.5, 10.5 + seconds), channels] = value
    assert verdicts(data, stamps, [9.4, 10, 13]) == ["ok", reason, "ok"]


@pytest.mark.parametrize(
    ("state", "spoil"),
    [
        ("flat", lambda data: 0),
        ("flat", lambda data: data[:, 3] * 1e-3),
        ("flat", lambda data: data[:, 3] * 0.03),
        ("mains", lambda data: data[:, 3] * 0.1 + 1000 * np.sin(2 * np.pi * 50.1 * np.arange(len(data)) / RATE)),
        ("railed", lambda data: -187_500),
        ("railed", lambda data: np.clip(data[:, 3] * 500, -1000, 1000)),
        ("non_finite", lambda data: np.nan),
        ("bridged", lambda data: data[:, 2] + data[:, 3] * 1e-3),
        ("noisy", lambda data: data[:, 3] * 100),
    ],
)
def test_an_electrode_whose_fault_lasts_is_interpolated_until_it_is_sound(state, spoil):
    data, stamps = noise(75)
    data[at(10, 60), 3] = spoil(data[at(10, 60)])
    path = make_path()
    windows = play(path, data[at(0, 59)], stamps[at(0, 59)], np.arange(14, 57))
    assert {verdict(window) for window in windows} == {"C4"}
    assert max(np.abs(window.data).max() for window in windows) < 50
    assert {name: health.state for name, health in path.health().items() if health.state != "good"} == {"C4": state}
    assert verdict(*play(path, data[at(59, 75)], stamps[at(59, 75)], [64])) == "ok"


def test_electrodes_without_positions_are_filled_with_the_mean_from_the_first_trial_on():
    data, stamps = noise(8, 6)
    data[:, 4], data[:, 5] = 0, np.arange(len(data)) % 256
    first, later = play(make_path(describe([""] * 6)), data, stamps, [0, 5])
    assert "ch4" in first.repaired and later.repaired == ("ch4", "ch5")
    np.testing.assert_allclose(later.data[4], later.data[:4].mean(axis=0), atol=1e-12)


@pytest.mark.parametrize(("reason", "spoil"), [("flat", lambda data: 0), ("bridged", lambda data: data[:, :1])])
def test_too_few_sound_electrodes_reject_every_trial(reason, spoil):
    data, stamps = noise(30)
    data[:, 1:6] = spoil(data)
    outcomes = play(make_path(), data, stamps, [4, 25])
    assert [outcome.reason for outcome in outcomes] == [reason] * 2
    assert "C3" in outcomes[0].detail and "Too few" in outcomes[0].detail


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("flat", lambda data: data * 0.03),
        ("bridged", lambda data: data[:, :1]),
        (
            "mains",
            lambda data: 1000 * np.sin(2 * np.pi * 60 * np.arange(len(data))[:, None] / RATE + range(data.shape[1])),
        ),
    ],
)
def test_a_cap_that_dies_is_rejected_from_its_first_window_until_it_is_back(reason, spoil):
    data, stamps = noise(90)
    data[at(20, 70)] = spoil(data[at(20, 70)])
    before, first, *during, after = verdicts(data, stamps, [18, 20, 25, 45, 68, 75])
    assert (before, after) == ("ok", "ok") and first != "ok" and during == [reason] * 3


def test_an_idle_amplifier_never_becomes_the_norm():
    data, stamps = noise(60)
    data[at(5, 60)] *= 1e-5
    assert set(verdicts(data, stamps, np.arange(7, 58))) == {"flat"}


def test_a_strong_rhythm_in_one_class_is_no_artifact():
    data, stamps = noise(60)
    data *= 0.2
    data[:, 1] += 80 * np.sin(2 * np.pi * 11 * stamps) * (stamps % 20 > 16)
    assert set(verdicts(data, stamps, np.arange(0, 58, 0.5))) == {"ok"}


def test_the_limit_is_a_setting_and_follows_a_lasting_change():
    data, stamps = noise(60)
    data[at(30, 60)] *= 15
    assert verdicts(data, stamps, [31, 45]) == ["artifact", "ok"]
    assert verdicts(data, stamps, [31], artifact_limit=30) == ["ok"]


def test_a_cap_that_came_off_never_becomes_the_norm_but_raw_counts_are_usable():
    data, stamps = noise(60)
    data *= 200
    assert set(verdicts(data, stamps, np.arange(58))) == {"ok"}
    data[at(0, 5)] /= 200
    assert set(verdicts(data, stamps, np.arange(6, 58))) == {"artifact"}


def test_coarse_quiet_samples_are_not_flat():
    data, stamps = noise(60)
    assert set(verdicts(np.round(data / 8), stamps, np.arange(58))) == {"ok"}


def test_health_and_the_scope():
    data, stamps = noise(5)
    data[:, 2] += 40 * np.sqrt(2) * np.sin(2 * np.pi * 60 * stamps)
    path = make_path(bads=["Oz"])
    assert path.health() == {} and path.recent(2)[1].shape == (8, 0)
    path.push(data, stamps)
    health, (end, recent) = path.health(), path.recent(2)
    assert health["Cz"].hum == pytest.approx(40, abs=3) and health["C3"].hum < 4 and health["Oz"].state == "bad"
    assert health["C3"].rms == pytest.approx(10 * np.sqrt(22 / 125), rel=0.2)
    assert end == pytest.approx(stamps[-1])
    np.testing.assert_allclose(recent[:6, RATE:], path.cut(4).data[:6])


@needs_recordings
@pytest.mark.parametrize(
    ("folder", "band", "start", "stop"),
    [("motor", (8, 30), 0.5, 3.5), ("p300", (1, 20), 0, 0.8), ("muse", (1, 20), 0, 0.8), ("ssvep", (7, 45), 2, 5)],
)
def test_sound_recordings_lose_hardly_a_trial(folder, band, start, stop):
    found = []
    for subject in sorted((RECORDINGS / folder).iterdir()):
        recording = read_recording(min(subject.iterdir()), StreamSettings())
        path = make_path(recording.description, duration=stop - start, band=band)
        starts = [onset + start for onset, text in recording.markers if text != "T0"]
        found += play(path, recording.data, recording.stamps, starts, 500, verdict)
    assert found.count("ok") >= 0.995 * len(found) > 0
