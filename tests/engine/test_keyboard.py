"""A phase-coded keyboard through the engine and the store."""

import numpy as np
import pytest
from bcid.config.loading import merge
from bcid.errors import ConfigError
from support.keyboard import EIGHT, keyboard, looking, press
from support.live import probabilities
from support.signals import RATE

EARLY = merge(EIGHT, {"trial": {"earliest": 0.25}, "profile": "ann"})
KEYS = list(EIGHT["classes"])


def calibrated(lab, task=EARLY, n_trials=16):
    it = lab(task=task)
    it.push(looking(task, None, 99, 2))
    for seed in range(n_trials):
        press(it, KEYS[3 * seed % 8], seed, **({"label": KEYS[3 * seed % 8]} if seed < 6 else {}))
    return it


def model_of(it):
    decoder = it.engine.session.decoder
    return np.array([decoder.decode(looking(EIGHT, key, 7, 1)[16:].T.astype(float)).proba for key in ("k1", None)])


def test_a_clear_trial_ends_early_and_what_follows_teaches_nothing(lab):
    models = []
    for afterwards in ("k2", "k5"):
        it = calibrated(lab, n_trials=17)
        before, trial_id = model_of(it), it.ok("trial", onset=it.now)["trial_id"]
        it.push(looking(EIGHT, "k2", 50, size=8)[: RATE * 3 // 4])
        event = it.outcome(trial_id)
        assert (event["label"], event["seconds"] < 0.75, event["proba"]["k2"] >= 0.95) == ("k2", True, True)
        it.push(looking(EIGHT, afterwards, 51, size=8))
        it.restart()
        models.append(model_of(it))
        assert not np.array_equal(models[-1], before)
    np.testing.assert_array_equal(*models)


def test_an_undo_and_a_crash_give_exactly_the_model_that_should_be(lab):
    it = calibrated(lab)
    before, trial_id = model_of(it), it.of("prediction")[9]["trial_id"]
    it.ok("label", trial_id=trial_id, label="k7")
    assert not np.array_equal(model_of(it), before)
    it.ok("undo", trial_id=trial_id)
    np.testing.assert_array_equal(model_of(it), before)
    it.start()
    np.testing.assert_array_equal(model_of(it), before)


def test_a_profile_with_labels_refuses_other_phases(lab):
    it = calibrated(lab, n_trials=2)
    with pytest.raises(ConfigError, match="phases"):
        it.restart(ssvep={"phases": {"k0": 45}})


@pytest.mark.parametrize("task", [EARLY, merge(EARLY, {"classes": {"rest": "rest"}})], ids=["keys", "and rest"])
def test_a_prior_speeds_a_selection_up_but_does_not_make_it(lab, task):
    it, seconds = calibrated(lab, task), {}
    it.ok("mode", mode="frozen")

    def select(name, key, favourite):
        prior = {favourite: 0.9} if favourite else None
        it.ok("selection", selection_id=name, options=KEYS, prior=prior, max_trials=2)
        for attempt in range(2):
            if all(event["selection_id"] != name for event in it.of("selection")):
                seconds[name] = seconds.get(name, 0) + press(it, key, 60 + attempt, selection_id=name)["seconds"]
        return it.of("selection")[-1]["choice"]

    assert [select("plain", "k3", None), select("helped", "k3", "k3"), select("misled", "k3", "k6")] == ["k3"] * 3
    assert seconds["helped"] < seconds["misled"] and seconds["helped"] <= seconds["plain"]
    assert select("idle", None, "k3") is None


def ending(it, key, seed, **fields):
    name = f"s{seed}"
    it.ok("selection", selection_id=name, max_trials=4, **fields)
    while all(event["selection_id"] != name for event in it.of("selection")):
        press(it, key, seed := seed + 1, selection_id=name)
    return it.of("selection")[-1]


@pytest.mark.parametrize("task", [EARLY, merge(EARLY, {"classes": {"rest": "rest"}})], ids=["keys", "and rest"])
def test_looking_at_a_key_that_is_not_offered_chooses_none(lab, task):
    it = calibrated(lab, task, n_trials=3)
    it.ok("mode", mode="frozen")
    assert ending(it, "k5", 100, options=["k0", "k5"])["choice"] == "k5"
    for seed, options in ((110, ["k0", "k6"]), (120, [key for key in KEYS if key != "k5"])):
        ended = ending(it, "k5", seed, options=options)
        assert (ended["choice"], ended["reason"]) == (None, "limit") and sum(ended["proba"].values()) < 0.9


def test_more_trials_do_not_make_a_doubtful_phase_sure(lab):
    it = lab(task=EARLY)
    it.push(looking(EIGHT, None, 99, 2))
    for seed in range(8):
        press(it, "k1", seed, **({} if seed else {"label": "k2"}))
    ended = ending(it, "k1", 100, options=KEYS)
    assert ended["choice"] is None and 0.5 < ended["proba"]["k2"] < 0.86


@pytest.mark.parametrize("size", [5.0, 0.0], ids=["sound", "at chance"])
def test_thirty_two_keys_are_calibrated_before_each_has_a_label_and_then_only_checked(lab, size):
    task = keyboard(np.repeat(range(8, 16), 4), 90 * (np.arange(32) % 4))
    it, keys = lab(task=task), np.random.default_rng(0).choice(list(task["classes"]), 100).tolist()
    it.push(looking(task, None, 999, 2))
    for seed, key in enumerate(keys[:45]):
        press(it, key, seed, size, label=key)
    states = [event["state"] for event in it.of("calibration")]
    if not size:
        assert "calibrated" not in states and "not_learning" in states
        return
    assert len(set(keys[:45])) < 32 and states[-1] == "calibrated"
    it.start()
    it.push(looking(task, None, 998, 2))
    n_before, answers = len(it.of("label_request")), []
    for seed, key in enumerate(keys[45:], start=45):
        if (event := press(it, key, seed))["should_query"]:
            # The first answer is a slip.
            answers.append(key if answers else f"k{(int(key[1:]) + 9) % 32}")
            it.ok("label", trial_id=event["trial_id"], label=answers[-1])
    assert {event["reason"] for event in it.of("label_request")[n_before:]} == {"spot_check"}
    assert 2 <= len(answers) <= 4 and it.of("calibration")[-1]["state"] == "calibrated"


def test_the_gate_asks_about_doubtful_trials_and_not_loud_ones(lab):
    it = calibrated(lab)
    assert it.engine.session.decoder.model.exemplars is None
    asked = [press(it, "k0", seed, size=6 * (seed % 2)) for seed in range(20, 50)]
    assert probabilities([event for event in asked if event["should_query"]]).max(1).mean() < 0.5
