"""Epochs in each of the forms that MNE, MOABB and scikit-learn hand over."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np

from bcid.arrays import Floats
from bcid.estimator.reference import is_rereferenced
from bcid.preprocessing.measurement_info import UNLABELLED_CODE, has_moved_markers, is_preprocessed


@dataclass(frozen=True)
class Batch:
    """Epochs that have one `Info` and one time axis."""

    data: Floats
    """(epochs, channels, samples). It may be the caller's own array."""
    info: Any
    tmin: float | None
    events: list[str] | None = None
    """Each epoch's name in `event_id`. It is empty for one that bcid has exported as unlabelled."""
    has_baseline: bool | None = None

    @property
    def is_preprocessed(self) -> bool:
        return is_preprocessed(self.info)

    def delay(self, configured: float) -> float:
        """How long after its events the stimuli came."""
        return 0.0 if has_moved_markers(self.info) else configured

    @property
    def band(self) -> tuple[float, float] | None:
        """The pass band, if `info` tells of a filter."""
        low, high = self.info["highpass"], self.info["lowpass"]
        return (low, high) if low or high < self.info["sfreq"] / 2 else None


def read_batches(X: Any, info: Any, tmin: float | None) -> list[Batch]:
    """`info` and `tmin` are an array's. Cross-validation turns Epochs into a list that has one for each epoch."""
    if isinstance(X, mne.BaseEpochs):
        return [_of_epochs([X])]
    if isinstance(X, Sequence) and len(X) and all(isinstance(each, mne.BaseEpochs) for each in X):
        runs: list[list[Any]] = []
        last = None
        for epochs in X:
            kind = _kind_of(epochs)
            runs += [] if kind == last else [[]]
            runs[-1].append(epochs)
            last = kind
        return [_of_epochs(run) for run in runs]
    if isinstance(X, mne.io.BaseRaw | mne.Evoked):
        raise TypeError(f"X must be MNE Epochs or an array; got {type(X).__name__}. Cut it with mne.Epochs.")
    data = _real(np.asarray(X))
    if data.ndim != 3 or not data.size:
        raise ValueError(f"X must have shape (epochs, channels, samples) and not be empty; its shape is {data.shape}.")
    if not isinstance(info, mne.Info):
        raise ValueError(
            "An array does not tell its channels and rate. Pass MNE Epochs, or give the Decoder"
            ' info=mne.create_info(names, rate, "eeg").'
        )
    if data.shape[1] != info["nchan"]:
        raise ValueError(f"X has {data.shape[1]} channels on its second axis, and info has {info['nchan']}.")
    return [Batch(data, info, tmin)]


def event_names(batches: Sequence[Batch]) -> list[str] | None:
    if any(batch.events is None for batch in batches):
        return None
    return [name for batch in batches for name in batch.events or ()]


def _real(data: np.ndarray) -> Floats:
    if np.iscomplexobj(data):
        raise ValueError("X is complex, as after a Hilbert transform. The decoder takes the signal itself.")
    return data.astype(np.float64, copy=False)


def _kind_of(epochs: Any) -> tuple[Any, ...]:
    described = (epochs.info[key] for key in ("ch_names", "bads", "sfreq", "highpass", "lowpass", "description"))
    return *described, is_rereferenced(epochs.info), epochs.tmin, len(epochs.times), epochs.baseline


def _of_epochs(run: list[Any]) -> Batch:
    # MNE drops bad epochs as it loads them, so the events are read afterwards.
    arrays, events = [each.get_data(copy=False, verbose="error") for each in run], []
    for epochs in run:
        names = {code: name for name, code in epochs.event_id.items()}
        names |= {UNLABELLED_CODE: ""} if names.get(UNLABELLED_CODE, "").startswith("unlabelled") else {}
        events += [names.get(code, str(code)) for code in epochs.events[:, 2].tolist()]
    if not events:
        raise ValueError("X holds no epoch. If MNE has dropped them all, its drop_log says why.")
    data, first = np.concatenate(arrays) if arrays[1:] else arrays[0], run[0]
    return Batch(_real(data), first.info, float(first.tmin), events, first.baseline is not None)
