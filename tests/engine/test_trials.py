import numpy as np
import pytest
from support.signals import CHANNELS, P300, labels_for, stretch


def test_a_prediction_has_the_documented_fields(lab):
    prediction = lab().trial("left", trial_id="a")
    proba = np.array(list(prediction["proba"].values()))
    assert list(prediction["proba"]) == ["left", "right"]
    assert proba.sum() == pytest.approx(1)
    assert prediction["entropy"] == pytest.approx(-(proba * np.log2(proba)).sum())
    assert {"seq", "time", "profile", "session", "onset", "label", "should_query", "model_version"} <= set(prediction)


def test_it_learns_classes_whose_names_say_nothing(lab):
    it = lab(task={"paradigm": "motor_imagery", "classes": {"a": "1", "b": "2"}, "trial": {"start": 0, "stop": 1}})
    name = {"left": "a", "right": "b"}
    for doing in labels_for(12):
        it.ok("label", trial_id=it.trial(doing)["trial_id"], label=name[doing])
    test = labels_for(20, seed=1)
    assert np.mean([it.trial(doing)["label"] == name[doing] for doing in test]) >= 0.9


def test_a_single_labelled_trial_gives_no_opinion_out_of_rounding_errors(lab):
    task = {"paradigm": "motor_imagery", "classes": {"a": "1", "b": "2"}, "trial": {"start": 0, "stop": 1}}
    seconds = []
    for seed in range(1, 5):
        it = lab(task=task)
        it.trial("left", seed=seed, label="a")
        seconds.append(it.trial("left", seed=9)["proba"]["a"])
    assert np.ptp(seconds) < 0.01


def test_the_onset_decides_the_window_whether_announced_early_or_late(lab):
    it = lab()
    it.teach(labels_for(6))
    it.ok("mode", mode="frozen")
    onset = it.now + 1
    it.ok("trial", trial_id="early", onset=onset)
    it.play("left", 8)
    it.ok("trial", trial_id="late", onset=onset)
    it.ok("trial", trial_id="overlapping", onset=onset + 0.25)
    assert it.outcome("late")["proba"] == pytest.approx(it.outcome("early")["proba"])
    assert it.outcome("overlapping")["proba"] != it.outcome("early")["proba"]
    assert it.outcome("late")["age"] == pytest.approx(6, abs=0.02)
    assert it.outcome("early")["age"] < 0.3


def test_the_delay_is_added_to_every_onset(lab):
    plain, delayed = lab(), lab(markers={"delay": 0.5})
    for it, onset in ((plain, 2.5), (delayed, 2.0)):
        it.ok("trial", trial_id="t", onset=it.now + onset)
        it.play("left", 5, seed=3)
    assert delayed.outcome("t")["proba"] == pytest.approx(plain.outcome("t")["proba"])


def test_a_known_id_is_a_retry_or_an_error_also_after_a_restart(lab):
    it = lab()
    onset = it.trial("left", trial_id="a")["onset"]
    for _ in range(2):
        assert it.ok("trial", trial_id="a", onset=onset)["trial_id"] == "a"
        assert it.error("trial", trial_id="a", onset=onset + 1) == "duplicate_id"
        it.wait(10)
        it.start()
    assert len(it.of("prediction", "trial_rejected")) == 1


def test_a_trial_without_signal_is_rejected_within_five_seconds(lab):
    it = lab()
    it.ok("trial", trial_id="a")
    it.wait(1 + 4.9)
    assert it.outcome("a")["reason"] == "no_signal"
    assert it.error("label", trial_id="a", label="left") == "rejected"


def test_spoiled_signal_is_rejected_and_never_learned_from(lab):
    it = lab()
    it.play(None, 3)
    it.ok("trial", trial_id="a", onset=it.now, label="left")
    it.play("left", 0.5)
    it.wait(2)
    it.play("left", 4)
    assert it.outcome("a")["reason"] == "gap"
    assert it.n_labels == 0
    assert it.trial("left")["type"] == "prediction"


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"onset": 1.8e9}, "clock"),
        ({"onset": 0.0}, "clock"),
        ({"label": "up"}, "unknown_class"),
        ({"lit": ["A"]}, "bad_command"),
    ],
)
def test_a_bad_trial_changes_nothing(lab, fields, code):
    it = lab()
    assert it.error("trial", trial_id="a", **fields) == code
    assert it.trial("left", trial_id="a")["type"] == "prediction"


def test_p300_needs_an_onset(lab):
    assert lab(task=P300).error("trial") == "onset_required"


def test_waiting_trials_are_bounded(lab, monkeypatch):
    monkeypatch.setattr("bcid.engine.trial_queue.MAX_WAITING", 3)
    it = lab()
    assert [it.ask("trial")["ok"] for _ in range(4)] == [True, True, True, False]


