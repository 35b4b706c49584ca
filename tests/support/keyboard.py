"""Phase-coded SSVEP keyboards, and EEG of a person who looks at their keys."""

import mne
import numpy as np

from support.signals import CHANNELS, RATE


def keyboard(frequencies, phases, **tables):
    keys = [f"k{index}" for index in range(len(frequencies))]
    stimuli = {"frequencies": frequencies, "phases": phases}
    return {
        "paradigm": "ssvep",
        "classes": {key: key for key in keys},
        "ssvep": {name: dict(zip(keys, map(float, values), strict=True)) for name, values in stimuli.items()},
        "trial": {"start": 0.125, "stop": 1.0},
        **tables,
    }


FORTY = keyboard(8 + 0.2 * np.arange(40), 90 * (np.arange(40) % 4))
EIGHT = keyboard(np.repeat([9, 11], 4), 90 * (np.arange(8) % 4))


def looking(task, key, seed, seconds=1.25, size=3.0, delay=0.1):
    """(samples, channels) in microvolts, from the onset. With no key there is only noise."""
    times = np.arange(round(seconds * RATE)) / RATE - delay
    data = 5 * np.random.default_rng(seed).standard_normal((len(times), len(CHANNELS)))
    if key in task["ssvep"]["phases"]:
        angle = 2 * np.pi * task["ssvep"]["frequencies"][key] * times + np.radians(task["ssvep"]["phases"][key])
        data += size * np.outer((np.sin(angle) + 0.5 * np.sin(2 * angle)) * (times > 0), [0.2, -0.4, 0.3, 1.0])
    return data.astype(np.float32)


def write_typing(path, task, keys, seed=0):
    """A FIF file with a trial every 1.25 s, from 2.5 s on. Gives the stretch of each, and two of rest before."""
    stretches = [looking(task, key, (seed, index), size=5) for index, key in enumerate([None, None, *keys])]
    info = mne.create_info(list(CHANNELS), RATE, "eeg")
    raw = mne.io.RawArray(np.concatenate(stretches).T.astype(float) * 1e-6, info, verbose="error")
    raw.set_annotations(mne.Annotations(2.5 + 1.25 * np.arange(len(keys)), 0, keys))
    raw.save(path, fmt="double", verbose="error")
    return stretches


def press(lab, key, seed, size=5.0, **fields):
    """The prediction of one trial in a `Lab`."""
    trial_id = lab.ok("trial", onset=lab.now, **fields)["trial_id"]
    lab.push(looking(lab.table, key, seed, size=size))
    return lab.outcome(trial_id)
