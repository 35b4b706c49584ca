"""What a decision and a label cost on a 40-key SSVEP keyboard, beside meegkit's ensemble TRCA: keyboard_speed.py

Both get the same simulated trials. Times are CPU time on one thread. bcid's label is all that its worker does for a
cued trial, averaged over the calibration: storing, fitting and the stopping rule. TRCA's is one refit on all trials.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from bcid.config.loading import make_config
from bcid.engine.decoder import Decoder
from bcid.io.pipelines import load_pipeline
from bcid.offline.runner import OfflineRunner
from bcid.preprocessing.electrodes import montage
from bcid.preprocessing.filters import CausalFilter, design
from bcid.protocol.commands import AnnounceTrial
from bcid.simulation.eeg import DEFAULT_CHANNELS, SimulatedEeg
from meegkit.trca import TRCA
from threadpoolctl import threadpool_limits

RATE, START, STOP, PERIOD, LOOK = 250, 0.14, 1.14, 2, 12
KEYS = [f"k{index}" for index in range(40)]
FREQUENCIES, PHASES = 8 + 0.2 * np.arange(40), 90.0 * (np.arange(40) % 4)
FILTER_BANK = [[(low, 70), (low - 2, 80)] for low in (6, 14, 22, 30)]
TASK = {
    "paradigm": "ssvep",
    "classes": {key: key for key in KEYS},
    "trial": {"start": START, "stop": STOP},
    "ssvep": {"frequencies": dict(zip(KEYS, FREQUENCIES, strict=True)), "phases": dict(zip(KEYS, PHASES, strict=True))},
}


def milliseconds(call: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    call(*arguments)
    return 1e3 * (time.process_time() - began)


def calibrate(runner: OfflineRunner, person: SimulatedEeg, signal: np.ndarray, y: np.ndarray) -> list[float]:
    """The worker's time for each cued trial."""
    costs, handle = [0.0], runner.handler.handle
    runner.handler.handle = lambda job: costs.append(costs.pop() + milliseconds(handle, job))
    runner.engine.connect(person.description, 0.0)
    for index, chunk in enumerate(signal.reshape(-1, PERIOD * RATE, signal.shape[1])[: len(y) + 1]):
        if index:
            costs.append(0.0)
            runner.command(AnnounceTrial(onset=float(index * PERIOD), label=KEYS[y[index - 1]]))
        runner.now = (index + 1.0) * PERIOD
        runner.engine.samples(chunk, index * PERIOD + np.arange(len(chunk)) / RATE, runner.now)
        list(runner.advance())
    assert runner.engine.session.progress.n_labels > 0.9 * len(y)
    return costs[1:]


def looks(decoder: Decoder, window: np.ndarray) -> list[float]:
    add = decoder.follow()
    return [milliseconds(add, window[:, first : first + LOOK]) for first in range(0, window.shape[1] - LOOK, LOOK)]


def compare(channels: list[str], n_rounds: int) -> None:
    # Without hum, which TRCA would take for the response.
    rng, person = np.random.default_rng(0), SimulatedEeg(channels, RATE, mains=RATE)
    y, n = np.concatenate([rng.permutation(40) for _ in range(n_rounds + 2)]), 40 * n_rounds
    for index, key in enumerate(y):
        person.gaze(FREQUENCIES[key], PERIOD * (index + 1), STOP, PHASES[key])
    signal = np.vstack([person.read(PERIOD * RATE) for _ in range(len(y) + 1)])
    config = make_config(TASK, Path())
    filtered = CausalFilter(design(RATE, config.preprocessing.band, ()))(signal)
    windows = filtered.reshape(len(y) + 1, -1, len(channels))[1:, round(START * RATE) : round(STOP * RATE)].mT

    with closing(OfflineRunner(load_pipeline(config, Path()))) as runner:
        labels = calibrate(runner, person, signal, y[:n])
        decoder = runner.engine.session.decoder
    decision = np.median([milliseconds(decoder.decode, window) for window in windows[n:]])
    right = np.mean([decoder.decode(window).proba.argmax() for window in windows[n:]] == y[n:])
    by_look = np.median([looks(decoder, window) for window in windows[n:]], axis=0)

    peer = TRCA(RATE, FILTER_BANK, ensemble=True)
    refit = milliseconds(peer.fit, windows[:n].T, y[:n])
    peer_decision = np.median([milliseconds(peer.predict, window.T[..., None]) for window in windows[n : n + 20]])
    peer_right = np.mean(peer.predict(windows[n:].T) == y[n:])

    print(f"\n{len(channels)} channels, {n} labels\n{'':16}{'bcid':>8}{'TRCA':>8}{'ratio':>8}")
    for name, ours, theirs in (("decision, ms", decision, peer_decision), ("label, ms", np.mean(labels), refit)):
        print(f"{name:16}{ours:8.2f}{theirs:8.1f}{theirs / ours:8.0f}")
    print(f"{'right':16}{right:8.2f}{peer_right:8.2f}")
    print(f"A label takes {np.median(labels):.1f} ms in the median, and at most {max(labels):.0f} ms.")
    print(f"A look takes {by_look[2]:.2f} ms early in a trial, and {by_look[-1]:.2f} ms at its end.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="labels a key")
    rounds = parser.parse_args().rounds
    others = [name for name in montage().ch_names if name not in DEFAULT_CHANNELS]
    with threadpool_limits(1):
        compare(list(DEFAULT_CHANNELS), rounds)
        compare([*DEFAULT_CHANNELS, *others[:: len(others) // 56][:56]], rounds)
