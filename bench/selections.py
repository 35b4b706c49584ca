"""A 6 by 6 P300 speller built from recorded flashes: accuracy, flashes a letter, bit rate and stated confidence.

    python bench/selections.py ../shared/eeg/p300

Each recording is cut into rounds of 2 target and 10 other flashes, in the order recorded. A letter is drawn at random;
its row and column go to a round's targets, and the other rows and columns to the rest. Some rounds calibrate by
copy-spelling, the model is frozen, and the other rounds spell, letter after letter. No flash serves twice in a letter,
and none that calibrated is scored. Rounds do serve in several letters, so letters are not independent of each other.

The fixed rival adds up the same flashes' log odds for as many rounds as it needs to be right equally often. Bits are
Wolpaw's, at the recorded 0.176 s a flash plus 2 s a letter.
"""

import argparse
import itertools
import math
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from bcid.io.recordings import Recording
from bcid.protocol.events import Prediction, SelectionEnded
from player import Player, read_people

GRID = np.array(list(string.ascii_uppercase + string.digits)).reshape(6, 6)
OPTIONS, GROUPS = GRID.ravel().tolist(), [*GRID.tolist(), *GRID.T.tolist()]
MAX_ROUNDS, COPY_ROUNDS = 15, 5
CALIBRATION_LETTERS = (1, 2, 3, 5)
FOLDS = 5
PAUSE = 2.0
"""Seconds between letters, which include the wait for the last window."""
BINS = (0.0, 0.5, 0.8, 0.95, 0.99, 1.01)


class Round(NamedTuple):
    recording: Recording
    flashes: list[tuple[float, bool]]
    """Each one's onset, and whether it is a target."""


@dataclass
class Results:
    letters: list[tuple[bool, float, int]] = field(default_factory=list)
    """Whether it was right, its stated probability, and its flashes."""
    fixed: list[list[bool]] = field(default_factory=list)
    """Whether the same letter was right after 1, 2, ... whole rounds."""
    unattended: list[bool] = field(default_factory=list)
    """Whether a letter without any target ended as confident."""


