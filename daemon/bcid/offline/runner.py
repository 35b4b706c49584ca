"""The engine and its slow side in one process, fed from recordings. Every job is done before the next trial."""

import secrets
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bcid.active_learning.gate import Plan
from bcid.engine import jobs
from bcid.engine.engine import Engine
from bcid.engine.pipeline import Pipeline
from bcid.errors import BcidError, ConfigError, InputError
from bcid.io.recordings import Recording
from bcid.offline.dataset import Dataset, TimedCommand
from bcid.protocol.codec import Reply
from bcid.protocol.commands import AnnounceTrial, Command
from bcid.protocol.events import Envelope, Event
from bcid.storage.database import in_memory
from bcid.storage.directory import dated_name
from bcid.storage.store import Store
from bcid.worker.job_handler import JobHandler
from bcid.worker.rebuild import reconcile

CHUNK_SECONDS = 1.0
PAUSE_BETWEEN_FILES = 100.0


class OfflineRunner:
    def __init__(
        self,
        pipeline: Pipeline,
        store: Store | None = None,
        name: str = "offline",
        plan: Plan | None = None,
        lasting: bool = False,
    ) -> None:
        """Begins a session in `store`, by default an empty one. A `lasting` one gets signal and checkpoints."""
        store = store or Store(in_memory(), "memory")
        reconcile(store, pipeline, name)
        with store.transaction(durable=True):
            store.begin_session(dated_name())
        self._wire(pipeline, store, name, secrets.token_hex(4), 0.0, plan, lasting)

    def _wire(
        self, pipeline: Pipeline, store: Store, name: str, run: str, now: float, plan: Plan | None, lasting: bool
    ) -> None:
        """An engine and a job handler, on the store's last session."""
        self.store, self.file = store, 0
        self.now = self.file_start = now
        """The time, and the time at which the current file began."""
        self.on_job: Callable[[jobs.Job], None] | None = None
        self._jobs: deque[jobs.Job] = deque()
        self._results: deque[jobs.Result] = deque()
        self._events: deque[Event] = deque()
        self._last_reply: Reply = {}
        self.handler = JobHandler(name, store, pipeline, self._results.append, checkpoints=lasting)
        self.engine = Engine(pipeline, self, run, self.handler.opened(), now, plan, lasting)

    def publish(self, event: Event, envelope: Envelope) -> None:
        self._events.append(event)

    def reply(self, ticket: jobs.Ticket, reply: Reply) -> None:
        self._last_reply = reply

    def submit(self, job: jobs.Job) -> None:
        self._jobs.append(job)

    def command(self, command: Command) -> Reply:
        """Takes effect at once, also between two events of `play`."""
        self.engine.command("offline", command, self.now)
        self._settle()
        return self._last_reply

    def play(self, dataset: Dataset) -> Iterator[Event]:
        for index, (path, recording, timeline) in enumerate(
            zip(dataset.paths, dataset.recordings, dataset.timeline, strict=True)
        ):
            self.file = index
            self.engine.connect(recording.description, self.now)
            self._settle()
            if self.engine.refusal:
                raise (InputError if index else ConfigError)(f"{path}: {self.engine.refusal}")
            for event in self._play_file(recording, deque(timeline)):
                if failure := self.engine.session.progress.failure:
                    raise BcidError(failure)
                yield event

    def advance(self) -> Iterator[Event]:
        """Resolves every trial that can be."""
        while True:
            while self._events:
                yield self._events.popleft()
            self.handler.trainer.catch_up()
            self._apply_results()
            if not self.engine.step(self.now):
                return
            self._settle()

    def close(self) -> None:
        self.store.close()

    def _play_file(self, recording: Recording, timeline: deque[TimedCommand]) -> Iterator[Event]:
        self.file_start, trial = self.now, self.engine.pipeline.config.trial
        stamps = recording.stamps + self.file_start
        size = max(1, round(CHUNK_SECONDS * recording.description.rate))
        # Whether a selection's next trial is shown depends on all the signal before it.
        times = [timed.time for timed in timeline if getattr(timed.command, "selection_id", None)]
        firsts = np.union1d(np.arange(0, len(stamps), size), np.fmax.accumulate(recording.stamps).searchsorted(times))
        firsts = firsts[firsts < len(stamps)]
        arrivals = np.maximum.reduceat(stamps, firsts).tolist()
        for (first, stop), arrival in zip(pairwise([*firsts.tolist(), len(stamps)]), arrivals, strict=True):
            self._announce(timeline, arrival)
            self.now = max(self.now, arrival)
            self.engine.samples(recording.data[first:stop], stamps[first:stop], self.now)
            yield from self.advance()
        self.engine.disconnect(self.now)
        self._announce(timeline, np.inf)
        self.now += max(trial.stop, 0) + PAUSE_BETWEEN_FILES
        yield from self.advance()

    def _announce(self, timeline: deque[TimedCommand], until: float) -> None:
        while timeline and (time := timeline[0].time + self.file_start) <= until:
            command = timeline.popleft().command
            if isinstance(command, AnnounceTrial):
                command = command.model_copy(update={"onset": time})
            self.engine.command(None, command, time)
            self._settle()

    def _settle(self) -> None:
        while self._jobs:
            job = self._jobs.popleft()
            if self.on_job:
                self.on_job(job)
            self.handler.handle(job)
            if self.handler.writes.fault:
                raise BcidError(self.handler.writes.fault)
            self._apply_results()

    def _apply_results(self) -> None:
        while self._results:
            self.engine.apply(self._results.popleft(), self.now)


def quiet_runner(
    pipeline: Pipeline, store: Store | None = None, name: str = "offline", lasting: bool = False
) -> OfflineRunner:
    """A runner that asks for no label, and does not judge the calibration."""
    return OfflineRunner(replace(pipeline, stopping_rule=None), store, name, Plan(labels=0, trials=0), lasting)
