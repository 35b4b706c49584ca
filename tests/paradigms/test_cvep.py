"""The codes and the mathematics. `tests/engine/test_cvep_sessions.py` has the paradigm in use."""

import tomllib
from itertools import combinations, pairwise

import numpy as np
import pytest
from bcid.active_learning.drift import DriftReference
from bcid.config.loading import make_config, merge
from bcid.contracts import check_plugin
from bcid.errors import ConfigError
from bcid.features.base import TrialLayout
from bcid.features.training import UNLABELLED, TrainingSet
from bcid.heads.snapshot import softmax
from bcid.heads.temperature_scaling import TemperatureScaling
from bcid.paradigms.cvep import CvepSettings
from bcid.paradigms.cvep.codes import Shift, gold_codes, m_sequence
from bcid.paradigms.cvep.design import N_COLUMNS, N_WAVES, design_matrices, edge_responses, shifted_signals
from bcid.paradigms.cvep.features import Cvep
from bcid.paradigms.cvep.regression import Regression
from bcid.paradigms.cvep.templates import Mixture
from bcid.preprocessing.filters import CausalFilter, design
from bcid.simulation.eeg import DEFAULT_CHANNELS, SimulatedEeg
from scipy.signal import lfilter
from support.commands import bcid, invoke

GOLD = gold_codes(12)
SEQUENCE = "".join(map(str, m_sequence((6, 1))))
SHIFTED = [SEQUENCE[4 * key :] + SEQUENCE[: 4 * key] for key in range(15)]
CLOSE = [SEQUENCE[2 * key :] + SEQUENCE[: 2 * key] for key in range(31)]


class Person:
    """Trials of 2 s, and an extractor for them."""

    def __init__(self, codes, n_trials, rate=250.0, frame_rate=60.0, seed=0, strength=2.0, delay=0.0, masked=0):
        self.y = np.random.default_rng(seed).integers(len(codes), size=n_trials)
        eeg, step, n = SimulatedEeg(rate=rate, seed=seed, strength=strength), round(2.5 * rate), round(2 * rate)
        for index, key in enumerate(self.y if strength else (), start=1):
            shown = "0" * masked + (codes[key] * 2)[masked:]
            eeg.watch_code(shown, frame_rate, index * step / rate + delay, 2.0)
        data = CausalFilter(design(rate, (2.0, 70.0), ()))(eeg.read(step * (n_trials + 1)))
        self.windows = [data[first : first + n].T for first in range(step, len(data), step)]
        names = tuple(map(str, range(len(codes))))
        settings = CvepSettings(frame_rate=frame_rate, codes=dict(zip(names, codes, strict=True)))
        self.extractor = Cvep(TrialLayout(DEFAULT_CHANNELS, rate, n, 0.0, names, settings=settings))
        self.rows = np.array([self.extractor.summarize(window) for window in self.windows])

    def fit(self, n_trials, n_labels=0, choices=None, extractor=None):
        n_keys, y = len(self.extractor.layout.classes), self.y[:n_labels]
        proba = np.full((n_trials, n_keys), 1 / n_keys) if choices is None else np.eye(n_keys)[choices]
        labels, rows = np.append(y, [UNLABELLED] * (n_trials - n_labels)).astype(int), self.rows[:n_trials]
        training = TrainingSet(rows, labels, proba, np.zeros(n_trials, int), [], rows[:n_labels], y, 0 * y)
        return (extractor or self.extractor).fit(training).transform

    def accuracy(self, transform):
        return np.mean(transform(self.rows[-10:]).argmax(1) == self.y[-10:])


def test_it_keeps_the_contract():
    check_plugin("paradigms", "cvep")


