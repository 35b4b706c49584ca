"""Which trials of some recordings have been seen before: in another of them, or by a profile."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import compress, groupby, product

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.config.schema import Config
from bcid.errors import ConfigError, InputError
from bcid.io.recordings import Recording
from bcid.offline.dataset import Dataset, Trial
from bcid.preprocessing.channels import ChannelTable
from bcid.preprocessing.clock import SampleClock
from bcid.preprocessing.electrodes import find
from bcid.preprocessing.fingerprints import Fingerprint, fingerprint, shared
from bcid.preprocessing.path import stream_rate
from bcid.preprocessing.window import Rejection
from bcid.storage.store import Store, window_offset

REACH_SECONDS = 1.0
"""A trial lies in shared signal if a block of it is this near its window."""
MAX_SHIFT = 0.9
"""Two recordings can mark one trial differently. Onsets within this share of a window are the same trial's."""
SLACK = 0.05
"""Seconds by which the shift between two signals may be off."""


@dataclass(frozen=True)
class Repeat:
    original: Trial | None
    """`None` for a trial that the profile has learned."""
    label: str | None
    """The class that it had then."""


@dataclass(frozen=True)
class Signal:
    """A signal's fingerprint, and where the trials that are whole lie in it, in seconds at its declared rate."""

    electrodes: tuple[str, ...]
    fingerprint: Fingerprint
    onsets: Floats
    trials: list[Repeat]


@dataclass(frozen=True)
class Indexed(Signal):
    seconds: float
    fingerprint_on: Callable[[tuple[str, ...]], Fingerprint]
    """From another signal's electrodes if the file has them all, and otherwise from its own."""


def index_files(dataset: Dataset, config: Config) -> list[Indexed]:
    return [_index_file(dataset, config, file) for file in range(len(dataset.paths))]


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
            overlaps = distances < config.trial.duration - SLACK
            found |= {each.original.trial_id for each in compress(later.trials, overlaps) if each.original}
    return found


def refuse_repeats(dataset: Dataset, files: list[Indexed], config: Config) -> None:
    repeats = find_repeats(files, config)
    pairs = [(each.original, trial) for trial in dataset.trials if (each := repeats.get(trial.trial_id))]
    if not pairs:
        return
    first, again = pairs[0]
    assert first
    count = sum(trial.file == again.file for _, trial in pairs)
    copy, original = (dataset.time_in_file(each.file, each.onset) for each in (again, first))
    raise InputError(
        f"{dataset.paths[again.file]}: {count} of its trials are the same signal as earlier ones, so they would count"
        f" twice. The one at {copy:.1f} s is a copy of the one at {original:.1f} s in"
        f" {dataset.paths[first.file]}. Give each recording once, and crop those that overlap"
    )


def _same_trials(earlier: Signal, later: Indexed, config: Config) -> Iterator[tuple[Repeat, Repeat]]:
    indices, expected = _expected_onsets(earlier, later, config)
    # Overlapping epochs that were set end to end share signal, and are different trials all the same.
    tolerance = SLACK if earlier is later else MAX_SHIFT * config.trial.duration
    for index, onset, twin in zip(indices, expected, _nearest(later.onsets, expected), strict=True):
        if abs(later.onsets[twin] - onset) <= tolerance:
            yield earlier.trials[index], later.trials[twin]


def _expected_onsets(earlier: Signal, later: Indexed, config: Config) -> tuple[Ints, Floats]:
    """Which of the earlier trials' windows lie in the later signal too, and where their onsets fall there."""
    positions, shifts = shared(earlier.fingerprint, later.fingerprint_on(earlier.electrodes))
    if not (len(positions) and len(earlier.onsets) and len(later.onsets)):
        return np.empty(0, np.intp), np.empty(0)
    start, length = config.markers.delay + config.trial.start, config.trial.duration
    middles, blocks = earlier.onsets + start + length / 2, earlier.fingerprint.times
    nearest = _nearest(positions, middles)
    # Where there are no blocks, as when a profile has dropped the signal, the nearest shared ones count.
    reach = np.abs(blocks[_nearest(blocks, middles)] - middles) + length / 2 + REACH_SECONDS
    expected = earlier.onsets + shifts[nearest]
    is_inside = (expected + start >= -SLACK) & (expected + start + length <= later.seconds + SLACK)
    indices = np.flatnonzero(is_inside & (np.abs(positions[nearest] - middles) <= reach))
    return indices, expected[indices]


def _nearest(ascending: np.ndarray, values: Floats) -> np.ndarray:
    return ((ascending[1:] + ascending[:-1]) / 2).searchsorted(values)


def _index_file(dataset: Dataset, config: Config, file: int) -> Indexed:
    recording = dataset.recordings[file]
    try:
        rate = stream_rate(recording.description, config.stream)
        table = ChannelTable(recording.description, config.stream)
        own = table.electrodes((), None)
    except ConfigError as error:
        raise (InputError if file else ConfigError)(f"{dataset.paths[file]}: {error}") from None
    trials = sorted((trial for trial in dataset.trials if trial.file == file), key=lambda trial: trial.onset)
    start = config.markers.delay + config.trial.start
    firsts = _first_samples(recording, [trial.onset + start for trial in trials], config.trial.duration, rate)
    whole = [(first, trial) for first, trial in zip(firsts, trials, strict=True) if first is not None]
    whole.sort(key=lambda each: each[0])

    @cache
    def from_columns(columns: tuple[int, ...]) -> Fingerprint:
        return fingerprint([(0, recording.data[:, columns])], rate)

    def fingerprint_on(electrodes: tuple[str, ...]) -> Fingerprint:
        columns = [index for name in electrodes if (index := find(name, table.names)) is not None]
        return from_columns(tuple(sorted(columns if len(columns) == len(electrodes) else own)))

    electrodes = tuple(table.names[index] for index in own)
    return Indexed(
        electrodes,
        fingerprint_on(electrodes),
        np.array([first / rate - start for first, _ in whole]),
        [Repeat(trial, trial.label) for _, trial in whole],
        len(recording.data) / rate,
        fingerprint_on,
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


def _index_store(store: Store) -> Iterator[Signal]:
    """One for each unbroken segment of signal in which the profile has learned a label."""
    if (channel_layout := store.channel_layout()) is None:
        return
    for session in store.sessions():
        cut = [trial for trial in store.trials(session["key"]) if trial["segment"] is not None]
        cut.sort(key=lambda trial: (trial["segment"], trial["first"]))
        for _, group in groupby(cut, lambda trial: trial["segment"]):
            trials = list(group)
            if learned := [trial for trial in trials if trial["step"] is not None]:
                electrodes, rate = channel_layout.electrodes, channel_layout.rate
                yield Signal(
                    electrodes,
                    store.signal.fingerprint(trials, len(electrodes), rate),
                    np.array([trial["first"] / rate - window_offset(trial) for trial in learned]),
                    [Repeat(None, trial["label"]) for trial in learned],
                )
