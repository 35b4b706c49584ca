"""Recovery from the spool, as after a kill that the worker had fallen behind of."""

from itertools import count

import pytest
from bcid.engine.jobs import Announce
from bcid.storage.spool import Position, Spool
from support.signals import P300, labels_for


def spool_jobs(it, n_done):
    """Every job is spooled, and the worker does only the first `n_done`."""
    spool, numbers, handle = (
        Spool(it.engine.session.store, it.engine.session.name),
        count(1),
        it.sessions.handler.handle,
    )

    def take(job):
        spool.add(position := Position("run", next(numbers)), job, min(position.number - 1, n_done))
        if position.number <= n_done and not isinstance(job, Announce):
            handle(job, position)

    it.sessions.handler.handle = take


@pytest.mark.parametrize("n_done", [0, 7, 1000])
@pytest.mark.parametrize("change", [{}, {"preprocessing": {"band": [9, 20]}}], ids=["same", "changed"])
def test_a_recovered_session_has_the_model_and_requests_of_one_that_kept_up(lab, n_done, change):
    behind, steady = (lab(profile="anna", gate={"threshold": 0.0}) for _ in range(2))
    spool_jobs(behind, n_done)
    for it in (behind, steady):
        it.teach(labels_for(8))
        it.trial("left", seed=20, trial_id="asked")
        it.start(**change)
    assert behind.n_labels == 8 and "lost" not in behind.notices
    assert [request["trial_id"] for request in behind.ok("pending")["requests"]] == ["asked"]
    assert behind.trial("right", seed=21)["proba"] == pytest.approx(steady.trial("right", seed=21)["proba"], abs=1e-6)


def test_a_copy_spelled_selection_is_recovered_up_to_a_record_that_was_cut_short(lab):
    it = lab(task=P300, profile="anna")
    spool_jobs(it, 0)
    it.ok("selection", selection_id="s", options=["A", "B"], label="A", confidence=1)
    for lit in "ABAB":
        it.trial("target" if lit == "A" else None, selection_id="s", lit=[lit])
    spool = it.folder / "state/profiles/anna.sqlite-spool"
    spool.write_bytes(spool.read_bytes()[:-10])
    it.start()
    assert it.n_labels == 3 and "lost (1)" in it.notices and not spool.exists()
