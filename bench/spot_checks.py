"""How soon spot checks notice that two classes have changed places, and whether they raise false alarms.

    python bench/spot_checks.py ../shared/bench/motor.toml ../shared/eeg/motor

Every trial is labelled until the model is calibrated, and then only those that are asked about. Some trials later the
answers swap the last two classes. A person's runs are played again if they end too soon.

One person's swaps often meet the same check, and the alarm's limits were chosen on these same recordings.
"""

import argparse
import itertools
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from bcid.io.recordings import Recording
from bcid.protocol.events import Calibration, Prediction
from player import Player, read_people

DELAYS = (0, 10, 20, 30, 40)
"""Trials from the calibration to the swap."""
SINCE_SWAP, SINCE_CHECK = 80, 15


class Step(NamedTuple):
    asked: bool
    contradicted: bool
    state: str


def after_calibration(
    settings: dict[str, Any], runs: list[Recording], delay: int | None = None, cued: bool = False
) -> Iterator[Step]:
    """It ends with the trial that ends the calibration. Without a `delay` there is no swap."""
    player, state, n_calibrated = Player(settings), "calibrating", 0
    config = player.config
    *_, first, second = config.classes
    for index, run in enumerate(runs if delay is None else itertools.cycle(runs)):
        if index == len(runs) and state != "calibrated":
            return
        player.load(run)
        for onset, marker in run.markers:
            if not (label := config.marker_classes.get(marker)):
                continue
            is_calibrated = state == "calibrated"
            if is_calibrated and delay is not None and n_calibrated >= delay:
                label = {first: second, second: first}.get(label, label)
            player.send("trial", onset=player.origin + onset)
            end, asked, contradicted = onset + config.trial.stop + 0.05, False, False
            events = player.play_until(end)
            for event in list(events):
                if isinstance(event, Prediction) and (event.should_query or cued or not is_calibrated):
                    player.send("label", trial_id=event.trial_id, label=label)
                    asked, contradicted = True, event.label != label
                    events += player.play_until(end)
            state = [state, *(event.state for event in events if isinstance(event, Calibration))][-1]
            if is_calibrated:
                n_calibrated += 1
                yield Step(asked, contradicted, state)
                if state != "calibrated":
                    return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("folder", type=Path, help="holds a subfolder of runs for each person")
    args = parser.parse_args()
    settings, people = tomllib.loads(args.config.read_text()), read_people(args.folder)
    for cued in (True, False):
        steps = [step for runs in people.values() for step in after_calibration(settings, runs, cued=cued)]
        alarms = sum(step.state == "spot_checks_failed" for step in steps)
        print(
            f"{len(steps)} calibrated trials, {np.mean([s.asked for s in steps]):.1%} labelled: {alarms} false alarms"
        )
    if settings["paradigm"] == "p300":
        return
    found = []
    for (name, runs), delay in itertools.product(people.items(), DELAYS):
        if steps := list(itertools.islice(after_calibration(settings, runs, delay), delay, delay + 2 * SINCE_SWAP)):
            took = len(steps) if steps[-1].state != "calibrated" else np.inf
            found.append((took, took - next((i for i, step in enumerate(steps) if step.contradicted), 0)))
            if took > SINCE_SWAP or found[-1][1] > SINCE_CHECK:
                print(f"  {name}, swapped after {delay}: {took} trials, {found[-1][1]} from the check")
    since_swap, since_check = np.transpose(found)
    print(f"{len(found)} swaps")
    for what, took, limit in (("swap", since_swap, SINCE_SWAP), ("first contradicted check", since_check, SINCE_CHECK)):
        print(f"{(took <= limit).sum()} noticed within {limit} trials of the {what}; median {np.median(took):g}")


if __name__ == "__main__":
    main()
