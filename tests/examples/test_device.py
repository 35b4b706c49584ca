import os
import runpy
import select
import signal
import socket
import subprocess
import sys

import pytest
from support import ROOT, wait_for

SCRIPT = ROOT / "examples/device.py"
device = runpy.run_path(str(SCRIPT))
LIVE = {"type": "status", "time": 10.0, "stream": "live"}
PREDICTION = {"type": "prediction", "time": 10.0, "age": 0.01}
COMMAND = {"type": "command", "label": "left"}
CHOICE = {"type": "selection", "reason": "confident", "choice": "lamp\ncommand go"}


@pytest.mark.parametrize(
    ("events", "now", "expected"),
    [
        ([LIVE, PREDICTION, COMMAND], 10.1, ["command left", "alive"]),
        ([LIVE, PREDICTION, CHOICE], 10.1, ["choice lamp command go", "alive"]),
        ([LIVE, PREDICTION, CHOICE | {"reason": "limit"}], 10.1, ["alive"]),
        ([LIVE, PREDICTION, COMMAND, CHOICE], 10.6, ["alive"]),
        ([LIVE, PREDICTION | {"age": 0.6}, COMMAND, CHOICE], 10.0, ["alive"]),
        ([PREDICTION, COMMAND], 10.1, ["stop"]),
        ([LIVE], 12.1, ["stop"]),
        ([LIVE, PREDICTION, LIVE | {"stream": "stalled"}, COMMAND], 10.1, ["stop", "stop"]),
        ([LIVE, {"type": "trial_rejected"}, PREDICTION, COMMAND], 10.1, ["stop", "command left", "alive"]),
        ([LIVE, PREDICTION, {"type": "session_ended"}, LIVE, COMMAND], 10.1, ["stop", "alive"]),
    ],
    ids=["command", "choice", "guess", "queued", "lag", "no status", "silence", "stall", "rejection", "next person"],
)
def test_only_fresh_and_sure_decisions_pass(events, now, expected):
    sent = []
    relay = device["Relay"](sent.append)
    for event in events:
        relay.handle(event, now)
    relay.tick(now)
    assert sent == expected


def test_continuous_control_stops_once_a_window_is_missing():
    sent = []
    relay = device["Relay"](sent.append)
    relay.every = 0.25
    for event in (LIVE, PREDICTION):
        relay.handle(event, 10.0)
    for now in (10.6, 10.8):
        relay.tick(now)
    assert sent == ["alive", "stop"]


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_serial_port_gets_the_lines():
    pytest.importorskip("serial", reason="needs the serial extra")
    ours, theirs = os.openpty()
    with device["open_serial"](os.ttyname(theirs), 115200) as write:
        write(b"command left\n")
        assert select.select([ours], [], [], 30)[0] and os.read(ours, 100) == b"command left\n"
        with pytest.raises(OSError, match=r"timeout|does not take"):
            for _ in range(100_000):  # Nobody reads any more.
                write(b"command right\n")
    os.close(ours), os.close(theirs)


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs a way to freeze a process")
def test_a_udp_device_follows_a_real_daemon(daemon):
    it = daemon(trial={"every": 0.5}, control={"threshold": 0.5, "dwell": 0}).start()
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        addresses = ["--udp", "{}:{}".format(*receiver.getsockname()), "--commands", it.commands]
        command = [sys.executable, SCRIPT, *addresses, "--events", it.events_address, "--max-age", "30"]

        def heard(doing=None):
            if doing:
                it.outlet.play(doing, 0.125)
            ready = select.select([receiver], [], [], 0.1)[0]
            return receiver.recv(100).decode() if ready else ""

        with subprocess.Popen(command) as relay:
            try:
                assert wait_for(heard) == "stop\n"
                it.plug_in()
                wait_for(lambda: heard("left").startswith("command "))
                it.stop(signal.SIGKILL)
                wait_for(lambda: heard() == "stop\n")
                relay.send_signal(signal.SIGSTOP)
                wait_for(lambda: not heard())
            finally:
                relay.terminate()
                relay.send_signal(signal.SIGCONT)
        assert relay.returncode == 0 and list(iter(heard, ""))[-3:] == ["stop\n"] * 3
