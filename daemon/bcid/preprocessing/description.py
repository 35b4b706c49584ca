"""What a stream or a recording says about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self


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
    """The channels that a file marks as bad."""

    @classmethod
    def of_lsl(cls, name: str, rate: float, n: int, nodes: list, text: Callable[[Any, str], str], host: str) -> Self:
        """`text` reads one field of a channel's XML node. A list of other than `n` nodes says nothing sure."""
        fields = [(text(at, "label") or text(at, "name"), text(at, "type"), text(at, "unit")) for at in nodes]
        labels, types, units = zip(*fields, strict=True) if len(nodes) == n > 0 else [("",) * n] * 3
        return cls(name, rate, labels, types, units, host)
