"""Runs `bcid` in a process of its own, forked from one that has done the imports, which are most of a short test."""

import multiprocessing
import os
import signal
import subprocess

PRELOADED = ["pytest", "bcid.cli", "bcid.service.daemon", "scipy.signal", "mne.filter", "mne.channels"]
CONTEXT = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
if os.name == "posix":
    CONTEXT.set_forkserver_preload(PRELOADED)


def _run(arguments, log_path, env):
    from bcid.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    main(arguments, prog_name="bcid")


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, log_path, **env):
        self._process = CONTEXT.Process(target=_run, args=(list(map(str, arguments)), log_path, os.environ | env))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("bcid", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self._process.kill()
