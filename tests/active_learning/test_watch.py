import itertools
from functools import partial

import numpy as np
import pytest
from bcid import BayesianLDA
from bcid.active_learning.above_chance import _association, skill
from bcid.active_learning.drift import DriftReference
from bcid.active_learning.stopping import DeltaFScore, ExpectedInfoGain, KappaAverage, PosteriorStability
from bcid.active_learning.watch import CalibrationWatch
from bcid.heads.snapshot import UniformSnapshot
from scipy import stats
from support.rows import blobs

LAX = partial(PosteriorStability, threshold=0.9)


class Session:
    def __init__(self, rule=PosteriorStability):
        self.watch, self.head, self.snapshot = CalibrationWatch(rule, 2), BayesianLDA(), UniformSnapshot(np.arange(2))
        self.proba, self.labels = [], []

    def play(self, X, y, ask=lambda proba: True):
        """The states that were announced, without repeats."""
        verdicts = []
        for row, label in zip(X, y, strict=True):
            proba = self.snapshot.predict_proba(row[None])[0]
            verdicts.append(self.watch.observe(row))
            if ask(proba):
                self.snapshot = self.head.partial_fit(row[None], [label], classes=[0, 1]).snapshot()
                verdicts.append(self.watch.labelled(self.snapshot, proba, label, row))
                self.proba.append(proba)
                self.labels.append(label)
        verdicts = [each for each in verdicts if each is not None]
        assert all(each.is_sufficient == (each.state == "calibrated") for each in verdicts)
        return [state for state, _ in itertools.groupby(each.state for each in verdicts)]


def never(proba):
    return False


@pytest.fixture
def calibrated():
    session = Session()
    session.play(*blobs(80, 8, distance=4))
    assert session.watch.calibrated
    return session


@pytest.mark.parametrize(
    "rule", [PosteriorStability, partial(ExpectedInfoGain, 0.05), partial(KappaAverage, 2), partial(DeltaFScore, 2)]
)
def test_a_model_that_learns_becomes_calibrated_and_stays_so(rule):
    assert Session(rule).play(*blobs(150, 4)) == ["calibrating", "calibrated"]


def test_an_unmet_rule_holds_calibration_back():
    assert Session(partial(PosteriorStability, 1e-9)).play(*blobs(100, 4)) == ["calibrating"]


