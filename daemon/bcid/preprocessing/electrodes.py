"""Electrode names and positions, from MNE's 10-05 montages."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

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


def placed(names: Sequence[str]) -> list[int]:
    """The electrodes whose positions are known. A few matches, as among BioSemi's A1 to D32, are chance."""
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


def positions(names: Sequence[str]) -> list[tuple[float, float] | None]:
    """Each electrode's flat position, or None where its name does not tell."""
    known = {names[index] for index in placed(names)}
    return [flat_positions().get(standard_name(name).casefold()) if name in known else None for name in names]


def make_info(names: Sequence[str], rate: float) -> Any:
    """An `mne.Info` of EEG channels, with the positions that are known."""
    from mne import create_info

    info = create_info(list(names), rate, "eeg")
    return (
        info.set_montage(montage(), match_case=False, on_missing="ignore", verbose="error") if placed(names) else info
    )
