"""What the language model gains, and what learning from corrections does, in net letters a minute.

    python bench/language.py ../shared/bench/speller.toml ../shared/eeg/speller TEXT --pause 2 --runs 8
    python bench/language.py ../shared/bench/cvep.toml ../shared/eeg/cvep TEXT --pause 0.5 --runs 2
    python bench/language.py ... --corrections --noise 1

A simulated person copies TEXT, always aims at the best key, and deletes every mistake. Each selection takes the next
recorded letter or trial, with the keys moved so that its target is the one aimed at. The real engine decides, with no
label. It starts afresh in every run, so it never meets the same EEG twice, while the text goes on.
"""

import argparse
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import numpy as np
from bcid.config.loading import load_config
from bcid.io.recordings import Recording
from bcid.offline.dataset import Dataset, read_dataset
from bcid.protocol.commands import AnnounceTrial, OpenSelection
from bcid.protocol.events import Prediction, SelectionEnded
from bcid.tasks.text.composer import Composer
from bcid.tasks.text.language_model import LanguageModel
from bcid.tasks.text.layout import BY_FREQUENCY, Layout, default_layout, parse_layout
from player import Player


@dataclass
class Recorded:
    """A letter of a speller, or a trial of a keyboard."""

    file: int
    options: tuple[str, ...]
    target: str
    trials: list[tuple[float, tuple[str, ...] | None]] = field(default_factory=list)


@dataclass(frozen=True)
class Condition:
    has_model: bool = True
    completes: bool = True
    infers: bool = True
    whims: float = 0.0
    """The share of keys that the person deletes, right as they are, to write something else."""


def recorded_in(dataset: Dataset, classes: tuple[str, ...]) -> list[Recorded]:
    found: list[Recorded] = []
    for file, timeline in enumerate(dataset.timeline):
        for timed in timeline:
            if isinstance(command := timed.command, OpenSelection):
                found.append(Recorded(file, command.options, dataset.answers[command.selection_id].label))
            elif isinstance(command, AnnounceTrial):
                if command.selection_id is None:
                    found.append(Recorded(file, classes, dataset.answers[command.trial_id].label))
                found[-1].trials.append((timed.time, command.lit))
    return found


def without_completions(n_keys: int) -> Layout:
    """Their places go to letters, where those need pages."""
    if n_keys >= len(BY_FREQUENCY) + 2:
        return default_layout(n_keys)
    cells, size = ["[space]", *BY_FREQUENCY, *["[none]"] * n_keys], n_keys - 2
    pages = (" ".join(cells[start : start + size]) for start in range(0, len(BY_FREQUENCY) + 1, size))
    return parse_layout("\n---\n".join(f"{page} [backspace] [more]" for page in pages))


class NoCompletions(LanguageModel):
    def completions(self, context: object, n: int) -> list[str]:
        return []


def noisier(recording: Recording, gain: float, rng: np.random.Generator) -> Recording:
    """Adds the same EEG backwards, which has its spectrum and none of its responses."""
    data = recording.data
    noise = np.roll(data[::-1] - data.mean(0), rng.integers(len(data)), axis=0)
    return replace(recording, data=(data + gain * noise).astype(data.dtype))


def select(player: Player, recorded: Recorded, name: str, composer: Composer, aim: str) -> tuple[str | None, float]:
    """The choice, and the seconds of stimulation up to it."""
    ids, options, window = [key.id for key in composer.layout.keys], recorded.options, player.config.trial.stop
    moved = dict(zip(options, np.roll(ids, options.index(recorded.target) - ids.index(aim)).tolist(), strict=True))
    is_speller = recorded.trials[0][1] is not None
    classes = None if is_speller else {key: option for option, key in moved.items()}
    n_trials, onsets = len(recorded.trials), [onset for onset, _ in recorded.trials]
    player.play_until(onsets[0])
    player.send(
        "selection", selection_id=name, options=ids, prior=composer.prior(), classes=classes, max_trials=n_trials
    )
    seconds = window
    for (onset, lit), until in zip(recorded.trials, [*onsets[1:], onsets[-1] + window + 0.1], strict=True):
        player.send("trial", onset=player.origin + onset, selection_id=name, lit=lit and [moved[each] for each in lit])
        for event in player.play_until(until):
            if isinstance(event, Prediction) and not is_speller:
                seconds = event.seconds
            if isinstance(event, SelectionEnded) and event.selection_id == name:
                if is_speller:  # Flashes go on while the deciding window runs, and they count.
                    seconds = min(until, onsets[-1] + np.median(np.diff(onsets))) - onsets[0]
                return event.choice, seconds
    player.send("cancel", selection_id=name)
    return None, onsets[-1] - onsets[0] + window


def n_right(typed: str, text: str) -> int:
    return next((index for index, (a, b) in enumerate(zip(typed, text, strict=False)) if a != b), len(typed))


