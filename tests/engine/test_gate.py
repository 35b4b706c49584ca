import numpy as np
import pytest
from bcid.active_learning.gate import HEAD_START, MAX_DEBT, Gate, Plan, Policy
from bcid.active_learning.scores import streaming_strategy


def gate(budget=0.2, strategy="entropy", has_labels=False, **others):
    return Gate(Policy(streaming_strategy(strategy), budget, 0.02, **others), has_labels)


def run(it, ps, rows=None, exemplars=None, calibrated=False):
    asked = []
    for index, p in enumerate(ps):
        row = None if rows is None else rows[index]
        decision = it.decide(np.array([p, 1 - p]), row, exemplars, calibrated)
        assert it.decide(np.array([p, 1 - p]), row, exemplars, calibrated) == decision
        it.commit(decision, row, calibrated)
        asked.append(decision.should_query)
    return np.array(asked)


STREAMS = {
    "steady": np.random.default_rng(0).random(1000),
    "no opinion": np.full(1000, 0.5),
    "ever surer": np.linspace(0.5, 1, 1000),
    "ever less sure": np.linspace(1, 0.5, 1000),
}


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("budget", [0.0, 0.05, 0.3, 1.0])
def test_the_budget_holds_at_every_moment(stream, budget):
    asked = run(gate(budget), STREAMS[stream])
    assert (asked.cumsum() <= budget * np.arange(1, 1001) + HEAD_START * (budget > 0)).all()
    assert stream == "ever surer" or asked.mean() >= 0.9 * budget


@pytest.mark.parametrize("strategy", ["entropy", "margin", "least_confidence"])
def test_it_asks_about_the_doubtful_trials(strategy):
    doubt = abs(STREAMS["steady"] - 0.5)
    assert np.median(doubt[run(gate(strategy=strategy), STREAMS["steady"])]) < 0.1


def test_a_fixed_threshold_alone_decides():
    ps = STREAMS["steady"]
    assert (run(gate(strategy="margin", threshold=0.5), ps) == (abs(2 * ps - 1) < 0.5)).all()


def test_while_a_class_is_unseen_it_prefers_trials_unlike_the_labelled():
    rng = np.random.default_rng(1)
    unlike = rng.random(400) < 0.1
    rows = rng.normal(size=(400, 3)) + 8 * unlike[:, None]
    asked = run(gate(), np.full(400, 0.9), rows, exemplars=rng.normal(size=(3, 3)))
    assert asked[unlike].mean() > 0.7 and asked.mean() <= 0.22


def test_a_plan_spends_its_labels_and_no_more():
    assert run(gate(plan=Plan(10, 60)), STREAMS["steady"][:90])[:60].sum() == 10


def test_once_calibrated_only_the_trickle_remains():
    assert 10 <= run(gate(0.5), STREAMS["steady"], calibrated=True).sum() <= 21


def test_its_state_can_be_restored():
    first, second = gate(), gate(has_labels=True)
    run(first, STREAMS["steady"][:100])
    second.restore(first.state())
    assert (run(first, STREAMS["steady"][100:]) == run(second, STREAMS["steady"][100:])).all()


def test_the_state_that_release_0_1_0_stored_can_be_restored():
    it = gate()
    it.restore({"credit": 0.3, "n_seen": 90, "n_asked": 20, "strategy": "entropy", "scores": [0.2, 0.4, 0.6, 0.8]})
    assert run(it, STREAMS["steady"][:60], calibrated=True).sum() == 1


def test_checks_that_go_on_being_contradicted_keep_to_the_budget():
    it, asked = gate(0.05), 0
    for index, p in enumerate(STREAMS["steady"]):
        it.follow_up(index + 1)
        asked += run(it, [p], calibrated=True).sum()
    assert 50 <= asked <= 50 + MAX_DEBT
