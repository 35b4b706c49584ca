"""Drives a session from a sliding window, with no markers."""

from collections.abc import Callable

from bcid.engine.control import Controller
from bcid.engine.jobs import SignalPiece, SignalSpan
from bcid.engine.pipeline import Pipeline
from bcid.engine.session import Session
from bcid.engine.sliding import SlidingWindows
from bcid.engine.stream import Stream
from bcid.engine.trial_queue import Announced
from bcid.preprocessing.window import Rejection, Window
from bcid.protocol.events import ControlCommand, Event

MAX_COMMAND_AGE = 1.2
"""Seconds from a window's end until it is too old to act on. It leaves room for a stream of one-second chunks."""


class ContinuousControl:
    def __init__(
        self, pipeline: Pipeline, session: Session, publish: Callable[[Event], None], new_id: Callable[[], str]
    ) -> None:
        self._session, self._publish, self._new_id = session, publish, new_id
        self._window_start = pipeline.config.trial.start
        self.windows = SlidingWindows(pipeline.config.trial)
        self._controller = Controller(pipeline.config.control, pipeline.classes, pipeline.paradigm.rest)
        self._latest: tuple[Stream, Window, SignalSpan] | None = None
        self._muted_until: float | None = None

    def mute(self, until: float) -> None:
        self._muted_until = max(until, self._muted_until or until)

    def step(self, stream: Stream, now: float) -> bool:
        """Handles the next window, if it is complete."""
        if stream.path.latest is None:
            return False
        if self.windows.catch_up(stream.path.latest):
            self._controller.reset()
        start = self.windows.next_start
        window = stream.path.cut(start)
        if window is None:
            return False
        self.windows.advance()
        if self._muted_until is not None and start >= self._muted_until:
            self._muted_until = None
            self._controller.reset()  # Or the cued movement would linger in the average.
        session, is_tile = self._session, self.windows.claim_tile(start)
        onset, practice = start - self._window_start, session.mode == "practice"
        trial = Announced(self._new_id(), onset, start, now, practice, True, continuous=True, overlapping=not is_tile)
        if is_tile:
            session.trials.remember(trial.trial_id, onset)
        if isinstance(window, Rejection):
            session.reject(trial, window, now)
        elif predicted := session.predict(trial, window, now, lambda proba: self._controller.smooth(proba, start)):
            if self._muted_until is not None or now - window.end > MAX_COMMAND_AGE:
                self._controller.restart_dwell()
            elif command := self._controller.command():
                self._publish(ControlCommand(*command, onset))
            record = session.record(trial, window, predicted[0], stream)
            self.windows.keep(record)
            self._latest = stream, window, record.span
            if is_tile:
                session.digest(trial, window, *predicted, stream, now)
            return True
        self._controller.reset()
        self._latest = None
        return True

    def signal_since_last_tile(self) -> list[SignalPiece]:
        """What a labelled window may need that no stored one has brought yet."""
        if self._latest is None:
            return []
        stream, window, span = self._latest
        return stream.unstored_signal(window, span)
