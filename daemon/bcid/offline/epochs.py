"""Labelled trials as MNE Epochs, filtered and referenced as the decoder sees them."""

from contextlib import closing
from pathlib import Path

import mne
import numpy as np

from bcid.engine.pipeline import Pipeline
from bcid.offline.dataset import Dataset
from bcid.offline.playback import play_and_label
from bcid.offline.runner import quiet_runner
from bcid.preprocessing.electrodes import make_info
from bcid.protocol.commands import SetMode
from bcid.storage.store import Store
from bcid.worker.rebuild import stored_windows


def epochs_of_store(store: Store, pipeline: Pipeline) -> mne.EpochsArray | None:
    """Event codes count the classes from 1. A trial is zero after its decision, and absent if its signal is gone."""
    if (stored := store.channel_layout()) is None:
        return None
    path, start = pipeline.stored_signal_path(stored), pipeline.config.trial.start
    windows, codes = [], []
    for session in store.sessions():
        for trial, window in stored_windows(store, path, pipeline.config, session["key"]):
            if trial["step"] is not None:
                windows.append(np.pad(window * 1e-6, ((0, 0), (0, path.n_samples - window.shape[1]))))
                codes.append(pipeline.classes.index(trial["label"]) + 1)
    if not windows:
        return None
    events = np.column_stack([np.arange(len(codes)) * path.n_samples, np.zeros(len(codes), int), codes])
    event_id = {pipeline.classes[code - 1]: code for code in sorted(set(codes))}
    info = make_info(path.channels, path.rate, pipeline.directions(path.channels))
    return mne.EpochsArray(np.array(windows), info, events, start, event_id, verbose="error")


def epochs_of_recordings(pipeline: Pipeline, dataset: Dataset) -> mne.EpochsArray | None:
    with closing(quiet_runner(pipeline, lasting=True)) as runner:
        runner.command(SetMode(mode="frozen"))  # The labels are only to be stored.
        list(play_and_label(runner, dataset))
        return epochs_of_store(runner.store, pipeline)


def write_epochs(epochs: mne.EpochsArray, path: Path) -> None:
    # A FIF file holds the names in Latin-1, parted by semicolons, and MNE cannot read it back if they do not fit.
    epochs.event_id = {
        name.encode("latin-1", "backslashreplace").decode("latin-1").replace(";", r"\x3b"): code
        for name, code in epochs.event_id.items()
    }
    path.touch(mode=0o600)
    epochs.save(path, overwrite=True, verbose="error")
