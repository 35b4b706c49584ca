"""The connected stream, and the unfiltered signal that goes to the store, each sample once."""

from collections import deque

from bcid.engine.jobs import SignalPiece, SignalSpan
from bcid.engine.recipe import Montage, Recipe
from bcid.errors import ConfigError
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.path import SignalPath
from bcid.preprocessing.window import Window

REMEMBERED_STRETCHES = 64
WAY_FORWARD = "Bring back the profile's own set-up, or start another profile; this one is unchanged"


def open_path(recipe: Recipe, description: StreamDescription, required: Montage | None) -> SignalPath:
    """`required` is the montage of a profile that has labels, which the stream must then supply."""
    if required is None:
        return recipe.signal_path(description)
    try:
        path = recipe.signal_path(description, required.electrodes)
    except ConfigError as error:
        raise ConfigError(f"{str(error).rstrip('.')}. {WAY_FORWARD}") from None
    if path.rate != required.rate:
        raise ConfigError(f"the stream has {path.rate:g} Hz and the profile {required.rate:g} Hz. {WAY_FORWARD}")
    return path


class Intake:
    def __init__(self, name: str, description: StreamDescription, path: SignalPath, keeps_signal: bool) -> None:
        self.description, self.path, self.montage = description, path, Montage.of(path)
        self._name, self._keeps_signal = name, keeps_signal
        self.forget_stored()

    def forget_stored(self) -> None:
        self._segment = ""
        self._stored: deque[tuple[int, int]] = deque(maxlen=REMEMBERED_STRETCHES)

    def span(self, window: Window, window_start: float) -> SignalSpan:
        lead_in, stop = self.path.span(window)
        segment = f"{self._name}.{window.segment}"
        return SignalSpan(segment, int(lead_in), int(window.first), int(stop), window_start, tuple(window.repaired))

    def unstored_signal(self, window: Window, span: SignalSpan) -> list[SignalPiece]:
        if not self._keeps_signal:
            return []
        if span.segment != self._segment:
            self.forget_stored()
            self._segment = span.segment
        missing, cursor = [], span.lead_in
        for first, stop in sorted(self._stored):
            if first < span.stop and stop > cursor:
                missing.append((cursor, first))
                cursor = stop
        missing = [(first, stop) for first, stop in (*missing, (cursor, span.stop)) if first < stop]
        for first, stop in missing:
            if self._stored and self._stored[-1][1] == first:
                self._stored[-1] = (self._stored[-1][0], stop)
            else:
                self._stored.append((first, stop))
        return [SignalPiece(span.segment, first, self.path.raw(window.segment, first, stop)) for first, stop in missing]
