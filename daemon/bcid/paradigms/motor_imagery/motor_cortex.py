"""Textbook anatomy: which patch of cortex each movement engages, and how electrodes see it. Places as in `scalp`."""

from collections.abc import Sequence

import numpy as np

from bcid.arrays import Floats
from bcid.features import scalp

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


def view(channels: Sequence[str], limit: int) -> tuple[Floats, Floats, Floats]:
    """The matrix that picks the signals, each source's pattern over them, and each area's share in each source.

    There are no sources or areas unless named electrodes lie over the motor cortex. If they do, the others are left
    out: at the front they see the eyes, and at the back the response to the cue.
    """
    at = scalp.places(channels)
    central = [] if at is None else np.flatnonzero((abs(at) <= (3.5, 2)).all(1)).tolist()
    if at is None or not central:
        return scalp.reduction(channels, SITES.split(), limit), np.zeros((0, 0)), np.zeros((0, 0))
    picks = scalp.reduction([channels[index] for index in central], SITES.split(), limit) @ np.eye(len(at))[central]
    electrodes = at[picks.argmax(1)]
    sources = np.mgrid[-3.5:3.6:0.5, -1.5:1.6:0.5].reshape(2, -1).T
    shares = _bell(AREAS, sources, AREA_RADIUS)
    in_sight = _bell(AREAS, electrodes, SOURCE_RADIUS).max(1, keepdims=True) > 0.3
    patterns = _bell(sources, electrodes, SOURCE_RADIUS)
    return picks, patterns, in_sight * shares / shares.sum(1, keepdims=True)


def _bell(these: Floats, those: Floats, radius: float) -> Floats:
    return np.exp(-((these[:, None] - those) ** 2).sum(2) / (2 * radius**2))
