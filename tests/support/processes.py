"""The processes of a live daemon."""

import json

import psutil
import zmq

from support import wait_for


def worker_of(daemon):
    return psutil.Process(daemon.process.pid).children()[-1]


def await_end(process):
    def has_ended():
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)


def failure_of(daemon):
    """The exit code and last words of a daemon that does not start."""
    code = daemon.launch().process.wait(60)
    text = daemon.log_path.read_text()
    assert "Traceback" not in text
    return code, text.splitlines()[-1]


def dealer(daemon, **options):
    socket = daemon.context.socket(zmq.DEALER)
    socket.rcvtimeo = 30_000
    for name, value in options.items():
        setattr(socket, name, value)
    socket.connect(daemon.commands)
    return socket


def post(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}).encode())
