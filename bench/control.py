"""Continuous control on the PhysioNet motor recordings: false commands at rest, beside the hit rate.

    python bench/control.py ../shared/eeg/motor

The first half of a person's runs is labelled span by span. The second half is scored, and gives no label.

A 3 s window slides every 0.2 s. Both halves mix imagined and executed movements, which alternate with rest every 4 s. A
command belongs to the span that holds the middle of its window, and a movement's first command makes it a hit or wrong.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from bcid.io.recordings import Recording
from bcid.protocol.events import ControlCommand
from player import Player, read_people

CLASSES = {"rest": "T0", "left": "T1", "right": "T2"}
EVERY, REACTION = 0.2, 0.5
VARIANTS = ((True, None), (True, 0.6), (True, 0.8), (False, None), (False, 0.8))
"""Whether rest is a class, and the threshold."""


def periods(recording: Recording) -> list[tuple[float, float, str]]:
    ends = [onset for onset, _ in recording.markers[1:]] + [float(recording.stamps[-1])]
    return [(onset, end, marker) for (onset, marker), end in zip(recording.markers, ends, strict=True)]


def calibrate(player: Player, recording: Recording) -> None:
    player.load(recording)
    for start, stop, marker in periods(recording):
        player.play_until(stop + EVERY)
        if label := player.config.marker_classes.get(marker):
            span = {"start": player.origin + start + REACTION, "stop": player.origin + stop - EVERY}
            player.send("label", tolerated="no_window", label=label, **span)


def score(player: Player, recording: Recording, tally: Counter[str], delays: list[float]) -> None:
    """A command belongs to the period that holds the middle of its window. A task's first command decides it."""
    player.load(recording)
    window = player.config.trial
    events = player.play_until(np.inf)
    commands = [(event.onset - player.origin, event.label) for event in events if isinstance(event, ControlCommand)]
    # No window has its middle in a run's first or last half window.
    first, last = window.duration / 2, recording.stamps[-1] - window.duration / 2
    for start, stop, marker in periods(recording):
        own = [(onset, label) for onset, label in commands if start <= onset + window.start + first < stop]
        meant = player.config.marker_classes.get(marker) or "rest"
        if meant == "rest":
            tally.update(false=len(own), rest_ms=round(1000 * (min(stop, last) - max(start, first))))
            continue
        outcome = "missed" if not own else "hit" if own[0][1] == meant else "wrong"
        tally.update(["tasks", outcome])
        if outcome == "hit":
            delays.append(own[0][0] + window.stop - start)


def report(name: str, settings: dict[str, Any], people: dict[str, list[Recording]]) -> None:
    tallies, delays = [], []
    for runs in people.values():
        player, tally = Player(settings), Counter()
        for recording in runs[: len(runs) // 2]:
            calibrate(player, recording)
        for recording in runs[len(runs) // 2 :]:
            score(player, recording, tally, delays)
        tallies.append(tally)
    total = sum(tallies, Counter())
    false = [60_000 * tally["false"] / tally["rest_ms"] for tally in (total, *tallies)]
    hits = [tally["hit"] / tally["tasks"] for tally in (total, *tallies)]
    print(
        f"| {name} | {false[0]:.1f} ({min(false):.1f} to {max(false):.1f})"
        f" | {hits[0]:.0%} ({min(hits):.0%} to {max(hits):.0%}) | {total['wrong'] / total['tasks']:.1%}"
        f" | {np.median(delays) if delays else np.nan:.1f} s | {total['tasks']}, {total['rest_ms'] / 60_000:.0f} min |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds a subfolder of runs for each person")
    people = read_people(parser.parse_args().folder)
    print("| `rest` class | Threshold | False commands a minute | Hits | Wrong | Cue to hit | Tasks, rest |")
    print("|---" * 7 + "|")
    for with_rest, threshold in VARIANTS:
        settings = {
            "paradigm": "motor_imagery",
            "classes": {name: marker for name, marker in CLASSES.items() if with_rest or name != "rest"},
            "trial": {"every": EVERY},
            "control": {"threshold": threshold},
        }
        report(f"{'yes' if with_rest else 'no'} | {threshold or 'default'}", settings, people)


if __name__ == "__main__":
    main()
