"""Continuous control over minutes: a held class holds, drift is followed, and no command is stale."""

import numpy as np
import pytest
from support.signals import RATE, SSVEP, stretch

STEERING = {"trial": {"stop": 2.0, "every": 1.0}, "gate": {"budget": 0}, "profile": "p"}


def calibrated(lab, classes):
    it = lab(classes={name: name for name in classes}, **STEERING)
    for doing in classes * 8:
        start = it.now
        it.play(doing, 7)
        it.ok("label", start=start, stop=start + 5.9, label=doing)
    return it


def probability(it, name, seconds):
    """Over the latest seconds."""
    return np.mean([event["proba"][name] for event in it.of("prediction") if event["time"] > it.now - seconds])


def play_windows(it, doing, seconds, gain=lambda share: 1.0):
    """`gain` is C4's, given the share of the time that has passed."""
    for second in range(seconds):
        data = stretch(doing, 1, int(it.now))
        data[:, 2] *= gain(second / seconds)
        it.push(data)


@pytest.mark.parametrize(
    ("held", "classes"),
    [("left", ("left", "right")), ("right", ("rest", "right", "left")), ("rest", ("rest", "left", "right"))],
)
def test_a_class_that_is_held_for_two_minutes_holds(lab, held, classes):
    it = calibrated(lab, classes)
    signal, found = np.concatenate([stretch(held, 1, seed) for seed in range(20)]), []
    for _ in range(6):
        it.push(signal)
        found.append(probability(it, held, 17))
    assert min(found) > found[0] - 0.05 > 0.65


@pytest.mark.parametrize("after", [2, 8])
def test_a_hold_from_the_start_of_a_later_session_holds(lab, after):
    it = calibrated(lab, ("left", "right", "rest"))
    it.ok("session", profile="p")
    play_windows(it, "rest", after)
    play_windows(it, "left", 40)
    assert probability(it, "left", 15) > 0.7


def test_rest_is_rest_again_after_a_hold_that_was_absorbed(lab):
    it = calibrated(lab, ("left", "right", "rest"))
    play_windows(it, "left", 300)
    play_windows(it, "rest", 15)
    assert probability(it, "rest", 10) > 0.7


def test_a_held_gaze_does_not_become_the_baseline(lab):
    it = lab(task=SSVEP, trial={"every": 1.0}, gate={"budget": 0})
    it.play(None, 10)
    found = []
    for _ in range(4):
        it.push(0.7 * stretch(None, 30, int(it.now)) + 0.3 * stretch("up", 30, 1))
        found.append(probability(it, "up", 28))
    assert found[-1] > found[0] - 0.05 > 0.5


def test_slow_drift_is_followed_through_a_long_rest(lab):
    it = calibrated(lab, ("left", "right", "rest"))
    play_windows(it, "rest", 6)
    it.events.clear()
    play_windows(it, "rest", 300, gain=lambda share: 0.5**share)
    assert not it.of("command")
    play_windows(it, "right", 6, gain=lambda share: 0.5)
    assert {event["label"] for event in it.of("command")} == {"right"}


def test_a_lasting_change_that_looks_like_a_movement_is_absorbed_in_the_end(lab):
    it = calibrated(lab, ("left", "right"))
    play_windows(it, "left", 300)
    assert probability(it, "left", 20) < 0.7


def test_a_restart_and_a_rebuild_within_a_hold_give_the_same_model(lab):
    found = []
    for changes in (None, {}, {"preprocessing": {"band": [9, 29]}}):
        it = calibrated(lab, ("left", "right"))
        play_windows(it, "left", 40)
        if changes is not None:
            it.start(**changes)
            it.start()
        it.wait(20)
        play_windows(it, "left", 6)
        found.append(probability(it, "left", 3))
    assert found[1:] == pytest.approx([found[0]] * 2, abs=0.01)


@pytest.fixture
def gazing(lab):
    it = lab(task=SSVEP, trial={"every": 0.125}, control={"refractory": 0})
    it.play(None, 6)
    it.play("up", 4)
    assert it.of("command")
    it.events.clear()
    return it


def deliver(it, seconds, late):
    """Signal whose first sample is stamped `late` seconds ago, all at once."""
    data = stretch("up", seconds, 1)
    for first in range(0, len(data), RATE):
        chunk = data[first : first + RATE]
        it.engine.samples(chunk, it.now - late + (first + np.arange(len(chunk))) / RATE, it.now)
        it.settle()


@pytest.mark.parametrize("pause", [3, 10])
def test_a_backlog_gives_no_stale_command_and_counts_for_no_dwell(gazing, pause):
    gazing.now += pause
    deliver(gazing, pause, late=pause)
    resumed = gazing.now
    gazing.play("up", 3)
    ends = [event["onset"] + 1 for event in gazing.of("command")]
    assert min(ends) > resumed - 0.3 and max(ends) > resumed


def test_a_stream_that_lags_gives_no_command(gazing):
    gazing.now += 2
    for _ in range(8):
        gazing.now += 1
        deliver(gazing, 1, late=3)
    assert gazing.of("prediction") and not gazing.of("command")


def test_one_second_chunks_and_a_fast_replay_give_commands(gazing):
    for _ in range(4):
        gazing.now += 1
        deliver(gazing, 1, late=1)
    assert len(gazing.of("command")) >= 3
    gazing.events.clear()
    deliver(gazing, 10, late=0)
    assert len(gazing.of("command")) >= 8
