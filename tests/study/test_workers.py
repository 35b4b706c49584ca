"""Real processes: this computer's, and a Dask cluster on 127.0.0.1."""

import multiprocessing
import os
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
from bcid.study.workers import LocalWorkers
from distributed import LocalCluster
from support import wait_for
from support.cluster import serve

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


@pytest.mark.usefixtures("without_charts", "one_day")
def test_a_cluster_that_loses_a_worker_gives_the_table_of_this_computer(study):
    Path("mortal.py").write_text(MORTAL)
    options = ("--labels", "0", "--set", "features.extractor=mortal.py")
    study(*options, "--jobs", "1", out="here")
    with ExitStack() as stack:
        # Without workers of its own, it is only a scheduler.
        quiet = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        }
        cluster = stack.enter_context(LocalCluster(n_workers=0, processes=True, **quiet))
        processes = multiprocessing.get_context("forkserver")
        workers = [processes.Process(target=serve, args=(cluster.scheduler_address, env)) for env in ({"DIES": ""}, {})]
        for worker in workers:
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        wait_for(lambda: len(cluster.scheduler.workers) == 2, 120)
        study(*options, "--scheduler", cluster.scheduler_address, out="there")
        assert [worker.exitcode for worker in workers] == [9, None]
    assert Path("there/results.csv").read_bytes() == Path("here/results.csv").read_bytes()
    assert "Scored 3 of 3 people" in study.output
