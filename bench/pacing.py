"""Plays noise into a real daemon at the real pace, and times its predictions as a subscriber sees them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import zmq
from bcid.client import Client
from bcid.io.lsl import configure_lsl, load_pylsl, local_clock
from bcid.preprocessing.electrodes import montage
from bcid.preprocessing.settings import StreamSettings
from bcid.simulation.sandbox import Sandbox, await_stream, sandbox

CHUNKS_PER_SECOND = 100
LEAD_SECONDS = 1.0
TASKS: dict[str, dict[str, Any]] = {
    "motor_imagery": {"classes": {"left": 1, "right": 2}, "trial": {"start": 0.0, "stop": 1.0}},
    "p300": {"classes": {"nontarget": 1, "target": 2}, "trial": {"start": 0.0, "stop": 0.8}},
    "ssvep": {
        "classes": {"rest": 0, "a": 1, "b": 2, "c": 3},
        "ssvep": {"frequencies": {"a": 13, "b": 17, "c": 21}},
        "trial": {"start": 0.0, "stop": 1.0},
    },
}
OPTIONS = [str(option) for option in range(36)]


def channel_names(n: int) -> list[str]:
    spread = [name for name in montage().ch_names if name not in ("C3", "C4", "T3", "T4", "T5", "T6")]
    return ["C3", "C4", *(spread[index] for index in np.linspace(0, len(spread) - 1, n - 2).astype(int))]


@dataclass
class Timing:
    delays_ms: np.ndarray
    """From the push of the chunk that completes a window to its prediction's arrival, in order."""
    n_missing: int
    cpu_percent: float
    backlog_ms: float
    """How far storing and learning were behind at the end."""

    def percentile(self, share: float) -> float:
        return float(np.percentile(self.delays_ms, share)) if len(self.delays_ms) else float("nan")


class Bench:
    def __init__(self, daemon: Sandbox, settings: dict[str, Any], client: Client, outlet: Any, rate: int) -> None:
        self.daemon, self.client, self._settings, self._outlet, self._rate = daemon, client, settings, outlet, rate
        self._rng = np.random.default_rng(0)
        self._noise = 10 * self._rng.standard_normal((7 * rate, outlet.channel_count), dtype=np.float32)

    def play(self, seconds: float, per_second: float, cued: bool = True, selections: bool = False) -> Timing:
        """`per_second` trials, or none under continuous control."""
        rate, duration = self._rate, self._settings["trial"]["stop"]
        n_chunks = round((LEAD_SECONDS + seconds + duration + 0.3) * CHUNKS_PER_SECOND)
        edges = np.arange(n_chunks + 1) * rate // CHUNKS_PER_SECOND
        firsts = LEAD_SECONDS + np.arange(round(seconds * per_second)) / max(per_second, 1)
        due = {int(first * CHUNKS_PER_SECOND) + int(self._rng.integers(3)): n for n, first in enumerate(firsts)}
        pushed, arrivals, cpu = [], [], self._cpu()
        with zmq.Context() as context, context.socket(zmq.SUB) as events, context.socket(zmq.DEALER) as commands:
            context.linger = events.linger = commands.linger = 0
            events.subscribe(b"prediction")
            events.connect(self.daemon.events)
            commands.connect(self.daemon.commands)
            start = local_clock()
            for chunk in range(n_chunks):
                while (left := start + (chunk + 1) / CHUNKS_PER_SECOND - local_clock()) > 0:
                    if events.poll(int(left * 1000) + 1):
                        arrivals.append((events.recv_multipart()[1], local_clock()))
                if chunk in due:
                    for command in self._announcements(due[chunk], start + edges[chunk] / rate, cued, selections):
                        commands.send_json(command)
                pushed.append(local_clock())
                rows = np.arange(edges[chunk], edges[chunk + 1]) % len(self._noise)
                self._outlet.push_chunk(self._noise[rows], start + (edges[chunk + 1] - 1) / rate)
        cpu_percent, asked = 100 * (self._cpu() - cpu) / (local_clock() - start), local_clock()
        self.client.pending()
        backlog = local_clock() - asked
        onsets = np.array([json.loads(body)["onset"] for body, _ in arrivals])
        last_samples = np.round((onsets - start) * rate) + round(duration * rate) - 1
        completing = np.minimum(edges.searchsorted(last_samples, "right") - 1, n_chunks - 1)
        delays = np.array([time for _, time in arrivals]) - np.array(pushed)[completing]
        every = self._settings["trial"].get("every")
        expected = int(seconds / every) if every else len(due)
        return Timing(1e3 * delays, max(expected - len(delays), 0), cpu_percent, 1e3 * backlog)

    def _announcements(self, n: int, onset: float, cued: bool, selections: bool) -> list[dict[str, Any]]:
        trial: dict[str, Any] = {"type": "trial", "onset": onset}
        if not selections:
            classes = list(self._settings["classes"])
            return [{**trial, "label": classes[self._rng.integers(len(classes))]} if cued else trial]
        name = str(n // 48)
        opening = {"type": "selection", "selection_id": name, "options": OPTIONS, "label": "0", "max_trials": 48}
        flash = {**trial, "selection_id": name, "lit": self._rng.choice(OPTIONS, 6, replace=False).tolist()}
        return [flash] if n % 48 else [opening, flash]

    def _cpu(self) -> float:
        process = psutil.Process(self.daemon.process.pid)
        return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children()))


@contextmanager
def running(settings: dict[str, Any], channels: int, rate: int) -> Iterator[Bench]:
    configure_lsl(StreamSettings())
    pylsl = load_pylsl()
    with sandbox(settings) as daemon:
        info = pylsl.StreamInfo(daemon.stream, "EEG", channels, rate, "float32", daemon.stream)
        info.set_channel_labels(channel_names(channels))
        outlet = pylsl.StreamOutlet(info, max_buffered=10)
        with daemon.client(clock=local_clock) as client:
            await_stream(client)
            client.timeout = 60.0
            yield Bench(daemon, settings, client, outlet, rate)


def task(paradigm: str, **settings: Any) -> dict[str, Any]:
    return {"paradigm": paradigm, **TASKS[paradigm], **settings}
