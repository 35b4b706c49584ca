"""Lab Streaming Layer. Importing this loads neither pylsl nor liblsl; the first use does."""

from bcid.io.lsl.library import configure_lsl, load_pylsl, local_clock
from bcid.io.lsl.sources import Chunk, Connected, EegSource, Lost, MarkerSource
from bcid.io.lsl.streams import StreamReport, list_streams

__all__ = [
    "Chunk",
    "Connected",
    "EegSource",
    "Lost",
    "MarkerSource",
    "StreamReport",
    "configure_lsl",
    "list_streams",
    "load_pylsl",
    "local_clock",
]
