"""A Dask scheduler on 127.0.0.1 with its workers, as the target of a forked process."""

import asyncio
import importlib
import multiprocessing
import os
import sys

import dask
from distributed import Scheduler, Worker
from threadpoolctl import threadpool_limits

PLACES = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
WITHOUT_MONITORING = {
    "worker.profile.enabled": False,
    "admin.tick.interval": "1s",
    "admin.system-monitor.interval": "60s",
    "scheduler.http.routes": [],
    "worker.http.routes": [],
}
"""Which would cost more than the study."""


def serve(pipe, folder, envs):
    """Sends its address and the workers' process ids, once each of `envs` has a worker."""

    async def schedule():
        async with Scheduler(port=0, **PLACES) as scheduler:
            for _ in workers:
                addresses.put(scheduler.address)
            while len(scheduler.running) < len(workers):
                await asyncio.sleep(0.05)
            pipe.send((scheduler.address, [worker.pid for worker in workers]))
            await scheduler.finished()

    os.chdir(folder)
    dask.config.set({f"distributed.{key}": value for key, value in WITHOUT_MONITORING.items()})
    importlib.import_module("bcid.study.tasks")  # Once for all workers, where they can be forked.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    addresses = context.SimpleQueue()
    workers = [context.Process(target=_work, args=(addresses, env)) for env in envs]
    for worker in workers:
        worker.start()
    asyncio.run(schedule())


def _work(addresses, env):
    async def run():
        async with Worker(addresses.get(), nthreads=2, local_directory="../dask", **PLACES) as worker:
            await worker.finished()

    os.environ.update(env)
    threadpool_limits(2)
    asyncio.run(run())
