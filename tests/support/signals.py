"""Small seeded EEG in which the class is plain to see."""

import mne
import numpy as np

CHANNELS = ("C3", "Cz", "C4", "Pz")
CAP = "name,x,y,z\nC3,-7,0,7\nCz,0,0,10\nC4,7,0,7\nPz,0,-7,7\nFpz,0,10,0\nOz,0,-10,0\nT7,-10,0,0\nT8,10,0,0\n"
RATE = 128
MOTOR = {"paradigm": "motor_imagery", "classes": {"left": "L", "right": "R"}, "trial": {"start": 0.0, "stop": 1.0}}
P300 = {"paradigm": "p300", "classes": {"nontarget": "N", "target": "T"}}
SSVEP = {
    "paradigm": "ssvep",
    "classes": {"rest": "0", "up": "U", "down": "D"},
    "ssvep": {"frequencies": {"up": 13.0, "down": 17.0}},
    "trial": {"start": 0.0, "stop": 1.0},
}


def stretch(label, seconds, seed, rate=RATE, channels=CHANNELS):
    """(samples, channels) in microvolts, during which the person does `label`."""
    rng = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    data = 5 * rng.standard_normal((len(time), len(channels)))
    for name, quiet_during in (("C3", "right"), ("C4", "left")):
        if name in channels:
            amplitude = (3 if label == quiet_during else 10) * rng.uniform(0.8, 1.2)
            data[:, channels.index(name)] += amplitude * np.sin(2 * np.pi * 11 * time + rng.uniform(0, 6))
    if label in ("up", "down"):
        data[:, -1] += 8 * np.sin(2 * np.pi * {"up": 13, "down": 17}[label] * time)
    if label == "target":
        data[:, [1, -1]] += 8 * np.exp(-(((time - 0.35) / 0.07) ** 2))[:, None]
    return data.astype(np.float32)


def labels_for(n, seed=0, classes=("left", "right")):
    return [classes[index] for index in np.random.default_rng(seed).permutation(n) % len(classes)]


def write_recording(path, labels, seed=0, markers=None, channels=CHANNELS):
    """A FIF file with a trial every 2 s, from 2 s on. Gives its samples. `markers` are (onset, text)."""
    data = np.concatenate([stretch(label, 2, (seed, i), channels=channels) for i, label in enumerate([None, *labels])])
    raw = mne.io.RawArray(data.T.astype(float) * 1e-6, mne.create_info(list(channels), RATE, "eeg"), verbose="error")
    markers = markers or [(2.0 * (index + 1), label[0].upper()) for index, label in enumerate(labels)]
    raw.set_annotations(mne.Annotations([onset for onset, _ in markers], 0, [text for _, text in markers]))
    raw.save(path, fmt="double", verbose="error")
    return data
