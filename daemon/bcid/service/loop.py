"""The live loop. Threads block on their sources, and hand the engine one input at a time under one lock."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from bcid.adapters.lsl import Chunk, Connected, EegSource, MarkerSource, local_clock
from bcid.adapters.notify import Notifier
from bcid.adapters.outlets import Outlets
from bcid.adapters.sockets import Sockets
from bcid.engine import jobs
from bcid.engine.core import NO_SIGNAL, Engine
from bcid.engine.recipe import Recipe
from bcid.errors import BcidError
from bcid.preprocessing.window import Rejection
from bcid.profiles.keeper import SITTING_IDLE_SECONDS
from bcid.protocol.codec import Refusal, event_body
from bcid.protocol.commands import Command, GetSignal, GetStatus, StartSession
from bcid.protocol.events import Status
from bcid.service.publisher import LiveOutputs
from bcid.service.reception import Reception, Ticket
from bcid.service.recording import RecordingEngine
from bcid.service.status import diagnose, signal_of, status_of
from bcid.service.worker import Worker

CHORES_EVERY = 0.1
HEARTBEAT = 1.0

log = structlog.get_logger()


class Loop:
    def __init__(
        self,
        recipe: Recipe,
        opened: jobs.SittingOpened,
        worker: Worker,
        sockets: Sockets,
        eeg: EegSource,
        markers: MarkerSource | None,
        notifier: Notifier,
        stopping: threading.Event,
    ) -> None:
        config = recipe.config
        self._worker, self._eeg, self._markers, self._notifier, self._stopping = (
            worker,
            eeg,
            markers,
            notifier,
            stopping,
        )
        self._lock = threading.Lock()
        self.reception = Reception(sockets, local_clock, self._on_command)
        outlets = Outlets(recipe.classes, f"bcid {config.zmq.events}") if config.output.lsl else None
        self._outputs = LiveOutputs(sockets.events, outlets, local_clock, worker.submit, self.reception.reply)
        make_engine = RecordingEngine if config.output.record else Engine
        self.engine = make_engine(recipe, self._outputs, secrets.token_hex(4), opened, local_clock())
        self._next_heartbeat = 0.0
        self._clock_epoch = time.time() - local_clock()
        self._published: tuple[object, ...] = ()
        self._message = self._session = ""

    def read_eeg(self) -> None:
        """The working loop: it alone feeds the watchdog."""
        engine, outputs, next_chores = self.engine, self._outputs, 0.0
        while not self._stopping.is_set():
            item = self._eeg.pull(CHORES_EVERY)
            now = local_clock()
            with self._lock:
                if isinstance(item, Chunk):
                    outputs.chunk_arrival = now
                    engine.samples(item.data, item.stamps, now)
                elif isinstance(item, Connected):
                    engine.connect(item.description, now)
                elif item is not None:
                    engine.disconnect(now)
                while engine.step(now):
                    pass
                outputs.chunk_arrival = None
                if now >= next_chores:
                    next_chores = now + CHORES_EVERY
                    self._do_chores(now)

    def read_markers(self) -> None:
        while self._markers and not self._stopping.is_set():
            if found := self._markers.pull(2 * CHORES_EVERY):
                with self.turn() as now:
                    for onset, text in found:
                        self.engine.marker(text, onset, now)

    def read_results(self) -> None:
        for results in self._worker.results():
            with self.turn() as now:
                for result in results:
                    self.engine.apply(result, now)
        if isinstance(self.engine, RecordingEngine):
            self.engine.close()  # Only now, as the worker's last results bring labels.
        if not self._stopping.is_set():
            raise BcidError("the worker process ended unexpectedly; every acknowledged label is on disk")

    def part(self) -> None:
        with self.turn() as now:
            self.engine.sitting.abandon(Rejection("shutdown", "the daemon stopped before the window ended"), now)

    def summary(self) -> str:
        return diagnose(self.engine, self._eeg, self._markers)[1]

    @contextmanager
    def turn(self) -> Iterator[float]:
        """Sole use of the engine, at the time given. Whatever an input makes possible is done before it ends."""
        with self._lock:
            now = local_clock()
            yield now
            while self.engine.step(now):
                pass

    def _on_command(self, ticket: Ticket, command: Command) -> None:
        with self.turn() as now:
            if isinstance(command, GetStatus):
                reply = {"ok": True, **event_body(self._status(), self.engine.envelope(now))}
            elif isinstance(command, GetSignal):
                reply = _attempt(lambda: signal_of(self.engine, command.seconds))
            else:
                self.engine.command(ticket, command, now)
                return
        self.reception.reply(ticket, reply)

    def _status(self) -> Status:
        return status_of(self.engine, self._eeg, self._markers, self._outputs.latencies)

    def _do_chores(self, now: float) -> None:
        engine, eeg, sitting = self.engine, self._eeg, self.engine.sitting
        self._notifier.feed_watchdog(now)
        if sitting.name != self._session:
            self._session = sitting.name
            log.info(
                "sitting",
                profile=sitting.profile,
                session=sitting.name,
                n_labels=sitting.progress.n_labels,
                store=sitting.store,
            )
            if self._markers:
                self._markers.host = None
        # The next room may have streams of the same names.
        eeg.host = sitting.host or None
        if self._markers and (description := self._markers.description):
            self._markers.host = description.host or None
        engine.silence = Rejection(eeg.fault, eeg.message) if eeg.fault else NO_SIGNAL
        self._end_idle_sitting(now)
        fault, message = diagnose(engine, eeg, self._markers)
        if message != self._message:
            self._message = message
            (log.error if fault else log.info)(message)
            self._notifier.status(message)
        markers = self._markers.state if self._markers else None
        state = (
            message,
            eeg.state,
            markers,
            engine.is_attached,
            sitting.name,
            sitting.mode,
            sitting.progress.calibration,
        )
        if self._outputs.has_new_subscriber() or state != self._published or now >= self._next_heartbeat:
            self._published, self._next_heartbeat = state, now + HEARTBEAT - CHORES_EVERY / 2
            engine.publish(self._status(), now)

    def _end_idle_sitting(self, now: float) -> None:
        sitting, configured = self.engine.sitting, self.engine.recipe.config.profile
        # The LSL clock stands still while the computer sleeps.
        slept = time.time() - now - self._clock_epoch
        self._clock_epoch += slept
        if sitting.last_trial is not None and slept > HEARTBEAT:
            sitting.last_trial -= slept
        if (
            sitting.last_trial is not None
            and now - sitting.last_trial > SITTING_IDLE_SECONDS
            and not sitting.agenda.first()
        ):
            sitting.last_trial = now
            # After somebody else's sitting, nobody knows who is in the chair.
            self.engine.command(None, StartSession(profile=configured if sitting.profile == configured else None), now)


def _attempt(answer: Callable[[], dict[str, object]]) -> dict[str, object]:
    try:
        return {"ok": True, **answer()}
    except Refusal as refusal:
        return refusal.reply()
