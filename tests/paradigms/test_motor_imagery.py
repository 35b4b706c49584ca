import itertools

import numpy as np
import pytest
from bcid.heads.mixture_softmax import MixtureSoftmax
from bcid.paradigms.motor_imagery.columns import Columns
from bcid.paradigms.motor_imagery.features import MotorImagery
from bcid.paradigms.motor_imagery.motor_cortex import view
from scipy.linalg import logm, solve, sqrtm
from scipy.signal import periodogram
from support.trials import (
    ACROSS,
    CENTRAL,
    RATE,
    accuracy,
    background,
    held_out_proba,
    imagery,
    layout,
    numbered,
    prior_from,
)

HANDS = ("left", "right")
UNNAMED = numbered(len(CENTRAL))


@pytest.mark.parametrize("short_window", [0, 1000])
def test_a_row_agrees_with_filtering_the_signals_themselves(monkeypatch, short_window):
    monkeypatch.setattr("bcid.paradigms.motor_imagery.features.SHORT_WINDOW", short_window)
    extractor, columns = MotorImagery(layout(CENTRAL, HANDS, seconds=3)), Columns.of(len(CENTRAL))
    first, second = background(np.random.default_rng(0), 2, len(CENTRAL), 384)
    row = extractor.row(extractor.adapt({}, extractor.summarize(first)), extractor.summarize(second))
    centre = first @ first.T
    centre += 0.01 * centre.diagonal().mean() * np.eye(len(centre))

    def tangent(window):
        scatter = (whitened := solve(sqrtm(centre), window)) @ whitened.T
        sizes = np.sqrt(scatter.diagonal())
        matrix = np.where(np.eye(len(sizes)), 2 * np.log(sizes), 2**0.5 * scatter / np.outer(sizes, sizes))
        return matrix[np.triu_indices(len(sizes))]

    def powers(window):
        sources = solve(centre, view(CENTRAL, 21).patterns.T).T @ window
        frequencies, density = periodogram(sources, RATE, detrend=False)
        around_12_hz = np.maximum(1 - abs(frequencies - 12) / 2, 0)
        return np.log([density @ ((frequencies >= 7) & (frequencies < 32)), density @ around_12_hz])

    np.testing.assert_allclose(row[columns.tangent], tangent(second) - tangent(first), atol=1e-9)
    np.testing.assert_allclose(row[[columns.broad, columns.bands[:, 2]]], powers(second) - powers(first), atol=0.05)
    np.testing.assert_allclose(
        row[columns.parts[:, 2]], np.log((second**2)[:, 256:].sum(1) / (first**2)[:, 256:].sum(1))
    )


def test_an_upgraded_row_is_near_the_one_that_the_signal_gives():
    extractor, columns = MotorImagery(layout(CENTRAL, HANDS)), Columns.of(len(CENTRAL))
    windows = imagery(60)[0]
    summaries = [extractor.summarize(window) for window in windows]
    alignment, upper = extractor.rows(summaries)[1], np.triu_indices(len(CENTRAL))
    whitened = alignment["whitener"] @ windows[-20:]
    tangents = [logm(each @ each.T) * np.where(np.eye(len(CENTRAL)), 1, 2**0.5) for each in whitened]
    upgraded = np.array([extractor.upgrade(tangent[upper], 1, alignment) for tangent in tangents])
    rows = np.array([extractor.row(alignment, summary) for summary in summaries[-20:]])
    for block in (columns.tangent, columns.broad):
        ours, theirs = ((each - each.mean(0))[:, block].ravel() for each in (upgraded, rows))
        assert np.corrcoef(ours, theirs)[0, 1] > 0.8 and ours.std() == pytest.approx(theirs.std(), rel=0.25)


def two_rhythms(n, telling, seed=0):
    """Each side has a rhythm at 12 Hz and one at 21 Hz. Only the `telling` one follows the class."""
    rng = np.random.default_rng(seed)
    y, windows = rng.integers(2, size=n), background(rng, n, len(CENTRAL), 256)
    for (side, place), frequency in itertools.product(enumerate((2, -2)), (12, 21)):
        size = np.where(y == side, 0.5, 1.2) if frequency == telling else rng.lognormal(0.5, 0.5, n)
        waves = np.sin(2 * np.pi * (frequency * np.arange(256) / RATE + rng.random((n, 1, 1))))
        windows += np.exp(-((ACROSS - place) ** 2) / 2)[:, None] * size[:, None, None] * waves
    return windows, y


