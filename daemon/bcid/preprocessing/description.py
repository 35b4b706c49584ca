"""What a stream or a recording says about itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StreamDescription:
    """`labels`, `types` and `units` have one entry a channel, empty where the source gives none."""

    name: str
    rate: float
    labels: tuple[str, ...]
    types: tuple[str, ...]
    units: tuple[str, ...]
    host: str = ""