def cut_rounds(recording: Recording, target: str) -> list[Round]:
    targets = [onset for onset, marker in recording.markers if marker == target]
    others = [onset for onset, marker in recording.markers if marker != target]
    n = min(len(targets) // 2, len(others) // 10)
    return [
        Round(recording, sorted([(t, True) for t in targets[2 * i : 2 * i + 2]] + [(t, False) for t in part[:10]]))
        for i, part in enumerate(np.array_split(others, n))
    ]


class Speller:
    def __init__(self, confidence: float | None, prior: float | None, rng: np.random.Generator) -> None:
        # The signal between two held-out stretches is no silence of the app's.
        selection = {"idle_seconds": 1e6, **({"confidence": confidence} if confidence else {})}
        self.player = Player({"paradigm": "p300", "classes": {"nontarget": "N", "target": "T"}, "selection": selection})
        self._prior, self._rng, self._ids = prior, rng, map(str, itertools.count())
        self._recording: Recording | None = None
        self._played = 0.0

    def spell(self, rounds: list[Round], copy: bool = False) -> tuple[str, SelectionEnded, int, list[str]]:
        """The letter meant, the engine's decision, its flashes, and the best sum of log odds after each round."""
        meant, name = str(self._rng.choice(OPTIONS)), next(self._ids)
        fields: dict[str, Any] = {"label": meant, "confidence": 1.0} if copy else {}
        if self._prior and not copy:
            favourite = meant if self._rng.random() < self._prior else str(self._rng.choice(OPTIONS))
            fields["prior"] = {favourite: self._prior}
        self.player.send("selection", selection_id=name, options=OPTIONS, max_trials=12 * len(rounds), **fields)
        sums, leaders, n_flashes, ended = dict.fromkeys(OPTIONS, 0.0), [], 0, None
        for each in rounds:
            for onset, lit in self._light(each, meant):
                n_flashes += ended is None
                self.player.send("trial", onset=self.player.origin + onset, selection_id=name, lit=lit)
                self._played = max(self._played, onset)
                for event in self.player.play_until(onset + self.player.config.trial.stop + 0.05):
                    if isinstance(event, Prediction):
                        odds = (event.proba["target"] + 1e-9) / (event.proba["nontarget"] + 1e-9)
                        sums.update({option: sums[option] + math.log(odds) for option in lit})
                    elif isinstance(event, SelectionEnded):
                        ended = event
            leaders.append(max(sums, key=sums.__getitem__))
        assert ended
        return meant, ended, n_flashes, leaders

    def _light(self, each: Round, meant: str) -> Iterator[tuple[float, list[str]]]:
        if each.recording is not self._recording or each.flashes[0][0] < self._played - 20:
            self.player.load(each.recording)
            self._recording, self._played = each.recording, 0.0
        self.player.play_until(each.flashes[0][0])
        groups = [GROUPS[index] for index in self._rng.permutation(len(GROUPS))]
        for onset, is_target in each.flashes:
            fitting = (group for group in groups if (meant in group) == is_target)
            lit = next(fitting, groups[0])
            groups.remove(lit)
            yield onset, lit


def without_targets(rounds: list[Round]) -> list[Round]:
    """As if the person looked away."""
    made = []
    for _, group in itertools.groupby(rounds, key=lambda each: id(each.recording)):
        same = list(group)
        others = [flash for each in same for flash in each.flashes if not flash[1]]
        made += [Round(same[0].recording, others[i : i + 12]) for i in range(0, len(others) - 11, 12)]
    return made


def run_person(rounds: list[Round], n_letters: int, options: argparse.Namespace, results: Results) -> None:
    n_copy = n_letters * COPY_ROUNDS
    for fold, first in enumerate(np.linspace(0, len(rounds) - n_copy, FOLDS).astype(int)):
        rng = np.random.default_rng((n_letters, fold))
        speller = Speller(options.confidence, options.prior, rng)
        for start in range(first, first + n_copy, COPY_ROUNDS):
            speller.spell(rounds[start : start + COPY_ROUNDS], copy=True)
        speller.player.send("mode", mode="frozen")
        # A round is left out on each side, as neighbouring windows share samples.
        held_out = rounds[: max(first - 1, 0)] + rounds[first + n_copy + 1 :]
        if len(held_out) < 2 * MAX_ROUNDS:
            raise SystemExit("too few flashes are left to spell with")
        for start in rng.permutation(len(held_out))[: options.letters]:
            meant, ended, n_flashes, leaders = speller.spell((held_out * 2)[start : start + MAX_ROUNDS])
            results.letters.append((ended.choice == meant, max(ended.proba.values()), n_flashes))
            results.fixed.append([leader == meant for leader in leaders])
        idle = without_targets(held_out)
        for start in range(0, len(idle) - MAX_ROUNDS + 1, MAX_ROUNDS):
            results.unattended.append(speller.spell(idle[start : start + MAX_ROUNDS])[1].reason == "confident")


def bits_a_minute(accuracy: float, n_flashes: float, interval: float) -> float:
    """Wolpaw's information transfer rate."""
    shares = [(accuracy, accuracy), (1 - accuracy, (1 - accuracy) / (len(OPTIONS) - 1))]
    bits = math.log2(len(OPTIONS)) + sum(weight * math.log2(p) for weight, p in shares if weight)
    return 60 * bits / (n_flashes * interval + PAUSE)


def summarize(n_letters: int, results: Results, interval: float) -> str:
    accuracy, stated, n_flashes = np.mean(results.letters, axis=0)
    fixed = np.maximum.accumulate(np.mean(results.fixed, axis=0))
    # Between whole rounds, since rounding up would flatter early stopping.
    lengths = np.arange(12, 12 * MAX_ROUNDS + 1)
    curve = np.interp(lengths, lengths[::12], fixed)
    enough = np.flatnonzero(curve >= accuracy - 1e-9)
    equal = enough[0] if len(enough) else -1
    return (
        f"| {n_letters} | {accuracy:.1%} | {stated:.1%} | {n_flashes:.0f}"
        f" | {bits_a_minute(accuracy, n_flashes, interval):.1f} | {'' if len(enough) else 'over '}{lengths[equal]}"
        f" | {bits_a_minute(curve[equal], lengths[equal], interval):.1f} | {n_flashes / lengths[equal]:.2f}"
        f" | {np.interp(2 * n_flashes, lengths, curve):.1%} | {np.mean(results.unattended):.0%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds a subfolder of runs for each person")
    parser.add_argument("--target", default="target", help="the marker of a target flash; all others are non-targets")
    parser.add_argument("--confidence", type=float, help="in place of the default")
    parser.add_argument("--prior", type=float, help="a language model gives one letter this, and is right that often")
    parser.add_argument("--calibrations", nargs="+", type=int, default=CALIBRATION_LETTERS, help="in letters")
    parser.add_argument("--letters", type=int, default=40, help="for each person and calibration")
    options = parser.parse_args()
    people = read_people(options.folder).values()
    rounds = [[each for run in runs for each in cut_rounds(run, options.target)] for runs in people]
    interval = np.median([gap for runs in people for run in runs for gap in np.diff([t for t, _ in run.markers])])
    print(f"{len(people) * FOLDS * options.letters} letters a row, a flash every {interval:.3f} s\n")
    print(
        "| Calibration letters | Right | Stated | Flashes | Bits a minute | Fixed: flashes | Fixed: bits a minute"
        " | Ratio | Fixed: right at twice the flashes | Sure while looking away |\n" + "|---" * 10 + "|"
    )
    pooled = []
    for n_letters in options.calibrations:
        results = Results()
        for own in rounds:
            run_person(own, n_letters, options, results)
        print(summarize(n_letters, results, interval), flush=True)
        pooled += results.letters
    right, stated, _ = np.transpose(pooled)
    print("\n| Stated probability | Letters | Mean stated | Right |\n|---|---|---|---|")
    for low, high in itertools.pairwise(BINS):
        if (inside := (low <= stated) & (stated < high)).any():
            cells = f"{inside.sum()} | {stated[inside].mean():.1%} | {right[inside].mean():.1%}"
            print(f"| {low:g} to {min(high, 1):g} | {cells} |")


if __name__ == "__main__":
    main()
