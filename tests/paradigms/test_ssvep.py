from dataclasses import replace

import numpy as np
import pytest
from bcid.errors import ConfigError
from bcid.paradigms.ssvep.features import Ssvep
from support.trials import RATE, accuracy, flicker, layout, numbered, prior_from

TASK = layout(numbered(6), ("rest", "a", "b", "c"))


def scores(extractor, windows):
    return extractor.rows([extractor.summarize(window) for window in windows])[0]


def test_scores_without_a_stimulus_are_about_standard_normal():
    rows = scores(Ssvep(TASK), flicker(200, size=0)[0])
    assert abs(rows.mean()) < 0.4
    assert rows.std() == pytest.approx(1, abs=0.25)


def test_the_frequencies_predict_before_the_first_label():
    assert accuracy(Ssvep(TASK), *flicker(60), 0) >= 0.9


def test_unlabelled_trials_sharpen_the_filters():
    extractor, (windows, y) = Ssvep(TASK), flicker(100, size=0.25)
    summaries = [extractor.summarize(window) for window in windows]
    naive, taught = (
        np.mean([extractor.row(alignment, summaries[i])[y[i] - 1] for i in range(60, 100) if y[i]])
        for alignment in (extractor.start(None), extractor.rows(summaries[:60])[1])
    )
    assert taught > 1.2 * naive


def test_other_days_sharpen_the_first_trials():
    primed = Ssvep(TASK, prior_from(Ssvep(TASK), [flicker(60, size=0.25, seed=1)]))
    windows, y = flicker(12, size=0.25)
    plain, helped = (scores(each, windows)[y > 0, y[y > 0] - 1].mean() for each in (Ssvep(TASK), primed))
    assert helped > 1.05 * plain


def test_labels_overrule_frequencies_given_to_the_wrong_classes():
    windows, y = flicker(80)
    wrong = np.array([0, 2, 3, 1])[y]
    assert accuracy(Ssvep(TASK), windows, wrong, 0) <= 0.35
    assert accuracy(Ssvep(TASK), windows, wrong, 20) >= 0.85


def test_broad_band_power_says_nothing():
    extractor, (windows, _) = Ssvep(TASK), flicker(20)
    tense = windows * np.random.default_rng(0).lognormal(size=(20, 1, 1))
    np.testing.assert_allclose(scores(extractor, tense), scores(extractor, windows), atol=1e-8)


def test_the_mains_is_not_taken_for_a_harmonic():
    extractor = Ssvep(replace(TASK, frequencies={"a": 25.0, "b": 15.5, "c": 19.0}))
    hum = 5 * np.sin(2 * np.pi * 50 * np.arange(256) / RATE)
    assert scores(extractor, flicker(40, size=0)[0] + hum)[:, 0].mean() < 0.6


def test_a_person_who_keeps_to_one_stimulus_is_still_recognised():
    windows, y = flicker(320)
    assert accuracy(Ssvep(TASK), windows[y == 2], y[y == 2], 0) >= 0.9


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"frequencies": {}}, "at least one"), ({"frequencies": {"a": 70.0}}, "too fast"), ({"n_samples": 12}, "window")],
)
def test_an_impossible_task_is_refused(change, reason):
    with pytest.raises(ConfigError, match=reason):
        Ssvep(replace(TASK, **change))
