"""The passes of an evaluation share work, and must not differ for it."""

import pytest
from bcid.config.loading import make_config
from bcid.io.pipelines import load_pipeline
from bcid.offline import shared_windows
from bcid.offline.dataset import read_dataset
from bcid.offline.evaluate import run_passes
from bcid.offline.playback import run_pass
from bcid.preprocessing.path import SignalPath
from bcid.worker.trainer import Trainer
from support.signals import MOTOR, labels_for, write_recording


@pytest.mark.parametrize("max_bytes", [1 << 30, 20_000], ids=["all windows", "the first few"])
def test_passes_that_share_their_windows_equal_passes_alone(tmp_path, monkeypatch, max_bytes):
    files = [tmp_path / f"{seed}_raw.fif" for seed in range(2)]
    for seed, file in enumerate(files):
        write_recording(file, labels_for(6, seed), seed)
    pipeline = load_pipeline(make_config(MOTOR, tmp_path), tmp_path)
    dataset, pushed, push = read_dataset(pipeline.config, files), [], SignalPath.push
    monkeypatch.setattr(shared_windows, "MAX_BYTES", max_bytes)
    monkeypatch.setattr(SignalPath, "push", lambda path, *chunk: pushed.append(len(chunk[0])) or push(path, *chunk))
    (together,) = run_passes(pipeline, dataset, [4], 0.0, controls=True).passes
    assert sum(pushed) == sum(len(each.data) for each in dataset.recordings) * (1 if max_bytes > 1e6 else 3)
    monkeypatch.setattr(Trainer, "defer_updates", lambda trainer: None)
    for chooser, shared in together.items():
        alone = run_pass(pipeline, dataset, 0.0, shared.budget, chooser)
        for ours, theirs in zip(shared.outcomes, alone.outcomes, strict=True):
            assert ours.proba == pytest.approx(theirs.proba, abs=1e-12) and ours.queried == theirs.queried