def test_markers_start_trials_and_class_markers_teach(lab):
    it = lab(classes={"left": [2], "right": "R"}, markers={"trial": ["go"]})
    for text in ("2.000", "go", "chatter", "{not json", '{"type": "session"}', '{"type": "trial", "trial_id": "j"}'):
        it.engine.marker(text, it.now + 1, it.now)
        it.play("left", 2.5)
    cued, _, from_json = it.of("prediction")
    assert not cued["should_query"] and cued["model_version"] == 0
    assert it.n_labels == 1
    assert from_json["trial_id"] == "j" and from_json["session"] == cued["session"]


def test_an_event_in_both_a_trigger_channel_and_a_marker_stream_is_one_trial(lab):
    it = lab(classes={"left": 1, "right": 2})
    it.connect(channels=(*CHANNELS, "TRIGGER"))
    data = stretch("left", 6, 0, channels=it.channels)
    data[:, -1] = 0
    data[128:133, -1], data[384:389, -1] = 1, 2
    start = it.now
    it.engine.marker("1", start + 1.01, it.now)
    it.push(data)
    assert [event["onset"] - start for event in it.of("prediction")] == pytest.approx([1.01, 3.0])
    assert it.n_labels == 2


def test_one_cue_is_one_label_however_it_is_repeated(lab):
    it = lab()
    onset = it.now + 1
    for text in ("L", "L", "R"):
        it.engine.marker(text, onset, it.now)
    it.ok("trial", onset=onset, label="left")
    it.play("left", 3)
    assert it.n_labels == 1 and [event["reason"] for event in it.of("trial_rejected")] == ["conflict"]


def test_a_label_in_a_retried_trial_counts(lab):
    it = lab()
    done = it.trial("left")
    it.ok("trial", trial_id=done["trial_id"], onset=done["onset"], label="left")
    waiting = {"trial_id": "w", "onset": it.now}
    it.ok("trial", **waiting)
    it.ok("trial", **waiting, label="left")
    assert it.error("trial", **waiting, label="right") == "conflict"
    it.ok("mode", mode="practice")
    it.play("left", 2)
    assert it.n_labels == 2


def test_an_amplifier_that_returns_at_another_scale_is_measured_anew(lab):
    it = lab()
    it.teach(labels_for(6))
    it.connect()
    it.ok("trial", trial_id="volts", onset=it.now + 2)
    it.push(stretch("right", 4, 0) * 1e-6)
    assert it.outcome("volts")["label"] == "right"


def test_a_label_marker_may_come_before_the_prediction(lab):
    it = lab()
    it.engine.marker('{"type": "trial", "trial_id": "j"}', it.now + 1, it.now)
    it.engine.marker('{"type": "label", "trial_id": "j", "label": "left"}', it.now + 1, it.now)
    it.play("left", 3)
    assert it.n_labels == 1


def test_a_marker_in_unix_time_gets_a_clock_error(lab):
    it = lab()
    it.engine.marker("L", 1.8e9, it.now)
    assert [event["reason"] for event in it.of("trial_rejected")] == ["clock"]


def test_a_stream_that_returns_with_other_channels_is_matched_by_name_or_refused(lab):
    it = lab()
    it.teach(labels_for(10))
    it.connect(channels=("Pz", "C4", "Oz", "Cz", "C3"))
    assert [it.trial(doing)["label"] for doing in ("left", "right")] == ["left", "right"]
    for other in ({"channels": ("C3", "Cz", "Oz")}, {"rate": 256, "channels": ("C3", "Cz", "C4", "Pz")}):
        it.connect(**other)
        trial_id = it.ok("trial", label="left")["trial_id"]
        it.play("left", 6)
        assert it.outcome(trial_id)["reason"] == "stream_mismatch"
    it.connect(rate=128)
    assert it.n_labels == 10
    assert it.trial("right")["label"] == "right"


def test_a_profile_without_labels_takes_up_another_montage(lab):
    it = lab()
    it.trial("left")
    it.connect(rate=256, channels=("C3", "C4"))
    assert all(event["type"] == "prediction" for event in it.teach(labels_for(4)))


FAULTY_FEATURES = """
import numpy as np
from bcid.features.base import Extractor

class Faulty(Extractor):
    def summarize(self, window):
        if window[0].std() > 1.5 * window[2].std():
            raise RuntimeError("no")
        return np.log(window.var(1))
"""
FAULTY_HEAD = """
from bcid import BayesianLDA

class Faulty(BayesianLDA):
    def partial_fit(self, X, y, classes=None):
        if 0 in y:
            raise RuntimeError("no")
        return super().partial_fit(X, y, classes)
"""


def test_an_extractor_that_raises_costs_that_trial(lab, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_FEATURES)
    it = lab(features={"extractor": str(tmp_path / "faulty.py")})
    failed, fine = it.teach(["left", "right"])
    assert failed["reason"] == "plugin_error" and "RuntimeError" in failed["message"]
    assert fine["type"] == "prediction" and it.n_labels == 1


def test_a_head_that_raises_loses_no_stored_label(lab, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_HEAD)
    it = lab(model={"head": f"{tmp_path}/faulty.py:Faulty"})
    assert all(event["type"] == "prediction" for event in it.teach(labels_for(10)))
    it.start(model={"head": "lda"})
    assert it.n_labels == 10
    assert it.trial("left")["label"] == "left"
