from pathlib import Path

import numpy as np
import pytest
from bcid.config.loading import make_config
from bcid.paradigms.p300.background import Background
from bcid.paradigms.p300.features import P300
from scipy.linalg import toeplitz
from sklearn.metrics import roc_auc_score
from support.trials import held_out_proba, layout, numbered, oddball, prior_from

TASK = layout(numbered(4), ("nontarget", "target"), seconds=0.8)


def auc(extractor, windows, y, n_labels, n_tested=300):
    return roc_auc_score(y[-n_tested:], held_out_proba(extractor, windows, y, n_labels, n_tested)[:, 1])


def test_the_background_model_recovers_a_stationary_covariance():
    rng = np.random.default_rng(0)
    space, time = np.eye(3) + 0.3, toeplitz(0.6 ** np.arange(25))
    trials = np.linalg.cholesky(space) @ rng.standard_normal((5000, 3, 25)) @ np.linalg.cholesky(time).T
    np.testing.assert_allclose(Background.of(trials + 1).covariance, np.kron(space, time), atol=0.06)


def test_the_background_model_knows_which_signal_leads():
    source = np.random.default_rng(0).standard_normal((2000, 26))
    covariance = Background.of(np.stack([source[:, 1:], source[:, :-1]], axis=1)).covariance.reshape(2, 25, 2, 25)
    assert covariance[0, 10, 1, 11] > 0.5 > 10 * abs(covariance[0, 11, 1, 10])


@pytest.mark.parametrize("classes", [("nontarget", "target"), ("Target", "Non-Target"), ("oddball", "standard")])
def test_the_class_named_as_rare_starts_rare(classes):
    proba = held_out_proba(P300(layout(numbered(4), classes, 0.8)), *oddball(300), 0, 100)
    assert proba[:, int(classes[0] == "nontarget")].mean() == pytest.approx(1 / 6, abs=0.05)


def test_clear_targets_are_found_without_labels():
    assert auc(P300(TASK), *oddball(700), 0) > 0.9


def test_labels_overrule_rare_trials_that_are_not_the_targets():
    (windows, y), (_, decoys) = oddball(700, size=1.0), oddball(700, seed=1)
    wave = np.exp(-(((np.arange(102) / 128 - 0.45) / 0.05) ** 2) / 2)
    windows += decoys[:, None, None] * np.outer([0, -2, 2, 3], wave)
    assert auc(P300(TASK), windows, y, 0) < 0.7
    assert auc(P300(TASK), windows, y, 150) > 0.85


@pytest.mark.parametrize("classes", [TASK.classes, ("x", "y")])
def test_probabilities_are_calibrated(classes):
    """One draw of 300 labels is off by about 0.06, so four are pooled."""
    draws, extractor = (
        [oddball(1200, size=0.8, seed=seed) for seed in range(4)],
        P300(layout(numbered(4), classes, 0.8)),
    )
    proba = np.concatenate([held_out_proba(extractor, *draw, 300, 600)[:, 1] for draw in draws])
    y = np.concatenate([y[-600:] for _, y in draws])
    assert proba.max() > 0.7
    for part in np.array_split(np.argsort(proba), 4):
        assert proba[part].mean() == pytest.approx(y[part].mean(), abs=0.08)


def test_other_days_predict_at_once_and_can_be_overruled():
    primed = P300(TASK, prior_from(P300(TASK), [oddball(300, seed=1)]))
    assert auc(primed, *oddball(310), 0) > 0.9
    assert auc(primed, *oddball(400, size=-1.6), 60) > 0.9


def test_an_artifact_counts_less_than_a_clean_trial():
    extractor, (windows, _) = P300(TASK), oddball(40)
    windows[-1, :, 30:50] += 80
    rows, _ = extractor.rows([extractor.summarize(window) for window in windows])
    assert np.linalg.norm(rows[-1]) < np.linalg.norm(rows[:-1], axis=1).min()


def test_the_presets_stopping_threshold_goes_only_with_its_own_rule():
    table = {"paradigm": "p300", "classes": {"nontarget": "0", "target": "1"}}
    assert make_config(table, Path()).stopping.settings
    assert not make_config({**table, "stopping": {"rule": "kappa_average"}}, Path()).stopping.settings
