import numpy as np
import pytest
from bcid.offline.dataset import Trial
from bcid.offline.playback import Outcome
from bcid.offline.scoring import learning_curve, score
from sklearn.metrics import balanced_accuracy_score, roc_auc_score


def sample(n_classes, seed):
    rng = np.random.default_rng(seed)
    y = np.minimum(np.arange(200) % 7, n_classes - 1)
    odds = np.exp(rng.normal(size=(len(y), n_classes)) + np.eye(n_classes)[y])
    return odds / odds.sum(1, keepdims=True), y


def test_scores_equal_scikit_learns():
    proba, y = sample(2, 0)
    assert score(proba.round(1), y).value == pytest.approx(roc_auc_score(y, proba.round(1)[:, 1]))
    proba, y = sample(3, 0)
    assert score(proba, y).value == pytest.approx(balanced_accuracy_score(y, proba.argmax(1)))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_standard_error_is_the_spread_over_repeated_experiments(n_classes):
    scores = [score(*sample(n_classes, seed)) for seed in range(400)]
    assert np.mean([each.error for each in scores]) == pytest.approx(np.std([each.value for each in scores]), rel=0.1)


def test_a_learning_curve_has_as_many_stretches_as_hold_every_class():
    labels = ["a"] * 12 + ["b", "a"] * 24
    outcomes = [Outcome(Trial("", 0, 0.0, label, None), {"a": label == "a", "b": label == "b"}) for label in labels]
    curve = [(first, stop, result.value) for first, stop, result in learning_curve(outcomes, "ab")]
    assert curve == [(0, 15, 1), (15, 30, 1), (30, 45, 1), (45, 60, 1)]
    assert learning_curve(outcomes[:12], "ab") == [(0, 12, None)]
