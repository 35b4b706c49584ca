import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from bcid.storage.database import StoreError
from support.signals import labels_for, stretch


def test_one_persons_trials_never_reach_anothers_model(lab):
    shared, alone = lab(profile="anna", gate={"budget": 1.0}), lab(profile="ben", gate={"budget": 1.0})
    shared.teach(["right"] * 4)
    shared.trial("left", trial_id="asked")
    shared.trial("left", trial_id="both")
    annas = shared.ok("trial", trial_id="in flight", label="left")["session"]
    assert shared.ok("session", profile="ben")["n_labels"] == 0
    assert shared.of("trial_rejected")[-1].items() >= {"reason": "session_ended", "profile": "anna"}.items()
    assert shared.ok("pending")["requests"] == []
    for it in (shared, alone):
        it.trial("right", seed=7, trial_id="both")
    assert shared.ok("label", trial_id="asked", label="left").items() >= {"n_labels": 5, "profile": "anna"}.items()
    assert shared.ok("label", trial_id="both", label="left", session=annas)["profile"] == "anna"
    for ours, theirs in zip(shared.teach(labels_for(5)), alone.teach(labels_for(5)), strict=True):
        assert ours["proba"] == pytest.approx(theirs["proba"], abs=1e-6)
    assert shared.ok("session", profile="anna")["n_labels"] == 6


def test_an_id_that_could_be_anybodys_is_not_guessed_at(lab):
    it = lab(gate={"budget": 0.0})
    it.trial("left", trial_id="1")
    it.ok("session")
    assert it.error("label", trial_id="1", label="left") == "unknown_trial"


def test_a_late_label_for_the_same_person_is_learned(lab):
    it = lab(profile="anna")
    trial_id = it.trial("left")["trial_id"]
    it.ok("session", profile="anna")
    it.ok("label", trial_id=trial_id, label="left")
    assert it.trial("left")["model_version"] == 1


def test_a_returning_persons_session_survives_a_restart_exactly(lab):
    steady, restarted = lab(profile="anna"), lab(profile="anna")
    for it in (steady, restarted):
        it.teach(labels_for(50), lead_in=0.25)
        it.ok("session", profile="anna")
    for index, doing in enumerate(labels_for(6)):
        restarted.start()
        first, second = (it.trial(doing, seed=100 + index, label=doing) for it in (steady, restarted))
        assert first["proba"] == pytest.approx(second["proba"], abs=1e-6)


def test_a_marker_from_before_the_session_teaches_nobody(lab):
    it = lab()
    it.play("left", 4)
    it.ok("session")
    it.engine.marker("L", it.now - 2, it.now)
    it.play(None, 1)
    assert it.n_labels == 0 and it.of("trial_rejected")[0]["reason"] == "session_ended"


def test_a_retried_session_command_starts_one_session(lab):
    it = lab()
    first = it.ok("session", token="t")
    it.start()
    assert it.ok("session", token="t")["session"] == first["session"]
    assert it.ok("session")["profile"] != first["profile"]


def test_a_session_outlasts_a_crash_but_not_half_an_hour(lab, let_pass):
    it = lab(profile="anna")
    session = it.ok("session", profile="ben")["session"]
    it.trial("left")
    it.start()
    assert (it.engine.session.profile, it.engine.session.name) == ("ben", session)
    let_pass(31)
    it.start()
    assert it.engine.session.profile == "anna" and "'ben' ended when the daemon crashed" in it.notices


def test_naming_another_profile_in_the_configuration_ends_the_session(lab):
    it = lab(profile="anna")
    it.teach(["left"])
    it.start(profile="ben")
    assert (it.engine.session.profile, it.n_labels) == ("ben", 0)


def test_unused_fresh_profiles_leave_no_litter(lab):
    it = lab()
    for _ in range(3):
        it.ok("session")
    assert len(list((it.folder / "state/profiles").glob("*.sqlite"))) == 1


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/b", ".hidden", "", "a\n", "x" * 200, "a\0"])
def test_a_profile_name_cannot_leave_the_state_directory(lab, name):
    assert lab().error("session", profile=name) == "bad_command"


def test_two_daemons_cannot_open_one_profile(lab, monkeypatch):
    monkeypatch.setattr("bcid.worker.sessions.LOCK_PATIENCE", 0)
    first = lab(profile="anna")
    elsewhere = {"state_dir": str(first.folder / "state"), "stream": {"name": "other"}}
    with pytest.raises(StoreError, match="in use"):
        lab(profile="anna", **elsewhere)
    second = lab(profile="ben", **elsewhere)
    assert second.error("session", profile="anna") == "bad_profile"
    assert second.teach(["left"])[0]["profile"] not in ("anna", "ben")
    assert "in use" in second.notices and second.ok("session", profile="ben")["n_labels"] == 0


