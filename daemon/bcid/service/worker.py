"""The process that stores and learns. A thread would take the interpreter's lock from the per-trial path."""

import contextlib
import gc
import multiprocessing
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import structlog

from bcid.adapters.logs import configure_logging
from bcid.adapters.recipes import load_recipe, retune
from bcid.config.schema import Config
from bcid.engine import jobs
from bcid.engine.recipe import Recipe
from bcid.errors import BcidError
from bcid.profiles.directory import Directory
from bcid.profiles.keeper import LOCK_PATIENCE, Keeper
from bcid.service.witness import Witness

MAX_QUEUED_TRIALS = 2000
"""Past this, while the disk hangs, uncued trials are still predicted but no longer stored."""
RETRY_SECONDS = 1.0
PARTING_SECONDS = 10.0
NICENESS = 10

log = structlog.get_logger()


class Worker:
    """Start it before any thread or socket, since on Linux it is forked, to share the libraries' memory."""

    def __init__(self, config: Config, folder: Path, clock_epoch: float) -> None:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._pipe, theirs = context.Pipe()
        arguments = (theirs, self._pipe, config, folder, clock_epoch)
        self._process = context.Process(target=_serve, args=arguments, name="bcid-worker")  # type: ignore[attr-defined]
        # A collection in either process would write to, and so copy, every page that they share.
        gc.freeze()
        self._process.start()
        theirs.close()
        self._queue: queue.SimpleQueue[jobs.Job | Config | None] = queue.SimpleQueue()
        self._dropping = False
        # A pipe blocks when it is full, so a thread of its own writes to it.
        threading.Thread(target=self._feed, name="jobs", daemon=True).start()

    def opened(self, timeout: float) -> jobs.SittingOpened | None:
        """The first sitting, or `None` if it is still being opened."""
        if not self._pipe.poll(timeout):
            return None
        try:
            first = self._pipe.recv()
        except EOFError:
            raise BcidError("the worker process ended while opening the profile") from None
        if isinstance(first, BcidError):
            raise first
        return first[0]

    def submit(self, job: jobs.Job | Config) -> None:
        expendable = isinstance(job, jobs.StoreRejection) or (
            isinstance(job, jobs.StoreTrial) and not job.may_bring_label
        )
        self._dropping &= not self._queue.empty()
        if not expendable or self._queue.qsize() < MAX_QUEUED_TRIALS:
            self._queue.put(job)
        elif not self._dropping:
            self._dropping = True
            log.error("the store does not keep up; some trials are predicted but cannot be labelled")

    def results(self) -> Iterator[list[jobs.Result]]:
        """Each job's results, until the worker ends."""
        with contextlib.suppress(EOFError, OSError):
            while True:
                yield self._pipe.recv()

    def close(self) -> None:
        """Lets it finish what it was given."""
        self._queue.put(None)
        self._process.join(PARTING_SECONDS)
        if self._process.is_alive():
            log.error("the store did not finish in time; every acknowledged label is on disk")
        self._process.kill()
        self._process.join()

    def abort(self) -> None:
        """For before the first sitting is open. An unfinished rebuild rolls back."""
        self._process.kill()
        self._process.join()

    def _feed(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._pipe.send(job := self._queue.get())
                if job is None:
                    return


def _serve(pipe: Connection, daemons_end: Connection, config: Config, folder: Path, clock_epoch: float) -> None:
    daemons_end.close()
    # systemd and terminals signal the whole group, and the labels in hand must still be written.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    configure_logging(config.log.level)
    results: list[jobs.Result] = []
    with contextlib.ExitStack() as stack:
        try:
            recipe = load_recipe(config, folder)
            stack.enter_context(Directory(config.state_dir).claimed(config, LOCK_PATIENCE))
            keeper = stack.enter_context(contextlib.closing(Keeper(recipe, results.append, clock_epoch)))
        except BcidError as error:
            _send(pipe, error)
            return
        os.nice(NICENESS)
        witness = Witness() if config.output.record else None
        while True:
            if results:
                if witness:
                    witness.amend(results, keeper.profile)
                _send(pipe, results)
                results.clear()
            if not pipe.poll(RETRY_SECONDS):
                keeper.retry_writes()
            elif (job := _receive(pipe)) is None:
                return
            elif isinstance(job, Config):
                _reconfigure(keeper, recipe, job)
            else:
                keeper.handle(job)


def _send(pipe: Connection, message: object) -> None:
    """If the daemon has been killed, the jobs that it had sent are still done."""
    with contextlib.suppress(ConnectionError):
        pipe.send(message)


def _receive(pipe: Connection) -> jobs.Job | Config | None:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        return None


def _reconfigure(keeper: Keeper, recipe: Recipe, config: Config) -> None:
    configure_logging(config.log.level)
    try:
        keeper.reconfigure(retune(recipe, config))
    except Exception as error:
        # The files that the configuration names may have changed again since the daemon read them.
        log.error("the old stopping and review settings stay in force", error=str(error))
