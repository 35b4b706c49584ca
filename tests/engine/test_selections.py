import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from bcid.features.base import unchanged
from bcid.paradigms.baseline import Response
from bcid.paradigms.menus import ClassEvidence, MenuFit, Scatter
from bcid.paradigms.p300.evidence import SEPARATION_PRIOR, SEPARATIONS, FlashEvidence
from bcid.paradigms.selection import PredictedTrial
from bcid.protocol.commands import OpenSelection
from support.signals import P300, SSVEP

OPTIONS = list("ABCD")


def spell(it, name, meant, rounds=6, **fields):
    """Flashes until the selection ends, and gives its event."""
    it.ok("selection", selection_id=name, options=OPTIONS, max_trials=4 * rounds, **fields)
    for option in OPTIONS * rounds:
        it.trial("target" if option == meant else None, lead_in=0.125, selection_id=name, lit=[option])
        if ended := [event for event in it.of("selection") if event["selection_id"] == name]:
            return ended[0]
    raise AssertionError("the selection did not end")


@pytest.fixture
def speller(lab):
    it = lab(task=P300)
    for name, meant in enumerate("BDA"):
        spell(it, f"copy{name}", meant, label=meant, confidence=1.0, rounds=4)
    return it


def flashed(scores, groups, belief=SEPARATION_PRIOR, **fields):
    evidence = FlashEvidence(OpenSelection(selection_id="s", options=OPTIONS, **fields), 1, belief)
    for score, lit in zip(scores, groups, strict=True):
        evidence.add(PredictedTrial(0.0, lit, np.empty(0), 1 / (1 + np.exp([score, -score])), None))
    return evidence


def test_the_posterior_is_bayes_rule_with_level_and_scale_integrated_out():
    groups = list(itertools.combinations(OPTIONS, 2)) * 2 + [("A",)]
    lit = np.array([[option in group for group in groups] for option in OPTIONS])
    scores = np.random.default_rng(0).normal(size=len(groups)) + lit[1]
    level, scale = np.linspace(-8, 8, 161)[:, None, None], np.geomspace(0.1, 10, 100)[:, None]

    def likelihood(means):
        return (np.exp(-(((scores - level) / scale - means) ** 2) / 2) / scale).prod(axis=-1).sum()

    joint = (
        np.array([[likelihood(d * row) for d in SEPARATIONS] for row in lit]) @ SEPARATION_PRIOR * [0.5, 0.3, 0.1, 0.1]
    )
    assert flashed(scores, groups, prior={"A": 0.5, "B": 0.3}).standing().proba == pytest.approx(
        joint / joint.sum(), rel=0.01
    )


@pytest.mark.parametrize(("separation", "scale"), [(0.6, 3.0), (1.5, 0.1)])
def test_confidence_matches_accuracy_however_wrong_the_heads_scale(separation, scale):
    rng, belief, stated = np.random.default_rng(0), SEPARATION_PRIOR, []
    groups = [(option,) for option in OPTIONS] * 4
    for _ in range(400):
        evidence = flashed(scale * rng.normal(separation * np.tile([1, 0, 0, 0], 4)) - 2, groups, belief)
        belief = evidence.next_separation_prior()
        stated.append(evidence.standing().proba)
    assert np.max(stated, axis=1).mean() == pytest.approx(np.mean(np.argmax(stated, axis=1) == 0), abs=0.1)


def test_scores_that_do_not_differ_leave_the_prior():
    assert flashed([0.3] * 3, ["A", "B", "C"], prior={"A": 0.7}).standing().proba == pytest.approx([0.7, 0.1, 0.1, 0.1])


def test_overlapping_windows_count_by_their_new_signal():
    evidence = ClassEvidence(
        OpenSelection(selection_id="s", options=["up", "down"]), ("up", "down"), 2.0, None, Scatter()
    )
    fitted = MenuFit(
        unchanged, SimpleNamespace(response=lambda row, _: Response(row, 0.0, 30.0), class_rates=1, is_rest=False)
    )
    for onset in (0.0, 0.5, 1.0, 1.5, 2.0):
        evidence.add(PredictedTrial(onset, (), np.array([9.0, -9.0]), np.array([0.75, 0.25]), fitted))
    assert evidence.standing().proba == pytest.approx([0.9, 0.1])


