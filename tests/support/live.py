"""A real daemon in a process of its own, a real LSL amplifier, and plain ZeroMQ sockets."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pylsl
import tomli_w
import zmq
from bcid.config.loading import merge
from bcid.simulation.sandbox import private_settings

from support import wait_for
from support.forked import Forked
from support.signals import CHANNELS, MOTOR, RATE, stretch

BCID = [sys.executable, "-m", "bcid"]
OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
"""On Windows, lets a process get a Ctrl-Break of its own."""
STOP, KILL = (signal.CTRL_BREAK_EVENT, signal.SIGTERM) if OWN_GROUP else (signal.SIGTERM, signal.SIGKILL)


class Outlet:
    """Pushes faster than real time, so its stamps run ahead of the clock, by a minute at most."""

    def __init__(self, name, channels=CHANNELS, rate=RATE, source_id="amp", head_start=0.0):
        info = pylsl.StreamInfo(name, "EEG", len(channels), rate, "float32", source_id)
        info.set_channel_labels(list(channels))
        self.outlet, self.rate, self.channels = pylsl.StreamOutlet(info), rate, channels
        self.now = pylsl.local_clock() - head_start

    def push(self, data):
        self.now += len(data) / self.rate
        self.outlet.push_chunk(data, self.now - 1 / self.rate)

    def catch_up(self):
        """With the clock, as no sample from before a session belongs to it."""
        self.play(None, max(pylsl.local_clock() - self.now, 0) + 0.25)

    def play(self, label, seconds, seed=0):
        self.push(stretch(label, seconds, seed, self.rate, self.channels))

    def close(self):
        self.outlet = None


class Daemon:
    wrapper = ()
    """A command to start it through, which ends by executing its arguments."""

    def __init__(self, folder, task=MOTOR, env=None, **settings):
        private = private_settings(folder / "state")
        self.stream, self.folder, self.env = private["stream"]["name"], folder, env or {}
        self.commands, self.events_address = private["zmq"]["commands"], private["zmq"]["events"]
        self.table = merge(task | private, settings)
        self.config, self.log_path = folder / f"{self.stream}.toml", folder / f"{self.stream}.log"
        self.context, self.events, self.process, self.outlet = zmq.Context(), [], None, None
        self.context.linger = 0
        self.subscriber = self.context.socket(zmq.SUB)
        self.subscriber.subscribe(b"")
        self.subscriber.connect(self.events_address)
        self.write_config()

    def write_config(self, **changes):
        self.table = merge(self.table, changes)
        self.config.write_text(tomli_w.dumps(self.table), encoding="utf-8")

    def launch(self):
        with self.log_path.open("a") as log:
            if self.wrapper or "PYTHONPATH" in self.env or OWN_GROUP:
                command = [*self.wrapper, *BCID, "run", self.config]
                self.process = subprocess.Popen(command, stderr=log, env=os.environ | self.env, creationflags=OWN_GROUP)
            else:
                self.process = Forked(["run", self.config], self.log_path, **self.env)
        return self

    def start(self):
        runs = {event["run"] for event in self.received()}
        self.launch().expect("status", where=lambda event: event["run"] not in runs)
        return self

    def plug_in(self, **options):
        self.outlet = Outlet(self.stream, **options)
        self.await_stream()
        return self.outlet

    def await_stream(self):
        wait_for(self.outlet.outlet.have_consumers)

        def is_live():
            self.outlet.play(None, 0.0625)
            return self.ask("status")["stream"] == "live"

        wait_for(is_live)

    def ask(self, kind, **fields):
        return self.send(json.dumps({"type": kind, **fields}).encode())

    def send(self, *frames):
        with self.context.socket(zmq.REQ) as socket:
            socket.connect(self.commands)
            socket.send_multipart(frames)
            assert socket.poll(20_000), self.log_path.read_text()
            return socket.recv_json()

    def trial(self, doing, seed=0, **fields):
        self.outlet.play(None, 0.5, (seed, 1))
        reply = self.ask("trial", onset=self.outlet.now, **fields)
        self.outlet.play(doing, 1.0, seed)
        return self.expect("prediction", "trial_rejected", trial_id=reply["trial_id"], session=reply["session"])

    def received(self):
        while self.subscriber.poll(0):
            kind, body = self.subscriber.recv_multipart()
            self.events.append(json.loads(body))
            assert self.events[-1]["type"] == kind.decode()
        return self.events

    def expect(self, *kinds, where=lambda event: True, **fields):
        deadline = time.monotonic() + 60
        while True:
            for event in self.received():
                if event["type"] in kinds and fields.items() <= event.items() and where(event):
                    return event
            assert time.monotonic() < deadline and self.process.poll() is None, self.log_path.read_text()
            self.subscriber.poll(100)

    def log(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines() if line.startswith("{")]

    def stop(self, number=STOP):
        self.process.send_signal(number)
        return self.process.wait(30)

    def close(self):
        if self.process and self.process.poll() is None:
            self.stop()
        if self.outlet:
            self.outlet.close()
        self.context.destroy()


def probabilities(events):
    return np.array([list(event["proba"].values()) for event in events])
