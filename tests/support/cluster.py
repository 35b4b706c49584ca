"""A Dask worker on 127.0.0.1, as the target of a forked process."""

import asyncio
import os


def serve(scheduler, env):
    from distributed import Worker
    from threadpoolctl import threadpool_limits

    async def work():
        places = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        async with Worker(scheduler, nthreads=2, local_directory="../dask", **places) as worker:
            await worker.finished()

    os.environ.update(env)
    os.chdir("people")
    threadpool_limits(2)
    asyncio.run(work())
