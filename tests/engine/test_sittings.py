import time

import pytest
from bcid.adapters.store.database import StoreError
from support.signals import labels_for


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
    assert shared.ok("label", trial_id="asked", label="left") == {"ok": True, "n_labels": 5, "profile": "anna"}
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


def test_a_returning_persons_sitting_survives_a_restart_exactly(lab):
    steady, restarted = lab(profile="anna"), lab(profile="anna")
    for it in (steady, restarted):
        it.teach(labels_for(50), lead_in=0.25)
        it.ok("session", profile="anna")
    for index, doing in enumerate(labels_for(6)):
        restarted.start()
        first, second = (it.trial(doing, seed=100 + index, label=doing) for it in (steady, restarted))
        assert first["proba"] == pytest.approx(second["proba"], abs=1e-6)


def test_a_marker_from_before_the_sitting_teaches_nobody(lab):
    it = lab()
    it.play("left", 4)
    it.ok("session")
    it.engine.marker("L", it.now - 2, it.now)
    it.play(None, 1)
    assert it.n_labels == 0 and it.of("trial_rejected")[0]["reason"] == "session_ended"


def test_a_retried_session_command_starts_one_sitting(lab):
    it = lab()
    first = it.ok("session", token="t")
    it.start()
    assert it.ok("session", token="t") == first
    assert it.ok("session")["profile"] != first["profile"]


def test_a_sitting_outlasts_a_restart_but_not_half_an_hour(lab, monkeypatch):
    it = lab(profile="anna")
    session = it.ok("session", profile="ben")["session"]
    it.trial("left")
    it.start()
    assert (it.engine.sitting.profile, it.engine.sitting.name) == ("ben", session)
    later = time.time() + 31 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    it.start()
    assert it.engine.sitting.profile == "anna"


def test_naming_another_profile_in_the_configuration_ends_the_sitting(lab):
    it = lab(profile="anna")
    it.teach(["left"])
    it.start(profile="ben")
    assert (it.engine.sitting.profile, it.n_labels) == ("ben", 0)


def test_unused_fresh_profiles_leave_no_litter(lab):
    it = lab()
    for _ in range(3):
        it.ok("session")
    assert len(list((it.folder / "state/profiles").glob("*.sqlite"))) == 1


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/b", ".hidden", "", "a\n", "x" * 200, "a\0"])
def test_a_profile_name_cannot_leave_the_state_directory(lab, name):
    assert lab().error("session", profile=name) == "bad_command"


def test_two_daemons_cannot_open_one_profile(lab, monkeypatch):
    monkeypatch.setattr("bcid.profiles.keeper.LOCK_PATIENCE", 0)
    first = lab(profile="anna")
    elsewhere = {"state_dir": str(first.folder / "state"), "stream": {"name": "other"}}
    with pytest.raises(StoreError, match="in use"):
        lab(profile="anna", **elsewhere)
    second = lab(profile="ben", **elsewhere)
    assert second.error("session", profile="anna") == "bad_profile"
    assert second.trial("left")["profile"] == "ben"