@pytest.mark.parametrize("telling", [12, 21])
def test_labels_teach_the_band_and_it_serves_on_the_next_day(telling):
    extractor, (windows, y) = MotorImagery(layout(CENTRAL, HANDS)), two_rhythms(60, telling)
    rows, yesterday = extractor.rows([extractor.summarize(window) for window in windows])
    head = MixtureSoftmax(extractor.belief(rows))
    untaught, taught = head.snapshot(), head.partial_fit(rows, y).snapshot()
    windows, y = two_rhythms(60, telling, seed=1)
    gains = np.random.default_rng(0).uniform(2, 3, (len(CENTRAL), 1))
    steps = extractor.follow([(extractor.summarize(gains * window), True, None) for window in windows], yesterday)
    rows = np.array([row for row, _ in steps])
    before, after = (np.mean(each.predict_proba(rows).argmax(1) == y) for each in (untaught, taught))
    assert before < 0.8 and after >= 0.9


def test_the_class_rate_of_the_labels_does_not_decide_for_a_weak_signal():
    extractor, windows = MotorImagery(layout(CENTRAL, HANDS)), background(np.random.default_rng(0), 140, 11, 256)
    mostly_left = (np.arange(140) % 5 == 4).astype(int)
    assert held_out_proba(extractor, windows, mostly_left, 20, 100)[:, 0].mean() == pytest.approx(0.5, abs=0.06)


def test_the_time_course_tells_a_movement_from_rest():
    rng = np.random.default_rng(0)
    y, windows = rng.integers(2, size=100), background(rng, 100, len(CENTRAL), 256)
    windows *= np.array([np.linspace(0.8, 1.2, 256), np.linspace(1.2, 0.8, 256)])[y, None]
    assert accuracy(MotorImagery(layout(CENTRAL, ("hand", "rest"))), windows, y, 30) >= 0.9


@pytest.mark.parametrize(
    ("classes", "places"),
    [(HANDS, (2, -2)), (("Right hand", "left_fist", "both feet"), (-2, 2, 0)), (("rest", "left"), (9, 2))],
)
@pytest.mark.parametrize("average_reference", [False, True])
def test_names_predict_before_the_first_label(classes, places, average_reference):
    windows, y = imagery(80, places)
    windows -= average_reference * windows.mean(1, keepdims=True)
    assert accuracy(MotorImagery(layout(CENTRAL, classes)), windows, y, 0) >= 0.85


@pytest.mark.parametrize(("channels", "classes"), [(UNNAMED, HANDS), (CENTRAL, ("yes", "no"))])
def test_without_names_the_belief_is_neutral_and_labels_teach(channels, classes):
    extractor, (windows, y) = MotorImagery(layout(channels, classes)), imagery(80)
    np.testing.assert_allclose(held_out_proba(extractor, windows, y, 0, 40), 0.5)
    assert accuracy(extractor, windows, y, 12) >= 0.9


def test_labels_overrule_swapped_names():
    extractor, (windows, y) = MotorImagery(layout(CENTRAL, HANDS)), imagery(80, (-2, 2))
    assert accuracy(extractor, windows, y, 0) <= 0.1
    assert accuracy(extractor, windows, y, 8) >= 0.9


def test_other_people_stand_in_for_names_and_can_be_overruled():
    task = layout(UNNAMED, HANDS)
    extractor = MotorImagery(task, prior_from(MotorImagery(task), [imagery(40, seed=seed) for seed in (1, 2)]))
    windows, y = imagery(80)
    assert accuracy(extractor, windows, y, 0) >= 0.9
    assert accuracy(extractor, windows, 1 - y, 8) >= 0.9


def test_electrodes_over_the_eyes_and_the_visual_cortex_are_not_read():
    extractor, window = MotorImagery(layout((*CENTRAL, "Fp1", "F7", "O1"), HANDS)), imagery(2)[0][0]
    quiet, loud = (np.vstack([window, gain * window[:3]]) for gain in (0, 100))
    np.testing.assert_array_equal(extractor.summarize(quiet), extractor.summarize(loud))


def test_electrode_pops_in_labelled_trials_do_not_poison_the_model():
    windows, y = imagery(80)
    windows[20:40:4, 3, 100:110] += 300
    assert accuracy(MotorImagery(layout(UNNAMED, HANDS)), windows, y, 20) >= 0.9
