"""`discard`, `infer` and typed text, through the engine and a real store."""

import numpy as np
import pytest
from support.commands import bcid
from support.keyboard import EIGHT, press
from support.live import probabilities
from support.signals import P300, labels_for, stretch
from support.speller import spell

SECRET = "MY SECRET ÄÖ"


def stored(it):
    return it.sessions.handler.store


def probe(it):
    """What the model makes of fixed rows."""
    rows = np.random.default_rng(0).standard_normal((3, it.sessions.handler.trainer._width))
    return it.engine.session.decoder.model.snapshot.predict_proba(rows)


def test_a_trial_discarded_before_its_prediction_is_rejected_and_loses_its_cue(lab):
    it = lab()
    it.play(None, 2)
    it.ok("trial", trial_id="t", onset=it.now, label="left")
    assert it.ok("discard", trial_id="t")["effect"] == "discarded"
    it.push(stretch("left", 1, 0))
    assert it.outcome("t")["reason"] == "discarded" and it.n_labels == 0
    assert it.ok("discard", trial_id="t") and it.error("label", trial_id="t", label="left") == "rejected"
    assert it.error("discard", trial_id="other") == "unknown_trial"


@pytest.mark.parametrize("mode", ["learn", "frozen"])
def test_a_trial_discarded_later_is_unlearned_for_good(lab, mode):
    it = lab(profile="ann", gate={"threshold": 0.0})
    cued, free = it.teach(labels_for(5), lead_in=0.5)[1]["trial_id"], it.trial("left")["trial_id"]
    it.ok("mode", mode=mode)
    before = probe(it)
    assert it.ok("suggest")["trial_ids"] == [free]
    for name in (cued, free):
        it.ok("discard", trial_id=name)
    after = probe(it)
    assert it.n_labels == 4 and not np.allclose(before, after)
    assert it.ok("undo", trial_id=free)["effect"] == "nothing"
    assert not it.ok("suggest")["trial_ids"] and not it.ok("pending")["requests"]
    it.start()
    np.testing.assert_allclose(probe(it), after)
    it.restart(preprocessing={"band": [7, 28]})
    assert it.n_labels == len(stored(it).adapted_trials(100, 100)) == 4
    assert [trial["row"] for trial in stored(it).trials(1) if trial["id"] in (cued, free)] == [None, None]


def test_a_discarded_selection_ends_and_takes_no_more_trials_or_labels(lab):
    it = lab(task=EIGHT, profile="ann")
    press(it, None, 0)
    it.ok("selection", selection_id="s", options=["k0", "k1"], label="k0", confidence=1)
    press(it, "k0", 1, selection_id="s")
    it.ok("trial", trial_id="running", onset=it.now, selection_id="s")
    it.ok("discard", selection_id="s")
    assert it.of("selection")[-1]["reason"] == "cancelled" and it.outcome("running")["reason"] == "discarded"
    it.start()
    assert press(it, "k0", 2, selection_id="s")["reason"] == "discarded"
    assert it.n_labels == 0 and it.error("label", selection_id="s", label="k0") == "rejected"


def test_an_inference_teaches_but_is_no_label_and_yields_to_one(lab):
    it = lab(task=P300, profile="ann")
    choice = spell(it, "E", 1, rounds=2, confidence=1, stray=0.3)["choice"]

    def response():
        return it.engine.session.decoder.model.for_selections.mean

    assert it.error("infer", selection_id="1", weights={"Z": 2}) == "unknown_option"
    assert it.error("infer", selection_id="1", weights={"A": 0}) == "bad_command"
    before, other = response(), "A" if choice != "A" else "B"
    assert it.ok("infer", selection_id="1", weights={choice: 0.01, other: 100})["effect"] == "inferred"
    taught, tally = response(), it.engine.session.tally
    assert not np.allclose(taught, before) and (tally.n_inferred, tally.n_labels, tally.n_right) == (1, 0, 0)
    assert "Inferred: 1 selections" in bcid("profile", "show", "ann", "--state-dir", it.folder / "state")
    it.ok("mode", mode="frozen")
    it.ok("infer", selection_id="1", weights={})
    it.start()
    np.testing.assert_allclose(response(), taught)
    it.ok("mode", mode="learn")
    it.ok("label", selection_id="1", label="E")
    labelled = response()
    assert it.ok("infer", selection_id="1", weights={choice: 0.01})["effect"] == "unused"
    assert it.engine.session.tally.n_inferred == 0
    np.testing.assert_array_equal(response(), labelled)


def test_inferences_raise_a_weak_keyboards_probability_of_the_right_key(lab):
    def right(infers):
        it, keys, found = lab(task=EIGHT), list(EIGHT["classes"]), []
        press(it, None, 0)
        press(it, "k0", 1, size=1.5, label="k0")
        for number, key in enumerate(keys * 2):
            it.ok("selection", selection_id=str(number), options=keys, max_trials=1)
            found.append(press(it, key, number + 2, size=1.5, selection_id=str(number)))
            it.ok("infer", selection_id=str(number), weights={key: 20} if infers else {})
        return probabilities(found[8:]).diagonal().mean()

    assert right(True) > right(False) + 0.005


def test_text_reaches_its_own_person_only_and_is_erased_with_them(lab):
    it = lab(profile="ann")
    anns, state = it.engine.session.name, ("--state-dir", it.folder / "state")

    def save(revision, text, part=0):
        return it.ask("save_text", session=anns, text_id="t", part=part, revision=revision, text=text)

    save(3, " TOO", part=1), save(2, SECRET), save(1, "a late retry")
    assert it.ok("texts", session=anns)["texts"] == [f"{SECRET} TOO"]
    bobs = it.ok("session", profile="bob")["session"]
    assert save(4, " AS WELL", part=1)["ok"] and it.ok("texts", session=bobs)["texts"] == []
    assert it.error("texts", session=anns) == "session_ended"
    assert it.error("save_text", session="other", text_id="t", revision=1, text="x") == "session_ended"
    assert it.ok("texts", session=it.ok("session", profile="ann")["session"])["texts"] == [f"{SECRET} AS WELL"]
    assert f"{SECRET} AS WELL" in bcid("profile", "text", "ann", *state) and "SECRET" not in str(it.events)
    bcid("profile", "text", "ann", "--out", out := it.folder / "typed.txt", *state)
    assert out.read_text(encoding="utf-8") == f"{SECRET} AS WELL\n"
    out.unlink()

    def holders():
        return [file for file in it.folder.rglob("*") if file.is_file() and b"SECRET" in file.read_bytes()]

    it.close()
    assert holders()
    bcid("profile", "delete", "ann", "--yes", *state)
    assert not holders()


def test_a_fresh_profile_that_holds_only_text_is_kept(lab):
    it = lab()
    fresh = it.engine.session
    it.ok("save_text", session=fresh.name, text_id="t", revision=1, text=SECRET)
    it.ok("session", profile="bob")
    assert SECRET in bcid("profile", "text", fresh.profile, "--state-dir", it.folder / "state")
