"""Real processes: this computer's, and a Dask cluster on 127.0.0.1."""

import logging
import os
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import psutil
import pytest
from bcid.errors import BcidError
from bcid.study import workers
from bcid.study.workers import DaskWorkers, LocalWorkers
from support.cluster import serve
from support.forked import CONTEXT

MORTAL = """
import os
from bcid.paradigms.motor_imagery.features import MotorImagery

class Mortal(MotorImagery):
    def summarize(self, *arguments):
        if "DIES" in os.environ:
            os._exit(9)
        return super().summarize(*arguments)
"""


def test_a_task_that_kills_its_process_is_tried_again_and_harms_no_other(tmp_path):
    def dies_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return "second try"

    tasks = {"always": partial(os._exit, 1), "once": dies_once, "threads": partial(os.getenv, "MKL_NUM_THREADS")}
    with closing(LocalWorkers(2)) as workers:
        assert dict(workers.run(tasks.items())) == {"always": None, "once": "second try", "threads": "1"}


@contextmanager
def cluster(*envs):
    """Its address, its scheduler and its workers, which run in another folder than the study."""
    ours, theirs = CONTEXT.Pipe()
    scheduler = CONTEXT.Process(target=serve, args=(theirs, "people", envs))
    with ours, ExitStack() as stack:
        with theirs:
            scheduler.start()
        stack.callback(scheduler.join)
        stack.callback(scheduler.kill)
        address, ids = ours.recv()
        processes = list(map(psutil.Process, ids))
        stack.callback(lambda: [each.kill() for each in processes if is_alive(each)])
        yield address, scheduler, processes


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.usefixtures("without_charts", "one_day")
def test_a_cluster_survives_a_worker_and_reports_the_loss_of_its_scheduler(study, caplog, monkeypatch):
    Path("mortal.py").write_text(MORTAL)
    options = ("--labels", "0", "--set", "features.extractor=mortal.py")
    monkeypatch.setattr(workers, "ProcessPoolExecutor", partial(workers.ProcessPoolExecutor, context=CONTEXT))
    study(*options, "--jobs", "1", out="here")
    with cluster({"DIES": ""}, {}) as (address, scheduler, processes):
        study(*options, "--scheduler", address, out="there")
        assert list(map(is_alive, processes)) == [False, True]
        for name in ("distributed", "distributed.client"):
            monkeypatch.setattr(logging.getLogger(name), "handlers", [caplog.handler])
        caplog.clear()
        with pytest.raises(BcidError, match="is gone"), closing(DaskWorkers(address, print)) as lost:
            list(lost.run([("fatal", partial(os.kill, scheduler.pid, 9))]))
        assert not caplog.text
    assert Path("there/results.csv").read_bytes() == Path("here/results.csv").read_bytes()
    assert "Scored 3 of 3 people" in study.output