def test_copy_spelling_teaches_and_then_selections_stop_early(speller):
    assert speller.n_labels == len(speller.of("prediction")) and not speller.of("label_request")
    for meant in "CA":
        ended = spell(speller, meant, meant)
        assert (ended["choice"], ended["reason"]) == (meant, "confident") and ended["n_trials"] <= 16


def test_one_answer_labels_every_flash_and_one_undo_takes_it_back(lab):
    it = lab(task=P300)
    ended = spell(it, "s", "B", rounds=2, confidence=1.0)
    assert ended["reason"] == "limit" and ended["should_query"]
    assert not any(event["should_query"] for event in it.of("prediction"))
    it.start()
    (request,) = it.ok("pending")["requests"]
    assert request["selection_id"] == "s" and "trial_id" not in request
    assert it.error("label", selection_id="s", label="Z") == "unknown_option"
    assert [it.ok("label", selection_id="s", label="B")["n_labels"] for _ in range(2)] == [8, 8]
    assert [trial["label"] for trial in it.sessions.handler.store.labelled()] == [
        "nontarget",
        "target",
        "nontarget",
        "nontarget",
    ] * 2
    assert it.error("label", selection_id="s", label="C") == "conflict"
    assert it.ok("pending")["requests"] == []
    assert it.ok("undo", selection_id="s")["n_labels"] == 0
    assert it.ok("label", selection_id="s", label="C")["n_labels"] == 8


def test_a_flash_in_flight_after_the_stop_is_predicted_and_labelled_but_decides_nothing(speller):
    before, ended = speller.n_labels, spell(speller, "s", "C")
    speller.ok("label", selection_id="s", label="C")
    assert speller.trial("target", selection_id="s", lit=["C"])["type"] == "prediction"
    assert speller.n_labels == before + ended["n_trials"] + 1
    assert [event for event in speller.of("selection") if event["selection_id"] == "s"] == [ended]


def test_cancel_finish_and_silence_each_end_a_selection_once(lab):
    it = lab(task=P300)
    for name in ("cancelled", "finished", "forgotten"):
        it.ok("selection", selection_id=name, options=OPTIONS, confidence=1.0)
        it.ok("trial", onset=it.now + 1, selection_id=name, lit=["A"])
    for _ in range(2):
        it.ok("cancel", selection_id="cancelled")
        it.ok("finish", selection_id="finished")
    assert [(event["reason"], event["choice"]) for event in it.of("selection")] == [("cancelled", None)]
    it.play(None, 3)
    assert [event["n_trials"] for event in it.of("selection")] == [0, 1]
    it.wait(11)
    assert [event["reason"] for event in it.of("selection")] == ["cancelled", "limit", "limit"]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"options": ["A", "A"]}, "bad_command"),
        ({"options": ["A"]}, "bad_command"),
        ({"prior": {"Z": 1}}, "unknown_option"),
        ({"prior": dict.fromkeys(OPTIONS, 0)}, "bad_command"),
        ({"prior": {"A": -1}}, "bad_command"),
        ({"label": "Z"}, "unknown_option"),
    ],
)
def test_a_bad_selection_is_refused(lab, fields, code):
    assert lab(task=P300).error("selection", **{"selection_id": "s", "options": OPTIONS, **fields}) == code


def test_a_flash_must_name_known_options_of_a_known_selection(lab):
    it = lab(task=P300)
    for _ in range(2):
        it.ok("selection", selection_id="s", options=OPTIONS)
    assert it.error("selection", selection_id="s", options=["X", "Y"]) == "duplicate_id"
    assert it.error("trial", onset=it.now, selection_id="t", lit=["A"]) == "unknown_selection"
    assert it.error("trial", onset=it.now, selection_id="s", lit=["Z"]) == "unknown_option"
    assert it.error("trial", onset=it.now, selection_id="s") == "bad_command"


def test_an_ssvep_menu_maps_options_to_classes_and_can_end_with_no_choice(lab):
    it = lab(task=SSVEP)
    it.teach(["up", "down", "rest"] * 4)
    for doing in ("down", "rest"):
        it.ok("selection", selection_id=doing, options=["yes", "no"], classes={"yes": "up", "no": "down"})
        for _ in range(4):
            it.trial(doing, selection_id=doing)
    assert [event["choice"] for event in it.of("selection")] == ["no", None]
    it.ok("label", selection_id="down", label="no")
    assert {trial["label"] for trial in it.sessions.handler.store.labelled(12)} == {"down"}
