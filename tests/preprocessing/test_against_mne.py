import mne
import numpy as np
import pytest
from bcid.errors import ConfigError
from bcid.io.cleaning import read_cleaning
from bcid.preprocessing.settings import PreprocessingSettings
from bcid.preprocessing.spatial import HEAD_CENTRE, HEAD_RADIUS, LAPLACIAN_AREA
from support.paths import LABELS, RATE, describe, make_path, noise, play

START = 10


@pytest.fixture(autouse=True)
def quiet():
    with mne.use_log_level("error"):
        yield


def filtered_by_mne(data, band=(8, 30)):
    raw = mne.io.RawArray(data.T.astype(float) * 1e-6, mne.create_info(list(LABELS), RATE, "eeg"))
    return raw.set_montage("colin27_1005").filter(*band, method="iir", phase="forward")


def assert_same(path, data, stamps, raw, factor=1.0):
    [window] = play(path, data, stamps, [START])
    expected = raw.get_data(list(path.channels), start=START * RATE, stop=(START + 1) * RATE) * 1e6 * factor
    assert window.data.dtype == np.float64
    np.testing.assert_allclose(window.data, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("band", [(8, 30), (1, 20)])
def test_band_pass(band):
    data, stamps = noise(12)
    assert_same(make_path(band=band), data, stamps, filtered_by_mne(data, band))


def test_notch():
    data, stamps = noise(12)
    data += 100 * np.sin(2 * np.pi * 50 * stamps)[:, None]
    shape = {"order": 2, "ftype": "butter"}
    raw = filtered_by_mne(data, (5, 70)).filter(52, 48, method="iir", iir_params=shape, phase="forward")
    assert_same(make_path(band=(5, 70), notch=50), data, stamps, raw)
    assert raw.get_data(start=START * RATE).std() < 10e-6


@pytest.mark.parametrize("reference", ["average", ["Cz"], ["PO7", "PO8"]])
def test_references(reference):
    data, stamps = noise(12)
    path = make_path(reference=reference)
    assert_same(path, data, stamps, filtered_by_mne(data).set_eeg_reference(reference))
    assert path.electrodes == LABELS and set(LABELS) - set(path.channels) == set(reference) & set(LABELS)


def test_laplacian_of_interpolated_electrodes():
    data, stamps = noise(12)
    raw = filtered_by_mne(data)
    raw.info["bads"] = ["Cz", "Oz"]
    raw.interpolate_bads(origin=HEAD_CENTRE)
    assert_same(make_path(bads=["cz", "Oz"]), data, stamps, raw)
    density = mne.preprocessing.compute_current_source_density(raw, sphere=(*HEAD_CENTRE, HEAD_RADIUS))
    assert_same(make_path(bads=["Cz", "Oz"], reference="laplacian"), data, stamps, density, LAPLACIAN_AREA)


def test_projectors(tmp_path):
    data, stamps = noise(12)
    raw = filtered_by_mne(data)
    projectors = mne.compute_proj_raw(raw.copy().pick(LABELS[:6]), n_eeg=2)
    mne.write_proj(tmp_path / "a-proj.fif", projectors)
    cleaning = read_cleaning(PreprocessingSettings(band=(8, 30), projectors=tmp_path / "a-proj.fif"))
    assert_same(make_path(cleaning=cleaning), data, stamps, raw.add_proj(projectors).apply_proj())
    with pytest.raises(ConfigError, match=r"preprocessing.projectors: Fz not among"):
        make_path(stream={"channels": LABELS[1:]}, cleaning=cleaning)


@pytest.mark.parametrize("reference", ["none", "average"])
def test_ica(tmp_path, reference):
    rng = np.random.default_rng(0)
    data, stamps = (rng.laplace(0, 5, (12 * RATE, 8)) @ rng.normal(size=(8, 8))).astype("f4"), noise(12)[1]
    raw = filtered_by_mne(data, (1, 100))
    if reference != "none":
        raw.set_eeg_reference(reference)
    ica = mne.preprocessing.ICA(5, rng=0).fit(raw)
    settings = PreprocessingSettings(band=(1, 100), ica=tmp_path / "a-ica.fif")
    ica.save(settings.ica)
    with pytest.raises(ConfigError, match="excludes no component"):
        read_cleaning(settings)
    ica.exclude = [0, 3]
    ica.save(settings.ica, overwrite=True)
    ica.pca_mean_[:] = 0  # The band-passed signal has no mean to restore.
    path = make_path(band=(1, 100), reference=reference, cleaning=read_cleaning(settings))
    assert_same(path, data, stamps, ica.apply(raw))


def test_an_unreadable_cleaning_file_is_named(tmp_path):
    (tmp_path / "a-ica.fif").write_text("not a FIF file")
    with pytest.raises(ConfigError, match=r"preprocessing.ica: .*a-ica.fif"):
        read_cleaning(PreprocessingSettings(band=(8, 30), ica=tmp_path / "a-ica.fif"))


def test_any_chunking_gives_the_same_windows_and_leaves_the_input_alone():
    data, stamps = noise(50)
    data += 150_000
    data.flags.writeable = stamps.flags.writeable = False
    starts = np.arange(0, 48, 0.73)
    first, *others = (
        np.array([window.data for window in play(make_path(band=(1, 20), notch=50), data, stamps, starts, chunk)])
        for chunk in (3, 250, np.random.default_rng(0))
    )
    assert np.abs(first).max() < 30, "the offset left a transient"
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-5)


def test_an_edge_that_the_rate_cannot_carry_is_left_out():
    data, stamps = noise(12, rate=64)
    [window] = play(make_path(describe(rate=64), band=(5, 45), notch=50), data, stamps, [START])
    expected = mne.filter.filter_data(data.T.astype(float), 64, 5, None, method="iir", phase="forward")
    np.testing.assert_allclose(window.data, expected[:, START * 64 : (START + 1) * 64], atol=1e-4)
    with pytest.raises(ConfigError, match=r"preprocessing\.band"):
        make_path(describe(rate=64), band=(40, 45))


@pytest.mark.parametrize("start", [0.5, 45])
def test_a_stored_excerpt_gives_the_window_again(start):
    data, stamps = noise(start + 2)
    data[:, 2] = np.nan
    settings = {"band": (1, 20), "reference": ["Oz"], "duration": 0.8}
    path = make_path(describe(unit="V"), {"channels": [3, 2, 1, 0, 4]}, **settings)
    [window] = play(path, data * 1e-6, stamps, [start])
    first, stop = path.span(window)
    stored = make_path(describe(path.electrodes, unit="microvolts"), electrodes=path.electrodes, **settings)
    again = stored.refilter(path.raw(window.segment, first, stop), window.first - first, window.repaired)
    assert window.repaired == ("Cz",) and stored.channels == path.channels
    np.testing.assert_allclose(again, window.data, atol=0.01 * window.data.std())


def test_an_excerpt_that_begins_in_a_dropout_shows_no_step_of_the_offset():
    data, stamps = noise(14)
    data += 150_000
    data[5 * RATE : 10 * RATE, 1] = np.nan
    path = make_path(band=(1, 20))
    [window] = play(path, data, stamps, [11.5])
    first, stop = path.span(window)
    again = path.refilter(path.raw(window.segment, first, stop), window.first - first, window.repaired)
    np.testing.assert_allclose(again, window.data, atol=0.5)
