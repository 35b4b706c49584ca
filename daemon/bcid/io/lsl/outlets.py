"""The daemon's own LSL streams, so that LabRecorder can record them beside the EEG."""

import platform
from collections.abc import Sequence

from bcid.io.lsl.library import load_pylsl
from bcid.protocol.events import Calibration, Event, Prediction, Status

PREDICTIONS, EVENTS = "bcid-predictions", "bcid-events"


class Outlets:
    def __init__(self, classes: Sequence[str], source: str) -> None:
        # A recorder reconnects by source id, which must outlast a restart and differ from the next room's.
        pylsl, source = load_pylsl(), f"{source} on {platform.node()}"
        info = pylsl.StreamInfo(PREDICTIONS, "Predictions", len(classes), 0, "float32", f"{source}/predictions")
        info.set_channel_labels(list(classes))
        self._predictions = pylsl.StreamOutlet(info)
        # Not of type Markers, or a daemon that looks for the one marker stream would find its own.
        self._events = pylsl.StreamOutlet(pylsl.StreamInfo(EVENTS, "Events", 1, 0, "string", f"{source}/events"))

    def push(self, event: Event, body: bytes, time: float) -> None:
        if isinstance(event, Prediction):
            self._predictions.push_sample(list(event.proba.values()), time)
        if not isinstance(event, Status | Calibration):
            self._events.push_sample([body.decode()], time)