def last(it, kind):
    return it.of(kind)[-1]


@pytest.mark.parametrize("configured", [{"profile": "anna"}, {}])
@pytest.mark.parametrize("named", [{"profile": "ben"}, {}])
def test_a_deliberate_start_takes_the_configured_profile(lab, configured, named):
    it = lab(**configured)
    before = it.ok("session", **named)["profile"]
    it.teach(["left"])
    it.restart()
    now = it.teach(["right"])[0]["profile"]
    assert now != before and now == configured.get("profile", now) and it.n_labels == 1
    assert f"send `session` with the profile {before!r}" in it.notices
    assert it.ok("session", profile=before)["n_labels"] == 1


def test_the_configured_persons_session_outlasts_a_deliberate_restart(lab):
    it = lab(profile="anna")
    it.ok("mode", mode="practice")
    session = it.trial("left")["session"]
    it.restart()
    assert it.teach(["left"])[0]["session"] == session and it.n_labels == 0 and not it.notices


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"profile": "damaged"}, "bad_profile"),
        ({"profile": "Anna"}, "bad_profile"),
        ({"profile": "bem", "create": False}, "unknown_profile"),
        ({"profile": "Ben Smith"}, "bad_command"),
        ({"subject": "ben"}, "bad_command"),
    ],
    ids=str,
)
def test_after_a_refused_session_nobodys_profile_is_taught(lab, fields, code):
    it = lab(profile="anna")
    it.teach(["left"])
    (it.folder / "state/profiles/damaged.sqlite").write_text("x" * 5000)
    assert it.error("session", **fields) == code
    assert last(it, "session_ended").items() >= {"profile": "anna", "reason": "refused"}.items()
    fresh = it.teach(["right", "right"])[0]["profile"]
    it.start()
    assert it.teach(["right"])[0]["profile"] == fresh != "anna" and "does not know who" in it.notices
    assert it.ok("session", profile="anna")["n_labels"] == 1 and not it.notices
    assert {each["name"] for each in it.ok("profiles")["profiles"]} == {"anna", "damaged", fresh}


def test_with_no_store_for_the_next_person_trials_are_refused_until_there_is_one(lab, let_pass):
    it = lab(profile="anna")
    connection = it.sessions.handler.store.connection
    connection.execute("PRAGMA query_only = ON")
    it.teach(["left"])
    assert it.error("session", profile="ben") == "bad_profile"
    let_pass(1, it)
    assert it.error("trial", label="right") == "no_session"
    connection.execute("PRAGMA query_only = OFF")
    let_pass(1, it)
    assert it.teach(["right"])[0]["profile"] not in ("anna", "ben")
    assert it.ok("session", profile="anna")["n_labels"] == 1


@pytest.mark.parametrize(
    ("ahead", "named"),
    [(-2.0, {}), (1.0, {}), (-2.0, {"trial_id": "t"}), (0.0, {"trial_id": "t"}), (None, {"trial_id": "t"})],
)
def test_a_trial_that_is_sent_again_after_the_next_session_teaches_nobody(lab, ahead, named):
    it = lab(profile="anna")
    it.play("left", 3)
    trial = {"label": "left", **named, **({} if ahead is None else {"onset": it.now + ahead})}
    it.ok("trial", **trial)
    it.ok("session", profile="ben")
    assert it.error("trial", **trial) == "session_ended"
    it.play("right", 3)
    assert it.n_labels == 0


def test_a_window_that_begins_before_the_session_is_refused(lab):
    it = lab(trial={"start": -0.5})
    it.play(None, 3)
    it.ok("session", profile="ben")
    assert it.error("trial", onset=it.now + 0.25) == "session_ended"
    assert it.trial("left", lead_in=0.5)["type"] == "prediction"


def test_no_sample_from_before_a_session_reaches_its_profile_or_its_predictions(lab):
    after, alone = (lab(profile=name, preprocessing={"band": [0.2, 30]}) for name in ("anna", "ben"))
    after.push(stretch("left", 10, 0) + 1000)
    after.ok("session", profile="ben")
    after.now -= 0.5  # Anna's last samples were still on their way.
    after.push(stretch("left", 0.49, 0) + 1000)
    after.now += 0.5 - 63 / 128
    first, second = (it.teach(["right"], lead_in=0.5)[0] for it in (after, alone))
    assert first["proba"] == pytest.approx(second["proba"], abs=0.01)
    with closing(sqlite3.connect(after.folder / "state/profiles/ben.sqlite")) as store:
        stored = np.frombuffer(b"".join(blob for (blob,) in store.execute("SELECT samples FROM signal")), "<f4")
    assert len(stored) and (stored > 500).mean() < 0.01


