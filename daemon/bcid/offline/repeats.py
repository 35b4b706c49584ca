"""Which trials of some recordings have been seen before: in another of them, or by a profile."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, groupby, product

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.config.schema import Config
from bcid.errors import ConfigError, InputError
from bcid.io.recordings import Recording
from bcid.offline.dataset import Script, Trial
from bcid.offline.fingerprints import Fingerprint, fingerprint, shared
from bcid.preprocessing.channels import ChannelTable
from bcid.preprocessing.clock import SampleClock
from bcid.preprocessing.path import stream_rate
from bcid.preprocessing.window import Rejection
from bcid.storage.store import Record, Store, window_offset

REACH_SECONDS = 1.0
"""A trial lies in shared signal if a landmark of it is this near its window."""
MAX_SHIFT = 0.9
"""Two recordings can mark one trial differently. Onsets within this share of a window are the same trial's."""
SLACK = 2
"""Samples by which two clocks may disagree."""


@dataclass(frozen=True)
class Repeat:
    original: Trial | None
    """`None` for a trial that the profile has learned."""
    label: str | None
    """The class that it had then."""


@dataclass(frozen=True)
class Indexed:
    """A signal's fingerprint, and where the trials that are whole lie in it, in samples."""

    fingerprint: Fingerprint
    onsets: Floats
    trials: list[Repeat]
    rate: float
    n_samples: int


def index_files(script: Script, config: Config) -> list[Indexed]:
    return [_index_file(script, config, file) for file in range(len(script.paths))]


def find_repeats(
    files: list[Indexed], config: Config, store: Store | None = None, labelled_only: bool = False
) -> dict[str, Repeat]:
    """By trial id. Of two equal trials the later is the repeat; with `labelled_only`, if the earlier has a label."""
    learned = list(_index_store(store)) if store else []
    repeats: dict[str, Repeat] = {}
    for number, later in enumerate(files):
        for earlier in (*learned, *files[: number + 1]):
            for before, again in _same_trials(earlier, later, config):
                assert again.original
                if before.label or not labelled_only:
                    repeats.setdefault(again.original.trial_id, before)
    return repeats


def find_overlaps(files: list[Indexed], config: Config, store: Store) -> set[str]:
    """The ids of the trials whose windows overlap one that the profile has learned."""
    found = set()
    for earlier, later in product(_index_store(store), files):
        expected = np.sort(_expected_onsets(earlier, later, config)[1])
        if len(expected):
            distances = np.abs(expected[_nearest(expected, later.onsets)] - later.onsets)
            overlaps = distances < config.trial.duration * later.rate - SLACK
            found |= {each.original.trial_id for each in compress(later.trials, overlaps) if each.original}
    return found


def refuse_repeats(script: Script, files: list[Indexed], config: Config) -> None:
    repeats = find_repeats(files, config)
    pairs = [(each.original, trial) for trial in script.trials if (each := repeats.get(trial.trial_id))]
    if not pairs:
        return
    first, again = pairs[0]
    assert first
    count = sum(trial.file == again.file for _, trial in pairs)
    raise InputError(
        f"{script.paths[again.file]}: {count} of its trials are the same signal as earlier ones, so they would count"
        f" twice. The one at {again.onset:.1f} s is a copy of the one at {first.onset:.1f} s in"
        f" {script.paths[first.file]}. Give each recording once, and crop those that overlap"
    )


def _same_trials(earlier: Indexed, later: Indexed, config: Config) -> Iterator[tuple[Repeat, Repeat]]:
    indices, expected = _expected_onsets(earlier, later, config)
    # Overlapping epochs that were set end to end share signal, and are different trials all the same.
    tolerance = SLACK if earlier is later else MAX_SHIFT * config.trial.duration * later.rate
    for index, onset, twin in zip(indices, expected, _nearest(later.onsets, expected), strict=True):
        if abs(later.onsets[twin] - onset) <= tolerance:
            yield earlier.trials[index], later.trials[twin]


