"""Labelled trials as MNE Epochs, filtered and referenced as the decoder sees them."""

from contextlib import closing
from pathlib import Path

import mne
import numpy as np

from bcid.adapters.store import Store
from bcid.engine.recipe import Recipe
from bcid.offline.passes import resolves
from bcid.offline.rig import quiet_rig
from bcid.offline.script import Script
from bcid.preprocessing.electrodes import montage, placed
from bcid.profiles.rebuild import stored_windows
from bcid.protocol.commands import SetMode


def epochs_of_store(store: Store, recipe: Recipe) -> mne.EpochsArray | None:
    """Event codes count the classes from 1. Trials whose signal is gone are left out."""
    if (stored := store.montage()) is None:
        return None
    path, start = recipe.stored_signal_path(stored), recipe.config.trial.start
    windows, codes = [], []
    for sitting in store.sittings():
        for trial, window in stored_windows(store, path, recipe.config, sitting["key"]):
            if trial["step"] is not None:
                windows.append(window * 1e-6)
                codes.append(recipe.classes.index(trial["label"]) + 1)
    if not windows:
        return None
    info = mne.create_info(list(path.channels), path.rate, "eeg")
    if placed(path.channels):
        info.set_montage(montage(), on_missing="ignore", verbose="error")
    events = np.column_stack([np.arange(len(codes)) * path.n_samples, np.zeros(len(codes), int), codes])
    event_id = {recipe.classes[code - 1]: code for code in sorted(set(codes))}
    return mne.EpochsArray(np.array(windows), info, events, start, event_id, verbose="error")


def epochs_of_recordings(recipe: Recipe, script: Script) -> mne.EpochsArray | None:
    with closing(quiet_rig(recipe, lasting=True)) as rig:
        rig.command(SetMode(mode="frozen"))  # The labels are only to be stored.
        for event in rig.play(script):
            if answer := script.answers.get(resolves(event)):
                rig.command(answer)
        return epochs_of_store(rig.profile.store, recipe)


def write_epochs(epochs: mne.EpochsArray, path: Path) -> None:
    # A FIF file holds the names in Latin-1, parted by semicolons, and MNE cannot read it back if they do not fit.
    epochs.event_id = {
        name.encode("latin-1", "backslashreplace").decode("latin-1").replace(";", r"\x3b"): code
        for name, code in epochs.event_id.items()
    }
    path.touch(mode=0o600)
    epochs.save(path, overwrite=True, verbose="error")
