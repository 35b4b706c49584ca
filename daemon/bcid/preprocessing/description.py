"""What a stream or a recording says about itself."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Self

UNICORN_TYPES = ("EEG",) * 8 + ("ACC",) * 3 + ("GYR",) * 3 + ("battery", "counter", "validation")
UNICORN_SITES = ("Fz", "C3", "Cz", "C4", "Pz", "PO7", "Oz", "PO8")
"""Of its own cap."""


@dataclass(frozen=True)
class StreamDescription:
    """`labels`, `types` and `units` have one entry a channel, empty where the source gives none."""

    name: str
    rate: float
    labels: tuple[str, ...]
    types: tuple[str, ...]
    units: tuple[str, ...]
    host: str = ""
    bads: tuple[int, ...] = ()
    """The channels that a file, or its replay, marks as bad."""

    @classmethod
    def of_lsl(
        cls, name: str, kind: str, rate: float, n: int, nodes: list, text: Callable[[Any, str], str], host: str
    ) -> Self:
        """`text` reads one field of a channel's XML node. A list of other than `n` nodes says nothing sure."""
        fields = [(text(at, "label") or text(at, "name"), text(at, "type"), text(at, "unit")) for at in nodes]
        labels, types, units = zip(*fields, strict=True) if len(nodes) == n > 0 else [("",) * n] * 3
        if not any(labels + types) and is_unicorn(name, kind, rate, n):
            types = UNICORN_TYPES
        bads = tuple(index for index, at in enumerate(nodes) if len(nodes) == n and text(at, "status") == "bad")
        return cls(name, rate, labels, types, units, host, bads)


def is_unicorn(name: str, kind: str, rate: float, n: int) -> bool:
    """Unicorn's program sends everything in one stream of type `Data`, named for the serial number by default."""
    is_named = name.startswith("UN-") or "unicorn" in name.lower()
    return (rate, n) == (250, len(UNICORN_TYPES)) and (kind.lower() == "data" or is_named)


def is_unreferenced(labels: Collection[str]) -> bool:
    """Whether they are BioSemi's, as its LSL program or ActiView names them."""
    return "Trig1" in labels or ("Status" in labels and ("EXG1" in labels or "A32" in labels))


def is_eeg(name: str, kind: str, rate: float, n: int) -> bool:
    """Whether an LSL stream of this type, rate and number of channels is taken when none is named."""
    return kind.lower() == "eeg" or is_unicorn(name, kind, rate, n)