def _expected_onsets(earlier: Indexed, later: Indexed, config: Config) -> tuple[Ints, Floats]:
    """Which of the earlier trials' windows lie in the later signal too, and where their onsets fall there."""
    positions, shifts = shared(earlier.fingerprint, later.fingerprint)
    if not (len(positions) and len(earlier.onsets) and len(later.onsets)):
        return np.empty(0, np.intp), np.empty(0)
    start, length = (config.markers.delay + config.trial.start) * later.rate, config.trial.duration * later.rate
    middles, landmarks = earlier.onsets + start + length / 2, np.sort(earlier.fingerprint.positions)
    nearest = _nearest(positions, middles)
    # Where there are no landmarks, as when a profile has dropped the signal, the nearest shared ones count.
    reach = np.abs(landmarks[_nearest(landmarks, middles)] - middles) + length / 2 + REACH_SECONDS * later.rate
    expected = earlier.onsets + shifts[nearest]
    is_inside = (expected + start >= -SLACK) & (expected + start + length <= later.n_samples + SLACK)
    indices = np.flatnonzero(is_inside & (np.abs(positions[nearest] - middles) <= reach))
    return indices, expected[indices]


def _nearest(ascending: np.ndarray, values: Floats) -> np.ndarray:
    return ((ascending[1:] + ascending[:-1]) / 2).searchsorted(values)


def _index_file(script: Script, config: Config, file: int) -> Indexed:
    recording = script.recordings[file]
    try:
        rate = stream_rate(recording.description, config.stream)
        electrodes = ChannelTable(recording.description, config.stream).electrodes((), None)
    except ConfigError as error:
        raise (InputError if file else ConfigError)(f"{script.paths[file]}: {error}") from None
    trials = sorted((trial for trial in script.trials if trial.file == file), key=lambda trial: trial.onset)
    start = config.markers.delay + config.trial.start
    firsts = _first_samples(recording, [trial.onset + start for trial in trials], config.trial.duration, rate)
    whole = [(first, trial) for first, trial in zip(firsts, trials, strict=True) if first is not None]
    whole.sort(key=lambda each: each[0])
    return Indexed(
        fingerprint(((0, recording.data[:, index]) for index in electrodes), rate),
        np.array([first - start * rate for first, _ in whole]),
        [Repeat(trial, trial.label) for _, trial in whole],
        rate,
        len(recording.data),
    )


def _first_samples(recording: Recording, starts: list[float], duration: float, rate: float) -> Iterator[int | None]:
    """By the sample clock, as the engine cuts them, since raw stamps can be off by more than two flashes lie apart."""
    step, n_samples = round(rate), round(duration * rate)
    clock, waiting = SampleClock(rate, n_samples + 30 * step, 1.0), deque(starts)

    def locate() -> int | None:
        place = clock.locate(waiting.popleft(), n_samples)
        return None if place is None or isinstance(place, Rejection) else place[1]

    for first in range(0, len(recording.stamps), step):
        clock.extend(recording.stamps[first : first + step])
        while waiting and waiting[0] + duration <= clock.settled_time:
            yield locate()
    clock.interrupt()
    while waiting:
        yield locate()


def _index_store(store: Store) -> Iterator[Indexed]:
    """One for each unbroken segment of signal in which the profile has learned a label."""
    if (channel_layout := store.channel_layout()) is None:
        return
    for session in store.sessions():
        cut = [trial for trial in store.trials(session["key"]) if trial["segment"] is not None]
        cut.sort(key=lambda trial: (trial["segment"], trial["first"]))
        for _, group in groupby(cut, lambda trial: trial["segment"]):
            trials = list(group)
            if learned := [trial for trial in trials if trial["step"] is not None]:
                stretches = _stored_stretches(store, trials, len(channel_layout.electrodes))
                yield Indexed(
                    fingerprint(((first, row) for first, data in stretches for row in data.T), channel_layout.rate),
                    np.array([trial["first"] - window_offset(trial) * channel_layout.rate for trial in learned]),
                    [Repeat(None, trial["label"]) for trial in learned],
                    channel_layout.rate,
                    trials[-1]["stop"],
                )


def _stored_stretches(store: Store, trials: list[Record], n_electrodes: int) -> Iterator[tuple[int, np.ndarray]]:
    """The trials' excerpts, joined where they overlap, each with the number of its first sample."""
    pieces: list[np.ndarray] = []
    first = stop = 0
    for trial in trials:
        begin, end = trial["lead_in"], trial["stop"] - trial["margin"]
        if (
            not trial["has_signal"]
            or (excerpt := store.signal.excerpt(trial["segment"], begin, begin, end, n_electrodes)) is None
        ):
            continue
        if pieces and trial["lead_in"] > stop:
            yield first, np.concatenate(pieces)
            pieces = []
        if not pieces:
            first = stop = trial["lead_in"]
        pieces.append(excerpt[stop - trial["lead_in"] :].copy())
        stop += len(pieces[-1])
    if pieces:
        yield first, np.concatenate(pieces)
