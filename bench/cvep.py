"""c-VEP with 40 keys, beside pyntbci's rCCA on the same simulated trials: cvep.py [--trials N]

Times are of the processor, in one process and one thread. Run it alone on the machine.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bcid.config.loading import make_config
from bcid.engine.decoder import Decoder
from bcid.io.pipelines import load_pipeline
from bcid.offline.runner import OfflineRunner
from bcid.paradigms.cvep.codes import frames, gold_codes
from bcid.preprocessing import filters
from bcid.protocol.commands import AnnounceTrial, GetPending, Label
from bcid.protocol.events import Prediction
from bcid.simulation.eeg import DEFAULT_CHANNELS, SimulatedEeg
from mne.channels import make_standard_montage
from pyntbci.classifiers import rCCA
from threadpoolctl import threadpool_limits

RATE, FRAME_RATE, SECONDS = 240, 60, 2.1
CODES = {f"k{index}": code for index, code in enumerate(gold_codes(40))}
MONTAGES = (DEFAULT_CHANNELS, tuple(make_standard_montage("biosemi64").ch_names))
PEER_REFITS = 5


def milliseconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return 1e3 * (time.process_time() - start) / repeats


def calibrate(channels: tuple[str, ...], y: np.ndarray, **more: Any) -> tuple[OfflineRunner, np.ndarray, list[float]]:
    """Whole trials, so that both decoders have the same signal. Gives the windows, and what each label cost."""
    settings = {"classes": {name: name for name in CODES}, "cvep": {"codes": CODES}, **more}
    config = make_config({"paradigm": "cvep", "trial": {"earliest": SECONDS, "stop": SECONDS}, **settings}, Path())
    runner, person = OfflineRunner(load_pipeline(config, Path())), SimulatedEeg(channels, RATE, blinks_per_minute=0)
    band_pass, windows, costs = filters.CausalFilter(filters.design(RATE, config.preprocessing.band, ())), [], []
    runner.engine.connect(person.description, 0.0)
    runner.command(GetPending())
    for key in y:
        start, name = person.time, f"k{key}"
        person.watch_code(CODES[name], FRAME_RATE, start + 1, SECONDS)
        trial_id = runner.command(AnnounceTrial(onset=start + 1))["trial_id"]
        data, runner.now = person.read(4 * RATE), person.time
        runner.engine.samples(data, start + np.arange(len(data)) / RATE, runner.now)
        assert any(isinstance(event, Prediction) for event in list(runner.advance()))
        costs.append(milliseconds(partial(runner.command, Label(trial_id=trial_id, label=name))))
        windows.append(band_pass(data)[RATE : RATE + round(SECONDS * RATE)].T.copy())
    return runner, np.array(windows), costs


def decision_costs(decoder: Decoder, peer: rCCA, window: np.ndarray) -> np.ndarray:
    """The peer's prediction, ours from the whole window, then each look. In turns, as the machine's pace varies."""
    blocks, rounds = np.split(window, window.shape[1] // 12, axis=1), []
    for _ in range(200):
        whole = [
            milliseconds(work, 5) for work in (partial(peer.predict, window[None]), partial(decoder.decode, window))
        ]
        add = decoder.follow()
        rounds.append([*whole, *(milliseconds(partial(add, block)) for block in blocks)])
    return np.median(rounds, axis=0)


def compare(channels: tuple[str, ...], n_trials: int) -> None:
    y = np.random.default_rng(0).permutation(np.arange(n_trials) % len(CODES))
    runner, windows, costs = calibrate(channels, y, stopping={"rule": "none"})
    judged = calibrate(channels, y)[2]
    stimuli = np.repeat(frames(CODES.values(), 126), RATE // FRAME_RATE, axis=1)
    peer = rCCA(stimuli, RATE, event="duration", encoding_length=0.3, onset_event=True)
    sizes = np.linspace(0, n_trials, 2 * PEER_REFITS + 1)[1::2].round().astype(int)
    refit = np.mean([milliseconds(partial(peer.fit, windows[:n], y[:n])) for n in sizes])
    decoder, last = runner.engine.session.decoder, windows[-1]
    assert decoder.decode(last).proba.argmax() == y[-1]
    theirs, ours, *looks = decision_costs(decoder, peer, last)
    print(f"\n{len(channels)} channels, in ms       bcid      rCCA   ratio")
    for what, own, other in (
        ("a whole window", ours, theirs),
        ("a decision's last look", looks[-1], theirs),
        ("one label, mean", np.mean(costs), refit),
        ("one label, slowest", max(costs), refit),
        ("with the stopping rule", np.mean(judged), refit),
    ):
        print(f"{what:22} {own:7.3f} {other:9.2f} {other / own:7.1f}")
    print(f"A look at 0.5 s takes {np.mean(looks[8:12]):.3f} ms, and at 2 s {np.mean(looks[-4:]):.3f} ms.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=80)
    n_trials = parser.parse_args().trials
    with threadpool_limits(1):
        for montage in MONTAGES:
            compare(montage, n_trials)
