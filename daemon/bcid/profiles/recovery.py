"""After a crash, stores what the spool holds and the store lacks."""

from contextlib import suppress
from pathlib import Path

import structlog

from bcid.adapters.store import Store
from bcid.adapters.store.database import StoreError, explained
from bcid.adapters.store.records import LOST
from bcid.adapters.store.spool import SUFFIX, read_spool
from bcid.engine import jobs
from bcid.engine.recipe import Recipe
from bcid.profiles.clerk import Clerk
from bcid.profiles.profile import Profile
from bcid.profiles.rebuild import is_current, task_of

log = structlog.get_logger()


def recover(store: Store, recipe: Recipe, name: str) -> list[str]:
    """Gives the trials that were in flight, and are lost. The caller has only just taken the profile's lock."""
    with explained(store.location):
        spooled = list(read_spool(store.location))
    sitting = next(reversed(store.sittings()), None)
    if not spooled or sitting is None or store.fact("task") != task_of(recipe):
        return []
    run, n_done = store.fact("position", ["", 0])
    ours = [each for each in spooled if each.session == sitting["name"]]
    undone = [each for each in ours if each.position.run != run or each.position.number > n_done]
    announced = {each.job.trial_id: each.job.onset for each in ours if isinstance(each.job, jobs.Announce)}
    if undone := [each for each in undone if not isinstance(each.job, jobs.Announce)]:
        active = store.fact("active")
        clerk = Clerk(Profile(name, store, recipe, sitting, _ignore, learns=is_current(store, recipe)), _ignore)
        for each in undone:
            clerk.handle(each.job, each.position)
        if not clerk.flush():
            raise StoreError(clerk.fault)
        # These trials are as old as the crash.
        store.with_next_commit = {"active": active}
    lost = [trial_id for trial_id in announced if store.trial(sitting["key"], trial_id) is None]
    if lost or undone:
        with store.transaction(durable=True):
            for trial_id in lost:
                store.add_rejection(sitting["key"], trial_id, announced[trial_id], LOST)
        log.warning("recovered from a crash", profile=name, writes_recovered=len(undone), trials_lost=len(lost))
    with suppress(OSError):
        Path(f"{store.location}{SUFFIX}").unlink()
    return lost


def _ignore(result: jobs.Result) -> None:
    pass