def test_labels_of_doubtful_trials_and_a_rare_class_suffice():
    session = Session()
    X, y = blobs(1200, 6, rates=[7 / 8, 1 / 8])
    states = session.play(X, y, ask=lambda proba: len(session.labels) < 20 or proba.max() < 0.9)
    assert states[-1] == "calibrated"
    assert len(session.labels) < 300


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("labels", ["even", "rare", "in blocks", "alternating", "one class"])
def test_a_model_at_chance_is_not_learning_however_lax_the_rule(labels, seed):
    rng, order = np.random.default_rng(seed), np.arange(120)
    y = {"even": rng.random(120) < 0.5, "rare": rng.random(120) < 1 / 8, "in blocks": order // 30 % 2}
    y |= {"alternating": order % 2, "one class": order * 0}
    states = Session(LAX).play(rng.normal(size=(120, 6)), y[labels].astype(int))
    assert "calibrated" not in states
    assert "not_learning" in states


@pytest.mark.parametrize(("threshold", "saturates"), [(0.9, True), (1e-9, False)])
def test_a_model_at_chance_is_saturated_once_labels_have_had_their_chance_and_change_little(threshold, saturates):
    session, X, y = Session(partial(PosteriorStability, threshold)), *blobs(80, distance=0)
    session.play(X[:25], y[:25])
    assert not session.watch.is_saturated
    session.play(X[25:], y[25:])
    assert session.watch.is_saturated == saturates


@pytest.mark.parametrize("right", [0.9, 0.1])
def test_the_questions_return_when_a_person_at_chance_begins_to_respond(right):
    session, X, y = Session(partial(PosteriorStability, 0.9)), *blobs(80, distance=0)
    session.play(X, y)
    watch, snapshot = session.watch, BayesianLDA().fit(X, y).snapshot()
    assert watch.is_saturated
    verdicts = [watch.labelled(snapshot, np.roll([right, 1 - right], label), label) for label in [0, 1, 1, 0] * 5]
    assert not watch.is_saturated
    assert any(each and each.state == "calibrating" for each in verdicts) == (right > 0.5)


def test_a_model_that_ranks_well_but_predicts_one_class_is_not_calibrated():
    watch = CalibrationWatch(LAX, 2)
    for row, label in zip(*blobs(100), strict=True):
        watch.observe(row)
        watch.labelled(UniformSnapshot(np.arange(2)), np.array([0.9, 0.1]) + np.array([-0.2, 0.2]) * label, label)
        assert not watch.calibrated


def test_labels_learned_together_do_not_pass_for_stability():
    X, y = blobs(100, distance=5)
    watch, snapshot = CalibrationWatch(LAX, 2), BayesianLDA().fit(X, y).snapshot()
    for row, proba, label in zip(X, snapshot.predict_proba(X), y, strict=True):
        watch.observe(row)
        watch.labelled(snapshot, proba, label)
    assert not watch.calibrated


def test_runs_of_one_class_and_passing_artefacts_are_not_drift(calibrated):
    X, y = blobs(2000, 8, distance=4, seed=1)
    X[::40] *= 1000
    X, y = X[np.argsort(y)], np.sort(y)
    X[500:512] *= 4
    assert calibrated.play(X, y, never) == []


@pytest.mark.parametrize("change", [lambda X: X + 2, lambda X: X * 3, lambda X: X * 0], ids=["shift", "gain", "flat"])
def test_drift_ends_calibration_once(calibrated, change):
    X, y = blobs(100, 8, distance=4, seed=1)
    assert calibrated.play(change(X), y, never) == ["drifted"]
    assert not calibrated.watch.calibrated


def test_calibration_is_earned_again_after_drift(calibrated):
    X, y = blobs(300, 8, distance=4, seed=1)
    calibrated.play(X[:80] * 3, y[:80], never)
    assert calibrated.play(X[80:] * 3, y[80:]) == ["calibrating", "calibrated"]


def test_one_wrong_spot_check_is_forgiven_and_a_run_is_not(calibrated):
    X, y = blobs(10, 8, distance=4, seed=1)
    assert calibrated.play(X[:1], 1 - y[:1]) == ["calibrated"]
    assert calibrated.play(X[1:], 1 - y[1:])[-1] == "spot_checks_failed"
    assert not calibrated.watch.calibrated


def test_a_resumed_watch_keeps_only_a_verdict_that_its_labels_support(calibrated):
    X, y = blobs(200, 8, distance=4, seed=1)
    watch, proba, labels = calibrated.watch, np.array(calibrated.proba), np.array(calibrated.labels)
    for n_labels, was, expected in [(0, True, False), (4, True, False), (80, False, False), (80, True, True)]:
        watch.resume(X[:100], proba[:n_labels], labels[:n_labels], was)
        assert watch.calibrated == expected
    assert calibrated.play(X[100:], y[100:], never) == []
    assert calibrated.play(X[100:] + 3, y[100:], never) == ["drifted"]


def test_skill_is_the_rank_sum_test_and_standard_under_chance():
    rng = np.random.default_rng(0)
    y = (rng.random(60) < 0.2).astype(int)
    p = rng.random(60) * 0.7 + 0.3 * y
    hits = np.eye(2)[y] - np.eye(2)[y].mean(axis=0)
    assert _association(np.column_stack([1 - p, p]), hits) == pytest.approx(
        stats.ranksums(p[y == 1], p[y == 0]).statistic
    )
    proba, hits = rng.dirichlet(np.ones(4), 60), np.eye(4)[np.arange(60) % 4] - 0.25
    by_chance = [_association(proba, rng.permutation(hits)) for _ in range(1000)]
    assert (np.mean(by_chance), np.std(by_chance)) == pytest.approx((0, 1), abs=0.1)
    assert skill(np.full((60, 2), 0.5), y) <= 0


def test_drift_measures_the_true_shift_and_spread():
    X, y = blobs(400, 200, distance=8)
    found = DriftReference(X[:200] * 1e-6, y[:200]).compare((X[200:] + 0.3 * (-1) ** np.arange(200)) * 1e-6)
    assert (found.shift, found.spread) == pytest.approx((0.3, 1), abs=0.03)
    assert not found


def test_an_artefact_among_the_reference_rows_hides_no_drift():
    X, y = blobs(96, 8)
    X[0] *= 1000
    reference = DriftReference(X[:64], y[:64])
    assert not reference.compare(X[64:])
    assert reference.compare(X[64:] + 2).has_shifted
