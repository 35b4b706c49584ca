"""Textbook anatomy: which patch of cortex each movement engages, and how electrodes see it. Places as in `scalp`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats
from bcid.features import scalp
from bcid.preprocessing.electrodes import Directions

AREAS = np.array([(-3.3, 0.0), (-2.0, -0.3), (0.0, 0.0), (2.0, -0.3), (3.3, 0.0)])
"""From left to right: face, right hand, feet, left hand, face. The mu rhythm peaks just behind C3 and C4."""
AREA_RADIUS = 0.5
"""How far from there a person's source may lie."""
SOURCE_RADIUS = 1.1
"""How far the skull spreads one source over the scalp."""
SITES = "C3 C4 Cz CP3 CP4 FC3 FC4 C1 C2 C5 C6 CPz FCz CP1 CP2 CP5 CP6 FC1 FC2 FC5 FC6"

_LOSSES: dict[str, tuple[float, ...]] = {
    "feet": (0, 0, 1, 0, 0),
    "tongue": (0.5, 0, 0, 0, 0.5),
    "left_hand": (0, 0.4, 0, 1, 0),
    "right_hand": (0, 1, 0, 0.4, 0),
    "both_hands": (0, 1, 0, 1, 0),
}
"""Each area's loss of power. One hand engages both sides, unequally."""


def suppression(roles: Sequence[str]) -> Floats:
    """Of shape (classes, areas). A role that is no movement, such as rest, suppresses nothing."""
    return np.array([_LOSSES.get(role, (0,) * len(AREAS)) for role in roles], dtype=float)


class View(NamedTuple):
    """How a montage sees the motor cortex. One source is assumed under each signal's electrode."""

    reduction: Floats
    """Of shape (signals, channels)."""
    patterns: Floats
    """Each source's pattern over the signals."""
    shares: Floats
    """Of shape (areas, sources). Zero for an area out of sight, and for all if the electrodes' places are unknown."""
    nearness: Floats
    """Of each source to a motor area, from 0 to 1."""


def view(channels: Sequence[str], limit: int, directions: Directions | None = None) -> View:
    """If named electrodes lie over the motor cortex, the others are left out.

    At the front they see the eyes, and at the back the response to the cue.
    """
    at = scalp.places(channels, directions)
    central = [] if at is None else np.flatnonzero((abs(at) <= (3.5, 2)).all(1)).tolist()
    if at is None or not central:
        mixtures = scalp.reduction(channels, SITES.split(), limit, directions)
        return View(mixtures, np.eye(len(mixtures)), np.zeros((len(AREAS), len(mixtures))), np.ones(len(mixtures)))
    theirs = directions and tuple(directions[index] for index in central)
    picks = scalp.reduction([channels[i] for i in central], SITES.split(), limit, theirs) @ np.eye(len(at))[central]
    electrodes = at[picks.argmax(1)]
    shares, seen = _bell(AREAS, electrodes, AREA_RADIUS), _bell(AREAS, electrodes, SOURCE_RADIUS)
    in_sight = seen.max(1, keepdims=True) > 0.3
    patterns = _bell(electrodes, electrodes, SOURCE_RADIUS)
    return View(picks, patterns, in_sight * shares / shares.sum(1, keepdims=True), seen[[1, 3]].max(0))


def _bell(these: Floats, those: Floats, radius: float) -> Floats:
    return np.exp(-((these[:, None] - those) ** 2).sum(2) / (2 * radius**2))
