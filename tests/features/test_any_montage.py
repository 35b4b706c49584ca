import numpy as np
import pytest
from bcid.errors import ConfigError
from bcid.features import scalp
from bcid.heads.mixture_softmax import MixtureSoftmax
from bcid.paradigms.motor_imagery.features import MotorImagery
from bcid.paradigms.p300.features import P300
from bcid.paradigms.ssvep.features import Ssvep
from mne.channels import make_standard_montage
from support.trials import CENTRAL, held_out_proba, layout, numbered, prior_from

CLASSES = {MotorImagery: ("left", "right", "feet"), P300: ("target", "nontarget"), Ssvep: ("a", "rest", "b")}
CAP = tuple(make_standard_montage("biosemi64").ch_names)
each_extractor = pytest.mark.parametrize("kind", CLASSES)


def noise(extractor, n=12):
    shape = n, len(extractor.layout.channels), extractor.layout.n_samples
    return np.random.default_rng(0).standard_normal(shape), np.arange(n) % len(extractor.layout.classes)


@each_extractor
@pytest.mark.parametrize(
    ("channels", "rate", "seconds"),
    [(("C3",), 100, 3), (numbered(1), 64, 0.3), (CAP, 500, 1), (numbered(256), 4000, 0.5), ((*CENTRAL, "X"), 250, 0.2)],
)
def test_rows_stay_small_and_predictions_sound_from_the_first_trial(kind, channels, rate, seconds):
    extractor = kind(layout(channels, CLASSES[kind], seconds, rate))
    windows, y = noise(extractor, 6)
    rows, _ = extractor.rows([extractor.summarize(window) for window in windows])
    assert rows.shape[1] <= 500
    for n in range(len(rows)):
        head = MixtureSoftmax(extractor.belief(rows[:n])).partial_fit(rows[:n], y[:n])
        proba = head.snapshot().predict_proba(rows[n : n + 1])
        assert proba.sum() == pytest.approx(1)
        assert proba.min() > 1e-4


@each_extractor
@pytest.mark.parametrize("gain", [1e-6, 1e6])
def test_the_amplitude_scale_changes_nothing(kind, gain):
    extractor = kind(layout(CENTRAL, CLASSES[kind]))
    windows, y = noise(extractor, 40)
    scaled, plain = (held_out_proba(extractor, each, y, 10, 5) for each in (gain * windows, windows))
    np.testing.assert_allclose(scaled, plain, atol=1e-6)


@each_extractor
@pytest.mark.parametrize("fault", ["average reference", "copied channel", "flat channel", "silent window"])
def test_rank_deficient_windows_give_modest_probabilities(kind, fault):
    extractor = kind(layout(CENTRAL, CLASSES[kind]))
    windows, y = noise(extractor, 40)
    if fault == "average reference":
        windows -= windows.mean(1, keepdims=True)
    elif fault == "silent window":
        windows[10] = 0
    else:
        windows[:, 0] = windows[:, 1] * (fault == "copied channel")
    assert held_out_proba(extractor, windows, y, 20, 10).min() > 1e-3


@each_extractor
def test_a_returning_person_is_realigned_to_the_new_gain(kind):
    extractor = kind(layout(CENTRAL, CLASSES[kind]))
    windows, _ = noise(extractor, 30)
    rows, yesterday = extractor.rows([extractor.summarize(window) for window in windows[:25]])
    alignment = extractor.start(yesterday)
    for window in 50 * windows[25:]:
        summary = extractor.summarize(window)
        assert np.linalg.norm(extractor.row(alignment, summary)) < 2 * np.linalg.norm(rows[5:], axis=1).max()
        alignment = extractor.adapt(alignment, summary)


@each_extractor
def test_a_prior_serves_another_rate_and_is_refused_by_another_montage(kind):
    source = kind(layout(numbered(4), CLASSES[kind], rate=250))
    prior = prior_from(source, [noise(source)])
    faster = kind(layout(numbered(4), CLASSES[kind], rate=1000), prior)
    assert np.isfinite(held_out_proba(faster, *noise(faster), 4, 4)).all()
    for channels, arrays in ((5, prior), (4, {}), (4, {key: np.nan * array for key, array in prior.items()})):
        with pytest.raises(ConfigError, match="do not fit"):
            kind(layout(numbered(channels), CLASSES[kind], rate=250), arrays)


def test_places_from_names_agree_with_measured_positions():
    measured = make_standard_montage("biosemi64").get_positions()["ch_pos"]
    x, y, z = np.array([measured[name] for name in CAP]).T
    right, forward = scalp.places(CAP).T
    assert np.array_equal(np.sign(right), np.sign(x.round(4)))
    assert np.corrcoef(forward, y)[0, 1] > 0.97
    central = forward == 0
    np.testing.assert_allclose(np.degrees(np.arctan2(x, z))[central], 23 * right[central], atol=1)


def test_a_numbered_cap_is_not_mistaken_for_a_named_one():
    assert scalp.places([f"{bank}{number}" for bank in "ABCD" for number in range(1, 33)]) is None


def test_a_named_cap_keeps_the_electrodes_at_the_sites():
    assert [CAP[index] for index in scalp.reduction(CAP, ["Oz", "C3"], 2).argmax(1)] == ["C3", "Oz"]
