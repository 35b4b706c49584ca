import numpy as np
import pytest
from bcid.config.sections import ControlSettings
from bcid.engine.control import Controller


@pytest.fixture
def steering(lab):
    it = lab(trial={"every": 0.04}, classes={"rest": "0"})
    it.play("rest", 1)
    for doing in ("left", "rest", "right") * 3:
        start = it.now
        it.play(doing, 4.25)
        it.ok("label", start=start, stop=start + 4.1, label=doing)
    return it


def test_commands_need_the_threshold_the_dwell_and_the_refractory_period():
    controller = Controller(
        ControlSettings(smoothing=0, threshold=0.8, dwell=0.3, refractory=1), ("go", "rest"), "rest"
    )
    trace = [0.9] * 3 + [0.7] + [0.9] * 20 + [0.0] * 20
    fired = []
    for step, p in enumerate(trace):
        controller.smooth(np.array([p, 1 - p]), step / 8)
        fired += [step] if controller.command() else []
    assert fired == [7, 18]


def test_smoothing_is_an_exponential_average_in_time():
    controller = Controller(ControlSettings(smoothing=0.5), ("a", "b"), None)
    controller.smooth(np.array([0.0, 1.0]), 0.0)
    for step in range(1, 11):
        smoothed = controller.smooth(np.array([1.0, 0.0]), step / 20)
    assert smoothed == pytest.approx([1 - np.exp(-1), np.exp(-1)])


def test_it_predicts_at_the_pace_set_and_rest_gives_no_command(steering):
    assert np.diff([event["onset"] for event in steering.of("prediction")]) == pytest.approx(0.04)
    steering.play("rest", 2)
    steering.events.clear()
    steering.play("rest", 10)
    assert not steering.of("command")
    steering.play("left", 3)
    assert [event["label"] for event in steering.of("command")] == ["left"]


def test_no_window_that_begins_while_it_is_muted_gives_a_command(steering):
    steering.events.clear()
    steering.ok("mute", seconds=4)
    steering.ok("mute", seconds=1)
    steering.play("left", 4)
    steering.play("rest", 3)
    assert steering.of("prediction") and not steering.of("command")
    steering.play("right", 3)
    assert [event["label"] for event in steering.of("command")] == ["right"]


def test_overlapping_windows_are_neither_labels_nor_questions_nor_stored(steering):
    assert steering.n_labels == 9 * 4
    assert np.diff([event["onset"] for event in steering.of("prediction") if event["should_query"]]).min() > 0.99
    assert steering.sessions.handler.store.n_trials() <= 2 * 9 * 4.25
    start = steering.now
    steering.play("left", 2.5)
    first, second = [event["trial_id"] for event in steering.of("prediction") if event["onset"] > start][3:5]
    assert [steering.ok("label", trial_id=name, label="left")["n_labels"] for name in (first, second)] == [37, 37]
    assert steering.error("label", trial_id=second, label="right") == "conflict"


def test_a_span_can_be_repeated_undone_and_rebuilt(steering):
    span = {"start": steering.now, "stop": steering.now + 2.2}
    assert steering.error("label", **span, label="left") == "not_ready"
    steering.play("left", 2.25)
    assert [steering.ok("label", **span, label="left")["n_labels"] for _ in range(2)] == [38, 38]
    assert steering.error("label", start=span["start"], stop=span["start"] + 0.5, label="left") == "no_window"
    steering.start(preprocessing={"band": [9, 20]})
    assert steering.ok("undo", **span)["n_labels"] == 36


def test_it_carries_on_after_a_gap(steering):
    steering.wait(20)
    steering.events.clear()
    steering.play("left", 6)
    assert len(steering.of("prediction")) > 50
