"""Speed through the commands and sockets that users call: wide.py [SECTION...] [--eeg FOLDER]

Run it alone on the machine. `update` and `startup` compare with pyriemann and mne-lsl, which must be installed.
"""

import argparse
import multiprocessing
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mne
import numpy as np
import tomli_w
import zmq
from bcid.client import Client
from bcid.simulation.sandbox import Sandbox, sandbox
from pacing import channel_names, running, task

BCID = [sys.executable, "-m", "bcid"]
SIZES = ((4, 250), (32, 1000), (128, 2000), (256, 4000))
HEADS = ("auto", "lda", "qda", "softmax", "sts")
PUBLIC_TASKS = {
    "motor": ("motor_imagery", {"classes": {"left": "T1", "right": "T2"}}),
    "p300": ("p300", {"classes": {"nontarget": "other", "target": "target"}}),
    "muse": ("p300", {"classes": {"nontarget": "other", "target": "target"}}),
    "ssvep": (
        "ssvep",
        {"classes": {"rest": "rest", "a": "13Hz", "b": "17Hz", "c": "21Hz"}, "trial": {"start": 2, "stop": 5}},
    ),
}


def timed(call: Callable[[], Any], repeats: int = 1) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return float(np.median([once() for _ in range(repeats)]))


def bcid(*arguments: object) -> None:
    subprocess.run([*BCID, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def taught(n_labels: int, channels: int, rate: int) -> Iterator[dict[str, Any]]:
    """The settings of a motor-imagery profile that `bcid calibrate` has given this many labels."""
    rng, onsets = np.random.default_rng(1), 1 + np.arange(n_labels) / 10
    noise = 1e-5 * rng.standard_normal((channels, round((onsets[-1] + 2) * rate)))
    raw = mne.io.RawArray(noise, mne.create_info(channel_names(channels), rate, "eeg"))
    raw.set_annotations(mne.Annotations(onsets, 0, rng.choice(["1", "2"], len(onsets))))
    with tempfile.TemporaryDirectory() as folder:
        settings = task("motor_imagery", state_dir=folder, profile="bench")
        Path(folder, "c.toml").write_text(tomli_w.dumps(settings))
        raw.save(Path(folder, "noise_raw.fif"))
        bcid("calibrate", Path(folder, "c.toml"), Path(folder, "noise_raw.fif"))
        yield settings


def loads(args: argparse.Namespace) -> None:
    """Every trial is cued, so each is stored and learned."""
    cases: list[tuple[str, dict[str, Any], tuple[int, int], dict[str, Any]]] = []
    for paradigm, per_second in (("motor_imagery", 4), ("ssvep", 4), ("p300", 20)):
        for head in args.heads.split(","):
            settings = task(paradigm, model={"head": head})
            cases += [(f"{paradigm}, {head}", settings, size, {"per_second": per_second}) for size in SIZES]
    for paradigm in ("motor_imagery", "ssvep"):
        sliding = task(paradigm, trial={"start": 0.0, "stop": 1.0, "every": 0.04})
        cases += [(f"{paradigm}, 25 Hz control", sliding, size, {"per_second": 0}) for size in SIZES]
    cases += [("p300 selections", task("p300"), size, {"per_second": 20, "selections": True}) for size in SIZES]
    print(f"{'':30}{'load':>10}  p50 ms  p99 ms  first ms   CPU %  backlog ms  missing")
    for name, settings, (channels, rate), how in cases:
        if args.only in f"{name} {channels}x{rate}":
            with running(settings, channels, rate) as bench:
                timing = bench.play(args.seconds, **how)
            figures = (timing.percentile(50), timing.percentile(99), timing.delays_ms[0], timing.cpu_percent)
            row = "".join(f"{figure:8.2f}" for figure in figures)
            print(
                f"{name:30}{f'{channels}x{rate}':>10}{row}  {timing.backlog_ms:10.1f}{timing.n_missing:9}", flush=True
            )


def labels(args: argparse.Namespace) -> None:
    with taught(2000, 64, 1000) as old:
        for name, settings in (("new profile", task("motor_imagery")), ("2000 labels", old)):
            with running(settings, 64, 1000) as bench:
                print(f"{name}: median {bench.play(20, 4).percentile(50):.2f} ms at 64x1000")


def disturb(commands: str, events: str, store: str, seconds: float) -> None:
    """Ten subscribers, labels and rankings. Holding the store's write lock half the time stands in for a slow disk."""
    deadline = time.monotonic() + seconds
    with (
        zmq.Context() as context,
        Client(commands, events, timeout=30) as client,
        closing(sqlite3.connect(store)) as db,
    ):
        subscribers = [context.socket(zmq.SUB) for _ in range(9)]
        for subscriber in subscribers:
            subscriber.subscribe(b"")
            subscriber.connect(events)
        while time.monotonic() < deadline:
            labelled = [client.label(trial_id, "left") for trial_id in client.suggest(2)]
            for future in labelled:
                future.result()
            db.execute("BEGIN IMMEDIATE")
            time.sleep(0.1)
            db.rollback()
            time.sleep(0.1)
            for subscriber in subscribers:
                while subscriber.poll(0):
                    subscriber.recv()
        context.destroy(linger=0)


def busy(args: argparse.Namespace) -> None:
    with running(task("motor_imagery"), 64, 1000) as bench:
        bench.play(21, 50, cued=False)
        quiet = bench.play(40, 8, cued=False)
        arguments = (bench.daemon.commands, bench.daemon.events, bench.client.status()["store"], 42)
        others = multiprocessing.get_context("spawn").Process(target=disturb, args=arguments)
        others.start()
        next(event for event in bench.client.listen(30) if event["type"] == "model_updated")
        disturbed = bench.play(40, 8, cued=False)
        others.join()
        for name, timing in (("quiet", quiet), (f"busy ({bench.client.status()['n_labels']} labels)", disturbed)):
            print(f"{name}: p50 {timing.percentile(50):.2f} ms, p99 {timing.percentile(99):.2f} ms at 64x1000")


def update(args: argparse.Namespace) -> None:
    from pyriemann.estimation import Covariances
    from pyriemann.tangentspace import TangentSpace
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.pipeline import make_pipeline

    with taught(200, 64, 1000) as settings, running(settings, 64, 1000) as bench:
        bench.play(5, 4, cued=False)
        unlabelled = iter(bench.client.suggest(15))
        ours = timed(lambda: bench.client.label(next(unlabelled), "left").result(), 15)
    covariances = Covariances("oas").transform(np.random.default_rng(0).standard_normal((201, 64, 1000)))
    peer = make_pipeline(TangentSpace(), LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"))
    theirs = timed(lambda: peer.fit(covariances, np.arange(201) % 2), 3)
    print(
        f"label to updated model, on disk: {1e3 * ours:.1f} ms; refit {1e3 * theirs:.0f} ms; {theirs / ours:.0f} times"
    )


def with_noise(file: Path, out: Path, seed: int) -> Path:
    """Another recording of the same size, since `evaluate` refuses a copy."""
    raw, rng = mne.io.read_raw(file, preload=True), np.random.default_rng(seed)
    raw.apply_function(lambda row: row + rng.normal(0, np.diff(row).std(), len(row))).save(out)
    return out


def offline(args: argparse.Namespace) -> None:
    """Start-up is the time that the same command takes on the first ten seconds."""
    for name, (paradigm, own) in PUBLIC_TASKS.items():
        if args.only not in name:
            continue
        files = sorted(min((args.eeg / name).iterdir()).iterdir())
        seconds = sum(mne.io.read_raw(file).duration for file in files)
        with tempfile.TemporaryDirectory() as folder:
            config, short = Path(folder, "c.toml"), Path(folder, "short_raw.fif")
            config.write_text(tomli_w.dumps(task(paradigm, state_dir=folder, profile="bench") | {"trial": {}} | own))
            raw = mne.io.read_raw(files[0])
            markers = list(own["classes"].values())
            raw.crop(0, 10).set_annotations(mne.Annotations(1 + np.arange(len(markers)), 0, markers)).save(short)
            longer = [with_noise(file, Path(folder, f"{n}_raw.fif"), n) for n, file in enumerate(files * 10)]
            bcid("calibrate", config, *files)
            for command in (["evaluate"], ["evaluate", "--no-controls"], ["predict", "--out", Path(folder, "out.csv")]):
                start_up, once, tenfold = (
                    timed(partial(bcid, *command, config, *given), repeats)
                    for given, repeats in (([short], 5), (files, 5), (longer, 1))
                )
                speeds = (seconds / (once - start_up), 10 * seconds / (tenfold - start_up))
                print(name, *command[:2], f"{speeds[0]:.0f} times real time, {speeds[1]:.0f} at ten times the length")


def startup(args: argparse.Namespace) -> None:
    def until_ready() -> None:
        with sandbox(task("motor_imagery")) as fresh:
            ready.append(timed(lambda: ask_until_answered(fresh)))

    ready: list[float] = []
    peer = timed(lambda: subprocess.run([sys.executable, "-c", "import mne_lsl.stream, pyriemann"], check=True), 5)
    timed(until_ready, 5)
    print(f"importing mne_lsl.stream and pyriemann: {peer:.2f} s\nbcid run, until it answers: {np.median(ready):.2f} s")
    with sandbox(task("motor_imagery")) as daemon:
        ask_until_answered(daemon)
        for command in (["--help"], ["status", "--address", daemon.commands], ["status", daemon.config]):
            seconds = timed(partial(bcid, *command), 9)
            print(f"bcid {' '.join(map(str, command))}: {seconds:.3f} s, {seconds / peer:.2f} of the import")


def ask_until_answered(daemon: Sandbox) -> None:
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger, socket.reconnect_ivl, socket.rcvtimeo = 0, 5, 30_000
        socket.connect(daemon.commands)
        socket.send_json({"type": "status"})
        socket.recv()


SECTIONS = {section.__name__: section for section in (loads, labels, busy, update, offline, startup)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--eeg", type=Path, default=Path("../shared/eeg"), help="the public recordings")
    parser.add_argument("--heads", default=",".join(HEADS))
    parser.add_argument("--only", default="", help="only the loads or recordings whose name holds this text")
    parser.add_argument("--seconds", type=float, default=5.0, help="of trials, for each load")
    arguments = parser.parse_args()
    mne.set_log_level("ERROR")
    for section in arguments.sections:
        print(f"\n== {section}", flush=True)
        SECTIONS[section](arguments)
