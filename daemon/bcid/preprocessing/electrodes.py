"""Electrode names and positions, from MNE's 10-05 montages."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

HEAD_CENTRE, HEAD_RADIUS = (0.0, 0.0, 0.04), 0.095
"""In metres. A sphere fitted to a few electrodes on one side of the head would be far off."""
Direction = tuple[float, float, float]
"""A unit vector from the head's centre: right, forward, up."""
Directions = tuple[Direction | None, ...]
"""One for each electrode, from a montage. Where there is no montage, `None` stands for it, and the names tell."""
CAP_STRETCH = 92 / 72
"""Caps have Fpz and Oz 92 degrees from Cz, about the centre of the skull. MNE's spherical montages have 72."""
OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_DECORATION = re.compile(r"^EEG[\s_:-]*|[\s_-]+(REF|LE|AVG|AV|A1|A2|M1|M2)$|[.\s]+$", re.IGNORECASE)


@cache
def montage(kind: str = "colin27_1005") -> Any:
    from mne.channels import make_standard_montage

    return make_standard_montage(kind)


@cache
def _spellings() -> dict[str, str]:
    return {name.casefold(): OLD_NAMES.get(name, name) for name in montage().ch_names}


def standard_name(label: str) -> str:
    """`Fc5.`, `EEG c3-REF` and `T3` become `FC5`, `C3` and `T7`. Other labels only lose their padding."""
    label = label.strip()
    return _spellings().get(_DECORATION.sub("", label).casefold(), label)


def unique_names(labels: Sequence[str]) -> tuple[str, ...]:
    """A channel without a label is named for its index. So are those that share one, as it fits one at most."""
    names = [standard_name(label) or f"ch{index}" for index, label in enumerate(labels)]
    uses = Counter(name.casefold() for name in names)
    return tuple(name if uses[name.casefold()] == 1 else f"{name}#{index}" for index, name in enumerate(names))


def find(wanted: str, names: Sequence[str]) -> int | None:
    folded = [name.casefold() for name in names]
    for spelling in (wanted, standard_name(wanted), f"ch{wanted}"):
        if spelling.casefold() in folded:
            return folded.index(spelling.casefold())
    return None


def placed(names: Sequence[str], directions: Directions | None = None) -> list[int]:
    """The electrodes whose positions are known. A few matches, as among BioSemi's A1 to D32, are chance."""
    if directions is not None:
        return [index for index, direction in enumerate(directions) if direction]
    known = [index for index, name in enumerate(names) if name.casefold() in _spellings()]
    return known if 2 * len(known) >= len(names) else []


@cache
def flat_positions() -> dict[str, tuple[float, float]]:
    """By case-folded name: (right, forward) on a spherical head seen from above, with the nasion at (0, 1)."""
    sites = montage("spherical_1005").get_positions()["ch_pos"]
    x, y, z = np.array(list(sites.values())).T
    # An azimuthal equidistant projection: the distance from the centre is the angle from Cz.
    radius, azimuth = np.arctan2(np.hypot(x, y), z) / (np.pi / 2), np.arctan2(y, x)
    points = np.round(radius * [np.cos(azimuth), np.sin(azimuth)], 3).T.tolist()
    return {name.casefold(): (right, forward) for name, (right, forward) in zip(sites, points, strict=True)}


@cache
def standard_directions() -> dict[str, Direction]:
    """By case-folded name."""
    right, forward = np.array(list(flat_positions().values())).T
    polar, azimuth = np.hypot(right, forward) * CAP_STRETCH * np.pi / 2, np.arctan2(forward, right)
    points = np.column_stack((np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)))
    sites = {name: (x, y, z) for name, (x, y, z) in zip(flat_positions(), points.tolist(), strict=True)}
    return sites | {"m1": sites["tp9"], "m2": sites["tp10"]}


def flattened(direction: Direction) -> tuple[float, float]:
    x, y, z = direction
    radius, azimuth = math.atan2(math.hypot(x, y), z) / CAP_STRETCH / (math.pi / 2), math.atan2(y, x)
    return round(radius * math.cos(azimuth), 3), round(radius * math.sin(azimuth), 3)


def positions(names: Sequence[str], directions: Directions | None = None) -> list[tuple[float, float] | None]:
    """Each electrode's flat position, or None where that is not known."""
    if directions is not None:
        return [direction and flattened(direction) for direction in directions]
    known = {names[index] for index in placed(names)}
    return [flat_positions().get(standard_name(name).casefold()) if name in known else None for name in names]


def make_info(names: Sequence[str], rate: float, directions: Directions | None = None) -> Any:
    """An `mne.Info` of EEG channels, with the positions that are known."""
    from mne import create_info
    from mne.channels import make_dig_montage

    info = create_info(list(names), rate, "eeg")
    if directions is not None:
        known = ((name, at) for name, at in zip(names, directions, strict=True) if at)
        sites = {name: np.add(HEAD_CENTRE, np.multiply(HEAD_RADIUS, at)) for name, at in known}
        landmarks = {
            "nasion": (0, 0.086, 0),
            "lpa": (-0.086, 0, 0),
            "rpa": (0.086, 0, 0),
        }
        cap = make_dig_montage(sites, **landmarks, coord_frame="head")
        return info.set_montage(cap, on_missing="ignore", verbose="error")
    return (
        info.set_montage(montage(), match_case=False, on_missing="ignore", verbose="error") if placed(names) else info
    )
