"""Which of the task's classes each of a caller's labels stands for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bcid.arrays import Ints
from bcid.preprocessing.markers import marker_key
from bcid.preprocessing.measurement_info import UNLABELLED_CODE

LEAST_CHANGES = 6
"""With fewer changes of class to expect, labels can look sorted by chance."""


def read_labels(y: ArrayLike | None, events: Sequence[str] | None, n_epochs: int) -> list[Any]:
    """`None` stands for an epoch that bcid has exported as unlabelled."""
    if y is None and events is None:
        raise ValueError("y is required with an array. Only MNE Epochs have their own labels, in event_id.")
    labels = np.asarray(events if y is None else y)
    if labels.shape != (n_epochs,):
        raise ValueError(
            f"There are {n_epochs} epochs, but y has the shape {labels.shape}. If MNE has dropped epochs, take y from"
            " epochs.events afterwards, or leave it out."
        )
    values = labels.tolist()
    for index in (index for index, event in enumerate(events or ()) if not event):
        if values[index] in ("", UNLABELLED_CODE) or values[index] != values[index]:
            values[index] = None
    given = [value for value, event in zip(values, events or "y" * n_epochs, strict=True) if event or value is not None]
    if not all(isinstance(each, str) and each for each in given) and not all(_is_whole(each) for each in given):
        raise ValueError("y must hold class names or whole numbers, none missing. Give unlabelled epochs to adapt.")
    return values


def name_labels(
    labels: Sequence[Any], events: Sequence[str] | None, classes: Any, markers: Mapping[str, str]
) -> dict[Any, str]:
    """Each label's class. `markers` gives the class for each name and marker that the settings know.

    Numbers that go one to one with the epochs' events stand for those, however they were encoded.
    """
    if isinstance(classes, Mapping):
        return {label: str(name) for label, name in classes.items()}
    event_of, names = _events_of(labels, events or ()), {}
    listed, given = [] if classes is None else np.asarray(classes).tolist(), set(labels) - {None}
    if listed and isinstance(listed[0], str) and given and not any(isinstance(label, str) for label in given):
        # As scikit-learn and MOABB encode names. An unsorted list could mean either order.
        if set(event_of.values()) == set(listed):
            return event_of
        if given == set(range(len(listed))) and listed == sorted(listed):
            return dict(enumerate(listed))
    for label in listed or sorted(given):
        own = label if isinstance(label, str) else marker_key(int(label))
        spellings = [own] if isinstance(label, str) else [event_of.get(label, own), own]
        known = (markers.get(each) or markers.get(marker_key(each)) for each in spellings)
        names[label] = next(filter(None, known), spellings[0])
    return names


def complete(names: dict[Any, str], classes: Sequence[str]) -> dict[Any, str]:
    """With a label for each of the task's classes, so that one which has no epoch yet has a probability."""
    if unknown := [label for label, name in names.items() if name not in classes]:
        raise ValueError(
            f"The labels {unknown} are not among the classes {list(classes)}. Say what each stands for, as in"
            f" classes={{{unknown[0]!r}: {classes[0]!r}, ...}}."
        )
    if len(set(names.values())) < len(names):
        raise ValueError(f"Two labels stand for one class in {names}. Give them one label in y.")
    absent = [name for name in classes if name not in names.values()]
    if all(isinstance(label, str) for label in names):
        return names | {name: name for name in absent}
    if not all(name.isdecimal() and int(name) not in names for name in absent):
        raise ValueError(
            f"No label stands for the classes {absent}. Give every label's class: classes={{0: ..., ...}}."
        )
    return names | {int(name): name for name in absent}


def learning_order(names: Sequence[str | None]) -> Ints:
    """As given, unless the epochs are sorted by class. Then the classes take turns, or recentring would absorb each."""
    if None in names:
        return np.arange(len(names))
    _, y, counts = np.unique(np.array(names), return_inverse=True, return_counts=True)
    expected = len(y) - counts @ counts / len(y)
    if expected < LEAST_CHANGES or np.count_nonzero(np.diff(y)) > max(expected / 4, len(counts) - 1):
        return np.arange(len(y))
    place = np.empty(len(y))
    for index, count in enumerate(counts):
        place[y == index] = (np.arange(count) + 0.5) / count
    return np.argsort(place, kind="stable")


def _events_of(labels: Sequence[Any], events: Sequence[str]) -> dict[Any, str]:
    """If each event has one label: the tags that a label's events share, as `left/a` and `left/b` share `left`."""
    pairs = {(event, label) for label, event in zip(labels, events, strict=False) if event and label is not None}
    tags: dict[Any, list[str]] = {}
    for event, label in sorted(pairs):
        tags[label] = [tag for tag in tags.get(label, event.split("/")) if tag in event.split("/")]
    names = {label: "/".join(shared) for label, shared in tags.items()}
    return names if len(dict(pairs)) == len(pairs) and len(set(names.values()) - {""}) == len(names) else {}


def _is_whole(label: Any) -> bool:
    return isinstance(label, int) or (isinstance(label, float) and label.is_integer())
