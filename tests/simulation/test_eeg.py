import numpy as np
import pytest
from bcid.simulation.eeg import SimulatedEeg
from scipy.signal import welch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from support.paths import make_path, play


def windows(eeg, starts, band, duration=1.0):
    data = eeg.read(round((starts[-1] + 2) * eeg.rate))
    path = make_path(eeg.description, duration=duration, band=band)
    return np.array([window.data for window in play(path, data, np.arange(len(data)) / eeg.rate, starts, 250)])


def test_the_seed_decides_the_signal_and_chunking_does_not():
    def signal(seed, sizes):
        eeg = SimulatedEeg(["C3", "unnamed", "Oz"], 128, seed, blinks_per_minute=60)
        eeg.imagine("right", 1, 2)
        eeg.notice(2.5)
        eeg.gaze(13, 3, 2)
        return np.vstack([eeg.read(size) for size in sizes])

    np.testing.assert_allclose(signal(1, [1000]), signal(1, [0, 1, 9] * 100), atol=1e-4)
    assert np.abs(signal(1, [1000]) - signal(2, [1000])).mean() > 5


@pytest.mark.parametrize("rate", [160, 1000])
def test_the_spectrum_and_blinks_look_like_eeg(rate):
    data = SimulatedEeg(["Fp1", "T7", "C3"], rate).read(60 * rate)
    _, power = welch(data, rate, nperseg=rate, axis=0)
    away = [2, 3, 4, 5, 6, 16, 28, 32]
    assert np.polyfit(np.log(away), np.log(power[away, 1]), 1)[0] == pytest.approx(-1, abs=0.25)
    assert power[10, 2] > 4 * power[6, 2] and power[50, 2] > 2 * power[45, 2]
    assert np.ptp(data[:, 0]) > 1.5 * np.ptp(data[:, 2]) and 8 < data[:, 2].std() < 25


@pytest.mark.parametrize(("strength", "low", "high"), [(1, 0.9, 1), (0, 0.3, 0.7)])
def test_imagery_weakens_the_opposite_side(strength, low, high):
    eeg, sides = SimulatedEeg(strength=strength), np.arange(60) % 2
    for trial, side in enumerate(sides):
        eeg.imagine(("left", "right")[side], 2 * trial, 1.3)
    power = windows(eeg, 2 * np.arange(60) + 0.3, (8, 30)).var(axis=2)
    assert low <= np.mean((power[:, 1] < power[:, 3]) == sides) <= high


def test_a_p300_can_be_learned_from_a_few_targets():
    eeg, onsets, targets = SimulatedEeg(), 1 + 0.25 * np.arange(360), np.arange(360) % 6 == 0
    np.random.default_rng(0).shuffle(targets)
    for onset in onsets[targets]:
        eeg.notice(onset)
    rows = windows(eeg, onsets, (1, 20), 0.8).reshape(360, 80, 20).mean(axis=2)
    model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(rows[:60], targets[:60])
    assert roc_auc_score(targets[60:], model.decision_function(rows[60:])) > 0.85


def test_gaze_shows_at_its_frequency():
    eeg, frequencies = SimulatedEeg(), np.tile([13, 17, 21], 10)
    for trial, frequency in enumerate(frequencies):
        eeg.gaze(frequency, 2 * trial, 1.5)
    spectra = np.abs(np.fft.rfft(windows(eeg, 2 * np.arange(30) + 0.4, (7, 45))[:, 6]))
    assert np.mean(frequencies[spectra[:, [13, 17, 21]].argmax(axis=1)] == frequencies) > 0.85