@pytest.mark.parametrize("then", ["ben", "anna"])
def test_a_label_that_could_mean_two_trials_is_refused(lab, let_pass, then):
    it = lab(profile="anna", gate={"budget": 0.0})
    first = it.trial("left", trial_id="t1")["session"]
    it.trial("left", trial_id="t2", label="left")
    it.trial("left", trial_id="t3")
    it.ok("session", profile=then)
    second = it.trial("right", trial_id="t1")["session"]
    for name in ("t2", "t3"):
        it.trial("right", trial_id=name)
    assert it.error("label", trial_id="t1", label="left") == it.error("skip", trial_id="t1") == "ambiguous"
    assert it.error("label", trial_id="t2", label="left") == it.error("undo", trial_id="t2") == "ambiguous"
    assert it.ok("label", trial_id="t2", label="right")["profile"] == then
    assert it.ok("label", trial_id="t1", label="left", session=first)["profile"] == "anna"
    assert it.ok("label", trial_id="t1", label="right", session=second)["profile"] == then
    let_pass(61)
    assert it.ok("label", trial_id="t3", label="right")["profile"] == then


def test_a_label_marker_means_the_trial_that_a_marker_last_gave_its_id(lab):
    it = lab(profile="anna")
    for name in ("by marker", "by command"):
        it.trial("left", trial_id=name)
    it.ok("session", profile="ben")
    it.play(None, 1)
    it.engine.marker('{"type": "trial", "trial_id": "by marker"}', it.now, it.now)
    it.ok("trial", trial_id="by command")
    for name in ("by marker", "by command"):
        it.engine.marker(json.dumps({"type": "label", "trial_id": name, "label": "right"}), it.now, it.now)
    it.play("right", 2)
    assert it.n_labels == 1 and it.ok("session", profile="anna")["n_labels"] == 0


def test_the_label_of_a_refused_trial_does_not_go_to_the_person_before(lab):
    it = lab(profile="anna", gate={"threshold": 0.0})
    it.trial("left", trial_id="t1")
    it.ok("session", profile="ben")
    assert it.error("trial", trial_id="t1", onset=1.7e9) == "clock"
    assert it.error("label", trial_id="t1", label="right") == "unknown_trial"


def test_a_break_ends_the_session_and_says_how_to_take_it_up(lab, let_pass):
    it = lab()
    profile = it.teach(["left"])[0]["profile"]
    for minutes in (0, 29, 0.5):
        let_pass(minutes, it)
    assert not it.of("session_ended")
    let_pass(1, it)
    ended = last(it, "session_ended")
    assert (ended["profile"], ended["reason"]) == (profile, "idle") and ended["message"] in it.notices
    assert f"send `session` with the profile {profile!r}" in ended["message"]
    let_pass(90, it)
    assert len(it.of("session_ended")) == 1 and it.ok("session", profile=profile)["n_labels"] == 1


def test_somebody_who_never_began_does_not_keep_the_chair(lab, let_pass):
    it = lab(profile="anna")
    it.ok("session", profile="ben")
    let_pass(20)
    it.start()
    let_pass(11, it)
    assert it.trial("left")["profile"] not in ("anna", "ben")


@pytest.mark.parametrize("settings", [{"trial": {"every": 0.5}}, {}], ids=["continuous", "cued"])
def test_a_cap_on_the_table_keeps_no_session_open(lab, let_pass, settings):
    it = lab(**settings)
    it.ok("session", profile="anna")
    it.trial("left")
    it.push(np.zeros((256, 4), np.float32))
    for _ in range(4):
        it.ok("trial", label="left")
        it.push(np.zeros((256, 4), np.float32))
        let_pass(10, it)
    assert it.of("trial_rejected") and last(it, "session_ended")["profile"] == "anna"


def test_the_configured_person_comes_back_from_a_break_to_the_same_frozen_model(lab, let_pass):
    it = lab(profile="anna")
    it.teach(labels_for(6))
    it.ok("mode", mode="frozen")
    before = it.trial("left", seed=9, label="left")
    let_pass(0, it)
    let_pass(31, it)
    after = it.trial("left", seed=9)
    assert after["session"] != before["session"] and after["profile"] == "anna"
    assert after["model_version"] == 6 and after["proba"] == pytest.approx(before["proba"], abs=1e-4)


