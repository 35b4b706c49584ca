"""A lab whose sessions are recorded."""

from collections import deque

import numpy as np
from bcid.config.loading import make_config, merge
from bcid.io.pipelines import load_pipeline
from bcid.service.label_changes import LabelChangeTracker
from bcid.service.recording import RecordingEngine
from bcid.worker.sessions import SessionManager

from support.lab import Lab


class RecordedLab(Lab):
    """Its worker's results arrive late, by a random number of inputs, while `is_slow`."""

    is_slow, engine = False, None

    def start(self, **changes):
        self.close(on_purpose=False)
        table = merge(self.table, {"output": {"record": "recorded"}, **changes})
        self.pipeline = load_pipeline(make_config(table, self.folder), self.folder)
        self._jobs, self._results, self._replies, self._fresh = deque(), deque(), {}, []
        self.sessions, self.tracker, self.rng = (
            SessionManager(self.pipeline, self._fresh.append),
            LabelChangeTracker(),
            np.random.default_rng(0),
        )
        self.collect()
        self.n_runs += 1
        self.engine = RecordingEngine(self.pipeline, self, f"run{self.n_runs}", self._results.popleft(), self.now)
        self.connect()

    def collect(self):
        self.tracker.amend(self._fresh, self.sessions.handler)
        self._results.extend(self._fresh)
        self._fresh.clear()

    def settle(self):
        while self.engine.step(self.now):
            pass
        while (self._jobs or self._results) and not (self.is_slow and self.rng.random() < 0.75):
            if self._results:
                self.engine.apply(self._results.popleft(), self.now)
            else:
                self.sessions.handler.handle(self._jobs.popleft())
                self.collect()
            while self.engine.step(self.now):
                pass

    def finish(self):
        self.is_slow = False
        self.settle()
        self.engine.close()
        return self.engine.recorder.folder

    def close(self, on_purpose=True):
        if self.engine:
            self.engine.close()
        super().close(on_purpose)