def test_init_writes_gold_codes(tmp_path):
    codes = list(make_config(tomllib.loads(bcid("init", "cvep")), tmp_path).task().settings.codes.values())
    assert codes == gold_codes(32) and not any("000" in code * 2 or "111" in code * 2 for code in codes)
    signs = [np.array([2 * int(bit) - 1 for bit in code[::2]]) for code in codes[:8]]
    found = {first @ np.roll(second, lag) for first, second in combinations(signs, 2) for lag in range(63)}
    assert found == {-17, -1, 15}
    own = tomllib.loads(invoke("init", "cvep", "--class", "yes=1", "--class", "no=2", "--class", "rest=0").stdout)
    assert make_config(own, tmp_path).task().settings.codes == dict(zip(("yes", "no"), GOLD, strict=False))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cvep": {"codes": {"a": "110", "b": "110110"}}}, "'a' and 'b' cannot be told apart, as they show the same"),
        ({"cvep": {"codes": {"b": GOLD[0][:-1] + "x"}}}, "digits 0 and 1"),
        ({"cvep": {"codes": {"b": 110100}}}, "in quotes"),
        ({"cvep": {"codes": {"b": GOLD[0][:-1] + str(1 - int(GOLD[0][-1]))}}}, "differ in only 2 of the 252"),
        ({"cvep": {"codes": {"b": GOLD[0][:70] + GOLD[1][70:]}}, "trial": {"stop": 1}}, "same frames between"),
        ({"cvep": {"codes": {"a": "10", "b": "01"}, "frame_rate": 240}}, "too fast"),
        ({"cvep": {"codes": {"b": "1111"}}}, "codes.b: the light does not change"),
        ({"cvep": {"codes": {"c": "10"}}}, "codes.c: not a class"),
        ({"classes": {"c": "c"}}, "codes.c: required"),
        ({"roles": {"b": "rest"}}, "role is rest"),
        ({"preprocessing": {"band": [1, 12]}}, "preprocessing.band"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause(tmp_path, changes, cause):
    task = {"paradigm": "cvep", "classes": {"a": "a", "b": "b"}, "cvep": {"codes": {"a": GOLD[0], "b": GOLD[1]}}}
    with pytest.raises(ConfigError, match=cause):
        make_config(merge(task, changes), tmp_path)


def test_the_design_adds_up_the_responses_to_the_edges_at_their_exact_times():
    code, frame_rate, times = "1101000110", 59.94, np.arange(0.013, 1.5, 1 / 128)
    bits = [0, *map(int, code * 9)]
    rises = np.array([after > before for before, after in pairwise(bits)], float)
    expected = np.zeros((len(times), N_WAVES))
    for frame, size in enumerate(rises - rises.mean()):
        since = times - frame / frame_rate
        expected += size * edge_responses(since) * (since >= 0)[:, None]
    np.testing.assert_allclose(design_matrices([code], frame_rate, times)[0, :, :N_WAVES], expected, atol=0.01)


def test_the_regression_finds_a_known_autoregression_and_response():
    rng = np.random.default_rng(0)
    designs, weights = rng.normal(size=(3, 400, 5)), np.outer(rng.normal(size=5), [1.0, -0.5])
    keys, noise = np.arange(12) % 3, np.array([[1.0, 0.6], [0.0, 0.8]])
    trials = [lfilter([1], [1, -0.7], designs[k] @ weights + rng.normal(size=(400, 2)) @ noise, axis=0) for k in keys]
    found = Regression(trials, order=1).fit(designs, np.eye(3)[keys])
    np.testing.assert_allclose(found.autoregression, 0.7 * np.eye(2), atol=0.04)
    np.testing.assert_allclose(found.weights, weights, atol=0.05)
    np.testing.assert_allclose(found.noise, noise.T @ noise, atol=0.06)


@pytest.mark.parametrize(("rate", "frame_rate", "delay"), [(250, 60, 0), (256, 59.94, 0.08), (1000, 75, 0)])
def test_it_learns_with_no_labels_at_any_rates(rate, frame_rate, delay):
    person = Person(GOLD, 15, rate, frame_rate, delay=delay)
    assert person.accuracy(person.fit(5)) == 1


@pytest.mark.parametrize("is_mixed", [False, True])
def test_any_blocks_give_what_the_whole_window_does(is_mixed):
    person, rng = Person(GOLD, 5, rate=500), np.random.default_rng(0)
    transform, window = person.fit(4), person.windows[-1]
    transform = Mixture([(transform, 0.7), (person.fit(2), 0.3)]) if is_mixed else transform
    add, first = person.extractor.accumulator({}, transform), 0
    for stop in [*np.sort(rng.choice(np.arange(1, 600), 25, replace=False)), window.shape[1]]:
        whole = transform(person.extractor.summarize(window[:, :stop])[None])[0]
        np.testing.assert_allclose(add(window[:, first:stop]), whole, atol=1e-8)
        first = stop


@pytest.mark.parametrize("seed", range(3))
def test_wrong_choices_do_not_lock_in(seed):
    person = Person(GOLD, 14, seed=seed)
    assert person.accuracy(person.fit(4, choices=(person.y[:4] + 1) % len(GOLD))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_one_label_settles_which_shift_is_which(seed):
    person = Person(SHIFTED, 16, seed=seed, delay=0.06)
    assert person.accuracy(person.fit(6, n_labels=1, choices=(person.y[:6] - 1) % len(SHIFTED))) == 1


@pytest.mark.parametrize("shift", [Shift(0), Shift(3), Shift(-5), Shift(2, is_inverted=True)])
def test_a_shifted_signal_is_the_design_at_other_times(shift):
    weights, times = np.zeros((N_COLUMNS, 2)), np.arange(0.1, 1.9, 1 / 120)
    weights[: 2 * N_WAVES] = np.random.default_rng(0).normal(size=(2 * N_WAVES, 2))
    found = shifted_signals(SHIFTED, 60, times, weights, [Shift(0), shift], 0)[1]
    if shift.is_inverted:
        weights[: 2 * N_WAVES] = np.roll(weights[: 2 * N_WAVES], N_WAVES, axis=0)
    expected = design_matrices(SHIFTED, 60, times + shift.n_frames / 60) @ weights
    np.testing.assert_allclose(found, expected, atol=0.05 * expected.std())


def sure_choices(person, transform):
    """How many of the last ten are right, and how many wrong."""
    proba = softmax(transform(person.rows[-10:]))
    is_sure, is_right = proba.max(1) >= 0.9, proba.argmax(1) == person.y[-10:]
    return np.sum(is_sure & is_right), np.sum(is_sure & ~is_right)


@pytest.mark.parametrize(
    ("codes", "delay", "masked"),
    [
        (CLOSE, 0.1, 0),
        (CLOSE, 0, 3),
        (SHIFTED[::2] + [code.translate({48: 49, 49: 48}) for code in SHIFTED[::2]], 0.1, 0),
    ],
)
def test_codes_that_look_alike_share_the_probability_until_a_label(codes, delay, masked):
    person = Person(codes, 26, seed=1, delay=delay, masked=masked)
    assert sure_choices(person, person.fit(16))[1] == 0
    assert sure_choices(person, person.fit(16, n_labels=1)) == (10, 0)


def test_the_first_frames_add_up_to_tell_far_shifts_apart():
    person = Person([SEQUENCE[9 * key :] + SEQUENCE[: 9 * key] for key in range(7)], 30, delay=0.1)
    assert [sure_choices(person, person.fit(n_trials)) for n_trials in (1, 20)] == [(0, 0), (10, 0)]


@pytest.mark.parametrize("trained_on", [1.5, 0])
def test_no_key_is_seldom_chosen_however_often_one_looks(trained_on):
    person, nobody, n_sure = Person(GOLD, 10, strength=trained_on), Person(GOLD, 100, strength=0, seed=1), 0
    transform = person.fit(10)
    for window in nobody.windows:
        add = person.extractor.accumulator({}, transform)
        n_sure += max(softmax(add(block)).max() for block in np.array_split(window, 40, axis=1)) >= 0.9
    assert n_sure <= 5


def test_a_prior_decodes_the_very_first_trial():
    others, person = [Person(GOLD, 12, seed=seed) for seed in (1, 2)], Person(GOLD, 11)
    prior = person.extractor.learn_prior([(other.rows, other.y) for other in others])
    informed = Cvep(person.extractor.layout, prior)
    assert person.accuracy(person.fit(0)) < 0.4
    assert [person.accuracy(person.fit(n_trials, extractor=informed)) for n_trials in (0, 1)] == [1, 1]


def test_a_prior_with_another_delay_chooses_no_shifted_key():
    other, person = Person(CLOSE, 12, seed=1), Person(CLOSE, 11, delay=2 / 60)
    informed = Cvep(person.extractor.layout, person.extractor.learn_prior([(other.rows, other.y)]))
    assert [sure_choices(person, person.fit(n_trials, extractor=informed)) for n_trials in (0, 1)] == [(0, 0)] * 2
    assert person.accuracy(person.fit(1, n_labels=1, extractor=informed)) == 1


def test_shorter_trials_are_no_drift_and_louder_ones_are():
    person = Person(GOLD, 64)
    extractor, later = person.extractor, person.windows[32:]
    reference = DriftReference(extractor.for_drift(person.rows[:32]), np.zeros(32, int))
    for gain in (1, 2):
        rows = np.array([extractor.summarize(gain * window[:, :150]) for window in later])
        assert bool(reference.compare(extractor.for_drift(rows))) == (gain > 1)


def test_labels_that_contradict_the_logits_temper_them():
    rng = np.random.default_rng(0)
    X = rng.normal(0, 2, (600, 5))
    y = (softmax(X).cumsum(1) < rng.random((600, 1))).sum(1)
    for stated, scale in ((1, 1.0), (2, 0.5)):
        snapshot = TemperatureScaling(5).partial_fit(stated * X, y).snapshot()
        assert snapshot.scale == pytest.approx(scale, abs=0.08)
        np.testing.assert_allclose(snapshot.predict_proba(X[:1]), snapshot.predict_proba(X)[:1])