def copy_text(
    options: argparse.Namespace, dataset: Dataset, text: str, condition: Condition, seed: int
) -> Iterator[tuple[int, bool, bool, bool, float, bool]]:
    """For each selection: letters gained, whether it was right, wrong or a backspace, seconds, and if it is late."""
    settings, names = tomllib.loads(options.config.read_text()), map(str, count())
    settings |= {"gate": {"budget": 0.0}, "selection": {"confidence": options.confidence} if options.confidence else {}}
    classes = tuple(load_config(options.config).classes)
    n_keys = len(recorded_in(dataset, classes)[0].options)
    layout = default_layout(n_keys) if condition.completes else without_completions(n_keys)
    model = (LanguageModel if condition.completes else NoCompletions)() if condition.has_model else None
    composer, whims, other_word = Composer(layout, model), np.random.default_rng(seed), None
    for run in range(options.runs):
        player, loaded, rng = Player(settings), None, np.random.default_rng([seed, run])
        files = np.roll(range(len(dataset.paths)), run).tolist()
        all_recorded = recorded_in(dataset.only(files), classes)[: options.limit]
        for place, recorded in enumerate(all_recorded):
            if loaded != recorded.file:
                loaded = recorded.file
                player.load(noisier(dataset.recordings[files[loaded]], options.noise, rng))
            before, name = n_right(composer.text, text), next(names)
            if other_word is None and before == len(composer.text) and whims.random() < condition.whims:
                other_word = composer.text + whims.choice(list(BY_FREQUENCY[:12]))
            aim = composer.next_key(other_word or text[: before + 40])
            choice, seconds = select(player, recorded, name, composer, aim)
            if place < options.labels:
                player.send("label", selection_id=name, label=aim)
            is_backspace, typed = (
                composer.label(next(key for key in layout.keys if key.id == aim)) == "Del",
                composer.text,
            )
            for kind, fields in composer.choose(name, choice):
                if kind == "infer" and condition.infers:
                    player.send(kind, tolerated="unknown_selection", **fields)
            other_word = other_word if composer.text == typed else None
            gained, is_late = n_right(composer.text, text) - before, place >= len(all_recorded) / 2
            yield gained, choice == aim, choice not in (aim, None), is_backspace, seconds, is_late


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("folder", type=Path, help="holds a subfolder of runs for each person")
    parser.add_argument("text", type=Path, help="English that the model was not trained on")
    parser.add_argument("--pause", type=float, required=True, help="seconds between two selections")
    parser.add_argument("--runs", type=int, default=4, help="through each person's recordings")
    parser.add_argument("--limit", type=int, help="selections in a run")
    parser.add_argument("--labels", type=int, default=0, help="stated at the start of each run")
    parser.add_argument("--corrections", action="store_true", help="compare learning from them with ignoring them")
    parser.add_argument("--noise", type=float, default=0.0, help="added EEG, as a share of the amplitude")
    parser.add_argument("--confidence", type=float, help="a low one gives more mistakes to correct")
    options = parser.parse_args()
    text = " ".join(re.sub(r"[^A-Z\s]", "", options.text.read_text().upper()).split())
    config = load_config(options.config)
    people = [read_dataset(config, sorted(each.iterdir())) for each in sorted(options.folder.glob("*/"))]
    conditions = {
        "No model": Condition(has_model=False, completes=False),
        "Prior": Condition(completes=False),
        "Prior and completions": Condition(),
    }
    if options.corrections:
        conditions = {
            f"Corrections {'used' if infers else 'ignored'}, {whims:.0%} changes of mind": Condition(
                True, True, infers, whims
            )
            for whims in (0.0, 0.15)
            for infers in (False, True)
        }
    columns = (
        "Right | Wrong | Backspaces | Seconds | Net letters a minute | In the runs' second halves | With 1 s more pause"
    )
    print(f"| | {columns} | Each person |\n" + "|---" * 9 + "|")
    for title, condition in conditions.items():
        rows = []
        for seed, dataset in enumerate(people):
            start = text.index(" ", seed * len(text) // len(people)) + 1
            it = np.array(list(copy_text(options, dataset, text[start:], condition, seed)), float)
            late = it[it[:, 5] > 0]
            rates = [
                60 * max(part[:, 0].sum(), 0) / (part[:, 4] + options.pause + more).sum()
                for part, more in ((it, 0), (late, 0), (it, 1))
            ]
            rows.append([*it[:, 1:5].mean(0), *rates])
        means = np.mean(rows, axis=0)
        cells = [*(f"{each:.1%}" for each in means[:3]), *(f"{each:.2f}" for each in means[3:])]
        print(f"| {title} | {' | '.join(cells)} | {', '.join(f'{row[4]:.1f}' for row in rows)} |", flush=True)


if __name__ == "__main__":
    main()
