"""After a crash, stores what the spool holds and the store lacks."""

from contextlib import suppress
from pathlib import Path

import structlog

from bcid.engine import jobs
from bcid.engine.pipeline import Pipeline
from bcid.storage.database import StoreError, explained
from bcid.storage.spool import SUFFIX, read_spool, unwritten
from bcid.storage.store import LOST, Store
from bcid.worker.job_handler import JobHandler
from bcid.worker.rebuild import changed_in_task, is_current

log = structlog.get_logger()


def recover(store: Store, pipeline: Pipeline, name: str) -> list[str]:
    """Gives the trials that were in flight, and are lost. The caller has only just taken the profile's lock."""
    with explained(store.location):
        spooled = list(read_spool(store.location))
    session = next(reversed(store.sessions()), None)
    if not spooled or session is None or changed_in_task(store, pipeline):
        return []
    ours = [each for each in spooled if each.session == session["name"]]
    announced = {each.job.trial_id: each.job.onset for each in ours if isinstance(each.job, jobs.Announce)}
    if undone := unwritten(ours, store.fact("position", ["", 0])):
        active = store.fact("active")
        handler = JobHandler(name, store, pipeline, lambda result: None, learns=is_current(store, pipeline))
        for each in undone:
            handler.handle(each.job, each.position)
        if not handler.writes.flush():
            raise StoreError(handler.writes.fault)
        # These trials are as old as the crash.
        store.with_next_commit = {"active": active}
    lost = [trial_id for trial_id in announced if store.trial(session["key"], trial_id) is None]
    if lost or undone:
        with store.transaction(durable=True):
            for trial_id in lost:
                store.add_rejection(session["key"], trial_id, announced[trial_id], LOST)
        log.warning("recovered from a crash", profile=name, writes_recovered=len(undone), trials_lost=len(lost))
    with suppress(OSError):
        Path(f"{store.location}{SUFFIX}").unlink()
    return lost
