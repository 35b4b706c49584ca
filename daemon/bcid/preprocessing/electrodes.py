"""Electrode names and positions, after MNE's 10-05 montage."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

MONTAGE = "colin27_1005"
OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_DECORATION = re.compile(r"^EEG[\s_:-]*|[\s_-]+(REF|LE|AVG|AV|A1|A2|M1|M2)$|[.\s]+$", re.IGNORECASE)


@cache
def montage() -> Any:
    from mne.channels import make_standard_montage

    return make_standard_montage(MONTAGE)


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
