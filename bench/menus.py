"""Menus built from recorded trials: how often they choose rightly, wrongly, and for a person who rests.

    python bench/menus.py ../shared/bench/motor.toml ../shared/eeg/motor --rest T0

The first half of a person's runs is labelled. In the second, each class has a menu of all the classes open, and so has
rest. A trial goes to the menu of what the person was doing, and a menu that ends is opened again.
"""

import argparse
import itertools
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from bcid.io.recordings import Recording
from bcid.protocol.events import SelectionEnded
from player import Player, read_people


def menus(settings: dict[str, Any], runs: list[Recording], rest: str) -> Iterator[tuple[str | None, SelectionEnded]]:
    """Each menu's end, with the option that was meant."""
    player, ids = Player(settings), map(str, itertools.count())
    config = player.config
    options = [name for name in config.classes if name != config.task().rest]
    open_for: dict[str | None, str] = {}
    for index, run in enumerate(runs):
        player.load(run)
        for onset, marker in run.markers:
            label = config.marker_classes.get(marker)
            meant = label if label in options else None
            if index < len(runs) // 2:
                if label:
                    player.send("trial", onset=player.origin + onset, label=label)
            elif meant or marker == rest:
                if meant not in open_for:
                    open_for[meant] = next(ids)
                    player.send("selection", selection_id=open_for[meant], options=options)
                player.send("trial", onset=player.origin + onset, selection_id=open_for[meant])
            for event in player.play_until(onset + config.trial.stop + 0.05):
                if isinstance(event, SelectionEnded):
                    ended = next(each for each, name in open_for.items() if name == event.selection_id)
                    del open_for[ended]
                    yield ended, event


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("folder", type=Path, help="holds a subfolder of runs for each person")
    parser.add_argument("--rest", default="rest", help="the marker of a trial in which the person rests")
    parser.add_argument("--no-rest-class", action="store_true", help="leave the configuration's class `rest` out")
    parser.add_argument("--heads", nargs="+", default=["auto"])
    parser.add_argument("--max-trials", nargs="+", type=int, default=[4, 12])
    args = parser.parse_args()
    table, people = tomllib.loads(args.config.read_text()), read_people(args.folder).values()
    if args.no_rest_class:
        del table["classes"]["rest"]
    print(
        "| Head | `max_trials` | Menus | Right | Wrong | Trials a menu | Choices while resting |\n" + "|---" * 7 + "|"
    )
    for head, max_trials in itertools.product(args.heads, args.max_trials):
        settings = {**table, "model": {"head": head}, "selection": {"max_trials": max_trials, "idle_seconds": 1e6}}
        ends = [end for runs in people for end in menus(settings, runs, args.rest)]
        active = [(end.choice == meant, end.choice not in (meant, None), end.n_trials) for meant, end in ends if meant]
        resting = [end.choice is not None for meant, end in ends if not meant]
        right, wrong, n_trials = np.mean(active, axis=0)
        cells = f"{len(active)} | {right:.0%} | {wrong:.1%} | {n_trials:.1f} | {sum(resting)} of {len(resting)}"
        print(f"| {head} | {max_trials} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
