"""Amplifiers in real time whose stamps leave the clock, and a live trigger line."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pylsl
import tomli_w
from bcid.io.recordings import Recording
from bcid.simulation.amplifier import Amplifier
from bcid.simulation.faults import Faults
from support import wait_for
from support.commands import bcid
from support.live import Outlet
from support.paths import describe
from support.signals import CHANNELS, MOTOR, RATE, SSVEP, stretch

GAZES = ["up", "down", "rest"] * 20
SECONDS = 0.7
FAULTS = [
    Faults(rate_error=0.02, counts_samples=True, jumps=((0, 0.7),)),
    Faults(jumps=((2.0, 3.0), (4.5, -3.0))),
]


def gazing():
    """Each gaze lasts one window, so a window that is 0.7 or 3 s off shows another."""
    data = np.concatenate([stretch(gaze, SECONDS, seed) for seed, gaze in enumerate(GAZES)])
    starts = np.arange(len(GAZES)) * round(SECONDS * RATE) / RATE
    return Recording(describe(CHANNELS, RATE), data, np.arange(len(data)) / RATE, []), starts


def test_trials_get_their_own_samples_when_the_stamps_drift_or_jump_ahead(daemon):
    def play(it, faults):
        (recording, starts), expected = gazing(), {}
        with Amplifier(recording, it.stream, faults=faults, autostart=False) as amplifier:
            it.expect("status", stream="live")
            amplifier.start()
            for index in (1, 3, 4, 6, 7):
                wait_for(lambda index=index: amplifier.now() >= starts[index])
                expected[it.ask("trial", onset=amplifier.lsl_time(starts[index]))["trial_id"]] = GAZES[index]
            outcomes = [it.expect("prediction", "trial_rejected", trial_id=name) for name in expected]
        assert [event.get("label") for event in outcomes] == list(expected.values()), outcomes
        it.expect("status", where=lambda event: "timed by their arrival" in event["message"])

    task = {**SSVEP, "trial": {"start": 0.0, "stop": SECONDS}}
    with ThreadPoolExecutor() as pool:
        list(pool.map(play, [daemon(task=task).launch() for _ in FAULTS], FAULTS))


def test_check_and_streams_name_stamps_that_are_off_the_clock(tmp_path):
    (config := tmp_path / "bcid.toml").write_text(tomli_w.dumps(MOTOR))
    ahead, behind = (f"amp-{uuid.uuid4().hex}" for _ in range(2))
    with ExitStack() as stack:
        stack.enter_context(Amplifier(gazing()[0], ahead, faults=FAULTS[0]))
        stack.enter_context(Amplifier(gazing()[0], behind, faults=replace(FAULTS[0], jumps=((0, -2.0),))))
        checked = bcid("check", config, "--live", "--seconds", 5, "--set", f"stream.name={ahead}", code=1)
        listed = bcid("streams", "--seconds", 0.5)
    assert "s in the future" in " ".join(checked.split()) and "see clock above" in checked
    assert all(problem in " ".join(listed.split()) for problem in ("s in the future", "s in the past"))


def test_markers_that_jump_ahead_start_no_trials_and_are_named(daemon):
    it = daemon()
    it.write_config(markers={"name": f"{it.stream}-cues"})
    with Amplifier(gazing()[0], it.stream, marker_name=f"{it.stream}-cues") as amplifier:
        it.launch().expect("status", stream="live", markers="live")
        wait_for(lambda: len(it.ask("signal").get("microvolts", [[]])[0]) > RATE / 4)
        for n_labels in (3, 6, 9):
            for earlier in (0.02, 0.01, 0.0):
                amplifier.mark("L", amplifier.now() - earlier)
            it.expect("model_updated", where=lambda event, n_labels=n_labels: event["n_labels"] >= n_labels)
        amplifier.mark("R", wrong := amplifier.now() + 0.5)
        assert "in the future" in it.expect("status", fault="clock")["message"]
        amplifier.mark("L", last := amplifier.now())
        it.expect("prediction", where=lambda event: abs(event["onset"] - amplifier.lsl_time(last)) < 1e-3)
        trial_id = it.ask("trial", onset=amplifier.lsl_time(wrong + 0.01))["trial_id"]
        assert it.expect("prediction", trial_id=trial_id) and it.ask("status")["fault"] is None
    assert sum(event["type"] == "prediction" for event in it.events) == 11


def test_markers_that_are_ahead_from_the_start_are_rejected_and_late_eeg_is_named(daemon):
    it = daemon()
    it.write_config(markers={"name": f"{it.stream}-cues"})
    late = daemon()
    with (
        Amplifier(gazing()[0], it.stream, marker_name=f"{it.stream}-cues") as amplifier,
        Amplifier(gazing()[0], late.stream, faults=Faults(jumps=((0, -2.0),))),
    ):
        late.launch()
        it.launch().expect("status", stream="live", markers="live")
        amplifier.mark('{"type": "trial", "trial_id": "early", "label": "left"}', amplifier.now() + 3)
        assert "`trial` command" in it.expect("trial_rejected", trial_id="early", reason="clock")["message"]
        assert "in the future" in it.expect("status", fault="clock")["message"]
        amplifier.mark("R", amplifier.now() + 0.3)
        it.expect("model_updated", n_labels=1)
        assert it.ask("status")["fault"] is None
        late.expect("status", where=lambda event: "s in the past, or arrives that late" in event["message"])
    assert sum(event["type"] == "prediction" for event in it.events) == 1


def test_a_trigger_line_that_idles_high_is_named_and_the_mask_gives_its_trials(daemon):
    line = 0xFF00 + np.repeat([0, 1, 9, 1, 2, 1, 0, 0], RATE)
    task = {**MOTOR, "classes": {"left": "1", "right": "2"}}
    plain, masked = daemon(task=task).launch(), daemon(task=task, stream={"trigger_mask": 0xFF}).launch()
    for it in (plain, masked):
        it.outlet = Outlet(it.stream, (*CHANNELS, "TRG"))
        it.expect("status", stream="live")
        start = it.outlet.now = pylsl.local_clock()
        it.outlet.push(np.column_stack((stretch(None, 8, 0), line)).astype(np.float32))
    assert "stream.trigger_mask = 0xFF" in plain.expect("status", fault="trigger")["message"]
    masked.expect("prediction", where=lambda event: event["onset"] > start + 4.5)
    assert [round(event["onset"] - start, 2) for event in masked.events if event["type"] == "prediction"] == [1, 4, 5]
