"""Classes of which the recordings have no trial, and whether a mistyped marker is the likely cause."""

from collections import Counter
from collections.abc import Collection
from difflib import get_close_matches

import numpy as np

from bcid.config.schema import Config
from bcid.errors import InputError
from bcid.offline.dataset import Dataset, list_markers

MIN_CUES = 3
"""A marker that is rarer than this may mark the start or end of a run."""
ALIKE = 0.75
KEYBOARD = 10
"""From this many classes on, a recording need not use them all."""


class AbsentClass(InputError):
    """A class's marker occurs nowhere."""


def absent_classes(dataset: Dataset, config: Config) -> list[str]:
    found = {trial.label for trial in dataset.trials}
    return [name for name in config.classes if name not in found]


def describe_absences(dataset: Dataset, config: Config) -> list[str]:
    """One line, or none."""
    return [f"In these recordings {_absences(dataset, config)}."] if absent_classes(dataset, config) else []


def require_every_class(dataset: Dataset, config: Config) -> None:
    """Labels in JSON name their class, so they cannot be mistyped unnoticed, and a class may have none."""
    if len(config.classes) >= KEYBOARD:
        refuse_mistyped(dataset, config)
    elif _has_class_markers(dataset, config) and absent_classes(dataset, config):
        raise _refusal(dataset, config)


def refuse_mistyped(dataset: Dataset, config: Config, known: Collection[str] = ()) -> None:
    """For commands that can take a run which lacks a class. `known` classes have been met elsewhere."""
    if not _has_class_markers(dataset, config):
        return
    texts = Counter(text for recording in dataset.recordings for _, text in recording.markers)
    unused = [text for text in texts if text not in config.marker_classes and not text.lstrip().startswith("{")]
    folded = [text.casefold() for text in unused]
    for name in absent_classes(dataset, config):
        is_misspelt = any(get_close_matches(marker.casefold(), folded, cutoff=ALIKE) for marker in config.classes[name])
        is_replaced = any(texts[text] >= MIN_CUES and not _accompanies_trials(dataset, text) for text in unused)
        if name not in known and (is_misspelt or is_replaced):
            raise _refusal(dataset, config)


def _has_class_markers(dataset: Dataset, config: Config) -> bool:
    meanings = config.marker_classes
    return any(meanings.get(text) for recording in dataset.recordings for _, text in recording.markers)


def _accompanies_trials(dataset: Dataset, text: str) -> bool:
    """A fixation cross or a pause comes between every two trials, whereas a cue takes turns with the other cues."""
    for file, recording in enumerate(dataset.recordings):
        times = np.array([time for time, marker in recording.markers if marker == text])
        onsets = [trial.onset for trial in dataset.trials if trial.file == file]
        if len(times) and not np.diff(times.searchsorted(onsets)).all():
            return False
    return True


def _absences(dataset: Dataset, config: Config) -> str:
    listed = (
        f"{name!r} (marker {', '.join(map(repr, config.classes[name]))})" for name in absent_classes(dataset, config)
    )
    return f"there is no trial of the class {' or of '.join(listed)}. {list_markers(dataset)}"


def _refusal(dataset: Dataset, config: Config) -> AbsentClass:
    return AbsentClass(
        f"{', '.join(map(str, dataset.paths))}: {_absences(dataset, config)}."
        " Correct [classes], or add a recording that has this class"
    )
