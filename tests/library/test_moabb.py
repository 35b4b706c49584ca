"""`bcid.Decoder` inside MOABB's evaluations, on its fake data set with a response added."""

import mne
import numpy as np
import pytest
from bcid import Decoder
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore")
CHANNELS = ("C3", "Cz", "C4")


@pytest.mark.parametrize("return_epochs", [False, True])
@pytest.mark.parametrize("paradigm", ["motor_imagery", "p300"])
def test_an_evaluation_finds_the_response(paradigm, return_epochs, tmp_path, monkeypatch):
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    moabb = pytest.importorskip("moabb")
    from moabb.datasets.fake import FakeDataset

    is_p300, times = paradigm == "p300", np.arange(3 * 128) / 128
    wave = 3e-5 * (np.exp(-(((times - 0.35) / 0.08) ** 2)) if is_p300 else np.sin(2 * np.pi * 12 * times))

    class Responding(FakeDataset):
        def _generate_raw(self, n_events, duration):
            raw = super()._generate_raw(n_events, duration)
            for sample in mne.pick_events(mne.find_events(raw, verbose="error"), 1)[:, 0]:
                raw[0, sample : sample + len(wave)] = raw[0, sample : sample + len(wave)][0] + wave
            return raw

    events, kind = (("Target", "NonTarget"), "p300") if is_p300 else (("left_hand", "right_hand"), "imagery")
    dataset = Responding(events, 2, 1, 1, paradigm=kind, channels=CHANNELS, seed=0, duration=200)
    task = moabb.paradigms.P300(tmax=0.8) if is_p300 else moabb.paradigms.LeftRightImagery()
    info = None if return_epochs else mne.create_info(list(CHANNELS), 128, "eeg")
    for evaluation in (moabb.evaluations.WithinSessionEvaluation, moabb.evaluations.CrossSessionEvaluation):
        run = evaluation(task, [dataset], overwrite=True, hdf5_path=tmp_path, return_epochs=return_epochs)
        scores = run.process({"bcid": make_pipeline(Decoder(paradigm, info=info))})["score"]
        assert len(scores) == 2 and scores.min() > 0.9