@pytest.mark.parametrize("how", ["crash", "stop"])
def test_the_last_persons_damaged_profile_is_reported_and_keeps_nobody_out(lab, how):
    it = lab(profile="anna")
    it.ok("session", profile="ben")
    it.teach(["left"])
    it.close(on_purpose=how == "stop")
    (path := it.folder / "state/profiles/ben.sqlite").write_bytes(damaged := b"x" * 5000)
    it.start()
    assert "ben.sqlite is damaged" in it.notices and path.read_bytes() == damaged
    # After a crash, Ben is probably still in the chair.
    assert (it.teach(["left"])[0]["profile"] == "anna") == (how == "stop")


def test_an_undone_skip_is_open_again_with_its_prediction_also_after_a_restart(lab):
    it = lab(gate={"threshold": 0.0})
    predicted = it.trial("left", trial_id="t")
    it.ok("selection", selection_id="s", options=["left", "right"], max_trials=1)
    it.trial("left", selection_id="s")
    for target in ({"trial_id": "t"}, {"selection_id": "s"}):
        assert it.ok("skip", **target)["effect"] == "skipped"
    it.wait(100)
    assert it.ok("pending")["requests"] == it.ok("review")["trials"] == []
    for target in ({"trial_id": "t"}, {"selection_id": "s"}):
        assert [it.ok("undo", **target)["effect"] for _ in range(2)] == ["undone", "nothing"]
    it.start()
    trial, selection = it.ok("pending")["requests"]
    assert (trial["proba"], trial["onset"]) == (predicted["proba"], predicted["onset"])
    assert (selection["proba"], selection["options"]) == (last(it, "selection")["proba"], ["left", "right"])
    assert len(it.of("label_request")) == 4 and len(it.ok("review")["trials"]) == 1


def test_the_reply_to_a_label_says_what_it_teaches(lab):
    it = lab()
    for mode, effect in (("learn", "learned"), ("practice", "practice"), ("frozen", "held")):
        it.ok("mode", mode=mode)
        it.trial("left", trial_id=mode)
        assert it.ok("label", trial_id=mode, label="left")["effect"] == effect
    assert it.ok("label", trial_id="learn", label="left")["effect"] == "repeated"
    it.ok("selection", selection_id="s", options=["left", "right"])
    it.ok("cancel", selection_id="s")
    assert it.ok("label", selection_id="s", label="left")["effect"] == "unused"


def test_a_label_that_could_mean_a_trial_cut_off_by_the_change_is_refused(lab):
    it = lab(profile="anna")
    it.trial("left")
    it.ok("trial", trial_id="t1")
    it.ok("session", profile="ben")
    it.trial("right", trial_id="t1")
    assert it.error("label", trial_id="t1", label="left") == "ambiguous"


def test_a_late_label_reaches_the_person_who_was_configured_before(lab):
    it = lab(profile="anna")
    annas = it.trial("left", trial_id="t1")["session"]
    it.restart(profile="ben")
    it.trial("right", trial_id="t1")
    assert it.error("label", trial_id="t1", label="left") == "ambiguous"
    assert it.ok("label", trial_id="t1", label="left", session=annas)["profile"] == "anna"


def test_the_last_cued_trial_is_known_again_after_a_long_wait_for_its_reply(lab):
    it = lab(profile="anna")
    for name in ("t1", "t2"):
        it.ok("trial", trial_id=name, label="left")
    it.ok("session", profile="ben")
    it.play("right", 20)
    assert it.error("trial", trial_id="t2", label="left") == "session_ended"
    assert it.ok("trial", trial_id="t1", label="left")


def test_a_span_that_names_another_person_is_refused(lab):
    it = lab(profile="anna", trial={"every": 0.5})
    it.play("left", 6)
    span = {"start": it.now - 5, "stop": it.now - 1, "label": "left"}
    assert it.error("label", **span, profile="ben") == "wrong_profile"
    assert it.ok("label", **span, profile="anna")["n_labels"]


def test_practice_outlasts_the_configured_persons_break(lab, let_pass):
    it = lab(profile="anna")
    it.ok("mode", mode="practice")
    session = it.trial("left")["session"]
    let_pass(0, it)
    let_pass(31, it)
    assert it.teach(["left"])[0]["session"] != session and it.n_labels == 0
