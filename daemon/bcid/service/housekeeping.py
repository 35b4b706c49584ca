"""What the live daemon does ten times a second, just after a chunk: the heartbeat, and keeping to the session."""

import structlog

from bcid.engine.engine import NO_SIGNAL, Engine
from bcid.io.lsl import EegSource, MarkerSource
from bcid.io.systemd.notify import Notifier
from bcid.preprocessing.window import Rejection
from bcid.protocol.events import Status
from bcid.service.publisher import LiveOutputs
from bcid.service.status import LAG, diagnose, is_lagging, status_of
from bcid.storage.uptime import uptime

HOUSEKEEPING_EVERY = 0.1
HEARTBEAT = 1.0

log = structlog.get_logger()


class Housekeeping:
    def __init__(
        self, engine: Engine, outputs: LiveOutputs, eeg: EegSource, markers: MarkerSource | None, notifier: Notifier
    ) -> None:
        self._engine, self._outputs, self._notifier = engine, outputs, notifier
        self._eeg, self._markers = eeg, markers
        self._next_heartbeat = 0.0
        self._published: tuple[object, ...] = ()
        self._message = self._session = ""

    def do(self, now: float) -> None:
        self._notifier.feed_watchdog(now)
        self._engine.tick(uptime(), now)
        self.keep_to_the_sessions_streams()
        self._report(now)

    def status(self) -> Status:
        return status_of(self._engine, self._eeg, self._markers, self._outputs.latencies)

    def keep_to_the_sessions_streams(self) -> None:
        """The next room may have streams of the same names, and this computer a headset of another."""
        session, markers = self._engine.session, self._markers
        if session.name != self._session:
            self._session, n_labels = session.name, session.progress.n_labels
            log.info("session", profile=session.profile, session=session.name, n_labels=n_labels, store=session.store)
            if markers:
                markers.host = None
            if session.previous and session.previous.profile != session.profile and not session.resumed:
                self._eeg.look_again()
        if self._eeg.has_rival and self._eeg.description is None:
            self._eeg.has_rival, session.host, session.stream_name = False, None, None
        self._eeg.host, self._eeg.name = session.host or None, session.stream_name if session.is_personal else None
        if markers and (description := markers.description):
            markers.host = description.host or None

    def _report(self, now: float) -> None:
        engine, eeg, session = self._engine, self._eeg, self._engine.session
        silence = LAG if is_lagging(engine, eeg) else NO_SIGNAL
        engine.silence = Rejection(eeg.fault, eeg.message) if eeg.fault else silence
        fault, message = diagnose(engine, eeg, self._markers)
        if message != self._message:
            self._message = message
            (log.error if fault else log.info)(message)
            self._notifier.status(message)
        sources = (message, eeg.state, self._markers and self._markers.state, engine.is_attached)
        state = (*sources, session.name, session.mode, session.progress.calibration)
        if self._outputs.has_new_subscriber() or state != self._published or now >= self._next_heartbeat:
            self._published, self._next_heartbeat = state, now + HEARTBEAT - HOUSEKEEPING_EVERY / 2
            engine.publish(self.status(), now)
