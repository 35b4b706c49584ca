"""The slow side of the daemon: opens and closes sittings, and sends each job to the one that it belongs to."""

import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace

import structlog

from bcid.adapters.store import Record, Store
from bcid.adapters.store.database import StoreError, explained
from bcid.engine import jobs
from bcid.engine.recipe import Recipe
from bcid.errors import BcidError
from bcid.profiles.clerk import Clerk, unknown_target
from bcid.profiles.directory import Directory, dated_name
from bcid.profiles.inspection import check_contents, peek
from bcid.profiles.labelling import Labeller
from bcid.profiles.profile import Profile
from bcid.profiles.rebuild import reconcile
from bcid.protocol.codec import Reply
from bcid.protocol.commands import Targeted

SITTING_IDLE_SECONDS = 30 * 60
GUESSED_SITTINGS = 3
"""How many earlier sittings are searched for a label that names none."""
LOCK_PATIENCE = 3.0
"""A killed daemon's worker may still be finishing its writes."""

log = structlog.get_logger()


def begin_sitting(store: Store, token: str | None = None) -> Record:
    with store.transaction(durable=True):
        store.set_facts(refreshed_through=store.last_key())
        return store.add_sitting(dated_name(), token)


class Keeper:
    def __init__(self, recipe: Recipe, emit: Callable[[jobs.Result], None], clock_epoch: float) -> None:
        """Resumes the sitting that a restart interrupted, or opens one. Raises if that cannot be done."""
        self._recipe, self._emit, self._clock_epoch = recipe, emit, clock_epoch
        self._directory = Directory(recipe.config.state_dir)
        self._sittings = self._directory.recent_sittings(recipe.config)
        self._holding = ExitStack()
        self._clerk: Clerk | None = None
        self._resumed = False
        configured = recipe.config.profile
        last, session = self._sittings[0] if self._sittings else (configured, None)
        if not (last and self._was_interrupted(last, session) and self._open(last, resume=True)):
            self._open(configured)

    @property
    def profile(self) -> Profile:
        assert self._clerk
        return self._clerk.profile

    def handle(self, job: jobs.Job) -> None:
        assert self._clerk
        if not isinstance(job, jobs.OpenSitting):
            self._clerk.handle(job)
            return
        try:
            if not self._clerk.flush():
                raise StoreError(f"this sitting has trials that cannot be written yet: {self._clerk.fault}")
            self._open(job.profile, job.ticket, job.token)
        except BcidError as error:
            self._emit(jobs.SittingRefused(job.ticket, str(error)))
        except Exception as error:
            log.exception("a sitting could not be opened", profile=job.profile)
            self._emit(jobs.SittingRefused(job.ticket, f"opening the profile raised {error!r}"))

    def retry_writes(self) -> None:
        assert self._clerk
        self._clerk.flush()

    def reconfigure(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.profile.reconfigure(recipe)

    def close(self) -> None:
        assert self._clerk
        self._clerk.close()
        self._holding.close()

    def _was_interrupted(self, name: str, session: str | None) -> bool:
        """Since this daemon last ran, the person may have moved to another amplifier, and somebody else sat down."""
        if name not in self._directory.profiles():
            return False
        if name == self._recipe.config.profile:
            return True
        with peek(self._directory.path(name)) as store:
            return _is_resumable(store) and store.sittings()[-1]["name"] == session

    def _open(
        self, name: str | None, ticket: jobs.Ticket = None, token: str | None = None, resume: bool = False
    ) -> bool:
        """The current sitting stays in force unless this succeeds. False if there was none to resume."""
        previous = self._clerk.profile if self._clerk else None
        with ExitStack() as holding:
            if previous and previous.name == name:
                store = previous.store
            else:
                is_fresh, name = name is None, name or dated_name()
                store = holding.enter_context(self._directory.open(name, 0.0 if previous else LOCK_PATIENCE))
                check_contents(store)
                if is_fresh:
                    with store.transaction():
                        store.set_facts(fresh=True)
            with explained(store.location):
                if not resume or _is_resumable(store):
                    reconcile(store, self._recipe, name)
                if resume and not _is_resumable(store):
                    return False
                sitting = store.sittings()[-1] if resume else begin_sitting(store, token)
                profile = Profile(name, store, self._recipe, sitting, self._emit, self._clock_epoch)
                opened = profile.opened(ticket)
                if opened.idle_seconds is None and name != self._recipe.config.profile and not store.fact("fresh"):
                    # Somebody who was announced and never began must not keep the chair.
                    opened = replace(opened, idle_seconds=time.time() - sitting["started"])
            entry = (name, profile.session)
            sittings = [entry, *(each for each in self._sittings if each != entry)]
            self._directory.note_sittings(self._recipe.config, sittings)
            self._sittings, self._clerk = sittings, Clerk(profile, self._emit, self._perform_elsewhere)
            self._resumed = resume
            self._emit(opened)
            if previous is None or previous.store is not store:
                self._retire(previous)
                self._holding = holding.pop_all()
        return True

    def _retire(self, profile: Profile | None) -> None:
        if profile is None:
            return
        store, unused = profile.store, False
        with suppress(StoreError), store.transaction():
            store.update_sitting(profile.sitting_key, ended=True)
            unused = store.fact("fresh", False) and not store.last_key()
        self._holding.close()
        if unused:
            with suppress(StoreError):
                self._directory.delete(profile.name)

    def _perform_elsewhere(self, job: jobs.Perform, command: Targeted) -> Reply:
        """A late label goes to the person whose trial it was."""
        current = self.profile
        for name, session in self._sittings[1 : None if command.session else 1 + GUESSED_SITTINGS]:
            if command.session not in (None, session) or not self._directory.path(name).exists():
                continue
            # Looking needs neither the lock nor a check of the whole file.
            with nullcontext(current.store) if name == current.name else peek(self._directory.path(name)) as store:
                sitting = store.sitting_key(session)
                if sitting is None or not self._means(Labeller(store, sitting, self._recipe.config), command):
                    continue
            with nullcontext(current.store) if name == current.name else self._directory.open(name) as store:
                if name == current.name:
                    current.perform(job, command, sitting)
                else:
                    with store.transaction(durable=True):
                        Labeller(store, sitting, self._recipe.config).perform(command)
                return {"n_labels": store.n_labels(), "profile": name}
        raise unknown_target(command)

    def _means(self, earlier: Labeller, command: Targeted) -> bool:
        if command.session is None and self._resumed:
            # The restart may have lost a trial of this sitting, whose id the person before had too.
            trial = earlier.store.trial(earlier.sitting, command.trial_id or "")
            return trial is not None and bool(trial["named_by_daemon"])
        return earlier.has_target(command, unmistakably=command.session is None)


def _is_resumable(store: Store) -> bool:
    sittings = store.sittings()
    if not sittings or sittings[-1]["ended"]:
        return False
    return time.time() - (sittings[-1]["last_trial"] or sittings[-1]["started"]) < SITTING_IDLE_SECONDS
