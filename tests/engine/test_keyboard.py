"""A phase-coded keyboard through the engine and the store."""

import numpy as np
import pytest
from bcid.config.loading import merge
from bcid.errors import ConfigError
from support.keyboard import EIGHT, looking, press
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


def test_the_gate_asks_about_doubtful_trials_and_not_loud_ones(lab):
    it = calibrated(lab)
    assert it.engine.session.decoder.model.exemplars is None
    asked = [press(it, "k0", seed, size=6 * (seed % 2)) for seed in range(20, 50)]
    assert probabilities([event for event in asked if event["should_query"]]).max(1).mean() < 0.5
