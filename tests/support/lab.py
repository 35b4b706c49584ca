"""The daemon's engine and slow side in one process, on a real store, with time under the test's control."""

import json
from collections import deque

import numpy as np
from bcid.config.loading import make_config, merge
from bcid.engine.engine import Engine
from bcid.errors import Refusal
from bcid.io.pipelines import load_pipeline
from bcid.preprocessing.description import StreamDescription
from bcid.protocol.codec import encode, event_body, parse_command
from bcid.service.status import notices_of
from bcid.storage.uptime import uptime
from bcid.worker.sessions import SessionManager

from support.signals import CHANNELS, MOTOR, RATE, stretch


class Lab:
    def __init__(self, folder, task=MOTOR, **settings):
        self.folder, self.table = folder, merge({**task, "state_dir": str(folder / "state")}, settings)
        self.now, self.n_runs, self.events, self.sessions = 1000.0, 0, [], None
        self.rate, self.channels = RATE, CHANNELS
        self.start()

    def start(self, **changes):
        """As after a crash, so that the session goes on."""
        self.close(on_purpose=False)
        self.pipeline = load_pipeline(make_config(merge(self.table, changes), self.folder), self.folder)
        self._jobs, self._results, self._replies = deque(), deque(), {}
        self.sessions = SessionManager(self.pipeline, self._results.append)
        self.n_runs += 1
        self.engine = Engine(self.pipeline, self, f"run{self.n_runs}", self._results.popleft(), self.now)
        self.connect()

    def restart(self, **changes):
        self.close()
        self.start(**changes)

    def close(self, on_purpose=True):
        if self.sessions:
            if on_purpose:
                self.engine.stop(self.now)
                self.settle()
            self.sessions.close(on_purpose)
        self.sessions = None

    def connect(self, rate=None, channels=None):
        self.rate, self.channels = rate or self.rate, channels or self.channels
        n = len(self.channels)
        self.engine.disconnect(self.now)
        self.engine.connect(StreamDescription("amp", self.rate, self.channels, ("EEG",) * n, ("uV",) * n), self.now)
        self.settle()

    def publish(self, event, envelope):
        self.events.append(json.loads(encode(event_body(event, envelope))))

    def reply(self, ticket, reply):
        self._replies[ticket] = json.loads(encode(reply))

    def submit(self, job):
        self._jobs.append(job)

    def settle(self):
        while self._jobs or self._results or self.engine.step(self.now):
            if self._results:
                self.engine.apply(self._results.popleft(), self.now)
            elif self._jobs:
                self.sessions.handler.handle(self._jobs.popleft())

    def ask(self, kind, **fields):
        try:
            self.engine.command("test", parse_command({"type": kind, **fields}), self.now)
        except Refusal as refusal:
            return refusal.reply()
        self.settle()
        return self._replies.pop("test")

    def ok(self, kind, **fields):
        reply = self.ask(kind, **fields)
        assert reply["ok"], reply
        return reply

    def error(self, kind, **fields):
        reply = self.ask(kind, **fields)
        assert not reply["ok"], reply
        return reply["error"]["code"]

    def play(self, label, seconds, seed=None):
        data = stretch(label, seconds, int(self.now * 100) if seed is None else seed, self.rate, self.channels)
        self.push(data)

    def push(self, data):
        for chunk in np.array_split(data, max(1, len(data) * 4 // self.rate)):
            stamps = self.now + np.arange(len(chunk)) / self.rate
            self.now += len(chunk) / self.rate
            self.engine.samples(chunk, stamps, self.now)
            self.settle()

    def wait(self, seconds):
        self.now += seconds
        self.engine.tick(uptime(), self.now)
        self.settle()

    def trial(self, doing, seed=None, lead_in=2.0, **fields):
        """The prediction or rejection of one trial, after enough signal for the filters to forget what came before."""
        self.play(None, lead_in, seed and (seed, 1))
        trial_id = self.ok("trial", onset=self.now, **fields)["trial_id"]
        self.play(doing, 1.0, seed)
        return self.outcome(trial_id)

    def teach(self, labels, first_seed=1, **fields):
        return [self.trial(label, first_seed + index, label=label, **fields) for index, label in enumerate(labels)]

    def outcome(self, trial_id):
        session = self.engine.session.name
        (event,) = [
            event
            for event in self.of("prediction", "trial_rejected")
            if event["trial_id"] == trial_id and event["session"] == session
        ]
        return event

    def of(self, *kinds):
        return [event for event in self.events if event["type"] in kinds]

    @property
    def notices(self):
        return " ".join(notice.text for notice in notices_of(self.engine))

    @property
    def n_labels(self):
        return self.engine.session.progress.n_labels
