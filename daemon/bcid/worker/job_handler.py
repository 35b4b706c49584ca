"""Does one session's jobs, in order. What cannot be written waits in memory, and no label is acknowledged past it."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

import structlog

from bcid.engine import jobs
from bcid.errors import ConfigError
from bcid.protocol import commands
from bcid.protocol.codec import Refusal, Reply, event_fields, internal_error
from bcid.storage.database import StoreError, explained
from bcid.storage.spool import Position
from bcid.worker.labels import target_name, unknown_target
from bcid.worker.profile import Profile
from bcid.worker.review import Reviewer

MAX_UNWRITTEN_BYTES = 256 << 20
"""Past this much in waiting writes, further trials are dropped. Cued ones get `CUED_ALLOWANCE` times as much."""
CUED_ALLOWANCE = 4
BYTES_PER_WRITE = 16 << 10
"""Counted for each write beside its arrays, which bounds their number too."""

log = structlog.get_logger()


class EarlierSessions(Protocol):
    def check_unambiguous(self, command: commands.Targeted) -> None: ...
    def perform(self, job: jobs.Perform, command: commands.Targeted) -> Reply: ...


class JobHandler:
    def __init__(
        self, profile: Profile, emit: Callable[[jobs.Result], None], earlier: EarlierSessions | None = None
    ) -> None:
        self.profile, self._emit, self._earlier = profile, emit, earlier
        self._reviewer = Reviewer(profile)
        self._unwritten: deque[tuple[Callable[[], None], int, Position | None]] = deque()
        self._unwritten_bytes = self._n_dropped = 0
        self._position: Position | None = None
        self.fault: str | None = None

    def handle(self, job: jobs.Job, position: Position | None = None) -> None:
        """`position` is written with the job, so that a recovery knows where to go on."""
        profile, self._position = self.profile, position
        match job:
            case jobs.StoreTrial():
                if self._has_room(CUED_ALLOWANCE if job.may_bring_label else 1):
                    self._write(partial(profile.store_trial, job), _size(job))
            case jobs.StoreRejection():
                if self._has_room(1):
                    self._write(partial(profile.store_rejection, job))
            case jobs.StoreSignal():
                if self._has_room(CUED_ALLOWANCE):
                    self._write(partial(profile.store_signal, job), sum(each.samples.nbytes for each in job.pieces))
            case jobs.StoreWiring():
                self._write(partial(profile.store_wiring, job))
            case jobs.StoreSelection():
                self._write(partial(profile.store_selection, job))
            case jobs.CloseSelection():
                self._write(partial(profile.close_selection, job))
            case jobs.BindChannels():
                self._bind(job)
            case jobs.Perform():
                try:
                    with explained(profile.store.location):
                        reply = {"ok": True, **self._perform(job)}
                except Refusal as refusal:
                    reply = refusal.reply()
                except StoreError as error:
                    reply = Refusal("storage", f"{error}. Nothing was changed; send it again later").reply()
                except Exception as error:
                    log.exception("a command failed")
                    reply = internal_error(error).reply()
                if isinstance(job.command, commands.SetMode):
                    self._emit(jobs.ModeStored(profile.mode))
                self._emit(jobs.Answer(job.ticket, reply))

    def flush(self) -> bool:
        """Whether everything has been written."""
        try:
            while self._unwritten:
                write, size, position = self._unwritten[0]
                self._mark(position)
                write()
                self._unwritten.popleft()
                self._unwritten_bytes -= size
                if not self._unwritten:
                    self._set_fault(None)
        except StoreError as error:
            self._set_fault(str(error))
        return not self._unwritten

    @property
    def n_unwritten(self) -> int:
        return len(self._unwritten)

    def _mark(self, position: Position | None) -> None:
        self.profile.store.with_next_commit = {"position": position} if position else {}

    def _has_room(self, allowance: int) -> bool:
        if self._unwritten_bytes < allowance * MAX_UNWRITTEN_BYTES or self.flush():
            return True
        if not self._n_dropped:
            log.error("too many trials wait for the store; further ones are predicted but not kept")
        self._n_dropped += 1
        return False

    def _write(self, write: Callable[[], None], size: int = 0) -> None:
        self._unwritten.append((write, size + BYTES_PER_WRITE, self._position))
        self._unwritten_bytes += size + BYTES_PER_WRITE
        self.flush()

    def _set_fault(self, fault: str | None) -> None:
        if fault != self.fault:
            self.fault = fault
            self._emit(jobs.StorageFault(fault))
            if fault:
                log.error("cannot write to the store; predictions go on", error=fault)
            else:
                log.info("the store can be written again", trials_dropped=self._n_dropped)
                self._n_dropped = 0

    def _bind(self, job: jobs.BindChannels) -> None:
        try:
            if self.profile.n_labels or self.profile.n_set_aside or (self.profile.channel_layout and not self.flush()):
                raise ConfigError("the stream's channels or rate differ from the profile's; start another profile")
            self.profile.bind(job.channel_layout)
        except ConfigError as error:
            self._emit(jobs.ChannelsRefused(str(error)))
            return
        self._emit(jobs.ChannelsBound(job.channel_layout, self.profile.progress()))
        self._write(self.profile.save_channel_layout)

    def _perform(self, job: jobs.Perform) -> Reply:
        profile, command = self.profile, job.command
        match command:
            case commands.GetPending():
                requests = profile.store.open_requests(profile.session_key, job.now)
                return {"requests": [event_fields(request) for request in requests]}
            case commands.Suggest():
                return self._reviewer.suggest(command)
            case commands.GetReview():
                return self._reviewer.review()
        if not self.flush():
            raise StoreError(self.fault)
        self._mark(self._position)
        if isinstance(command, commands.SetMode):
            profile.set_mode(command.mode)
            return {"mode": command.mode}
        assert isinstance(command, commands.Targeted)
        is_here = command.session in (None, profile.session) and (job.windows or profile.labels.has_target(command))
        if is_here:
            if self._earlier and command.session is None:
                self._earlier.check_unambiguous(command)
            effect = profile.perform(job, command, profile.session_key)
            return {"n_labels": profile.n_labels, "profile": profile.name, "effect": effect}
        if job.is_known:
            raise Refusal("lost", f"{target_name(command)} was dropped while the store could not keep up")
        if self._earlier is None or command.session == profile.session:
            raise unknown_target(command)
        return self._earlier.perform(job, command)


def _size(job: jobs.StoreTrial) -> int:
    arrays = [job.trial.summary, job.trial.row, *(job.checkpoint.alignment or {}).values()]
    return sum(array.nbytes for array in arrays) + sum(piece.samples.nbytes for piece in job.pieces)
