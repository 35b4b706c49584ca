"""What a speller that has no labels does when the person does not attend to its flashes.

    python bench/looking_away.py ../shared/bench/speller.toml ../shared/eeg/speller

In three of each person's letters, the flashes of each round swap what they lit. The EEG then still holds responses, but
to none of the options, which is harder to dismiss than a person at rest.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from bcid.config.loading import load_config
from bcid.io.pipelines import load_pipeline
from bcid.offline.dataset import Dataset, read_dataset
from bcid.offline.playback import run_pass
from bcid.protocol.commands import AnnounceTrial, OpenSelection

CASES = {"None": range(0), "The first three": range(3), "The fifth to seventh": range(4, 7)}
SCORED = 3
"""The last letters, which are always attended."""
FAVOURITE = 0.99


def unattended(dataset: Dataset, letters: range, has_prior: bool, rng: np.random.Generator) -> Dataset:
    timeline, place, groups = [], -1, []
    every_group = sorted({getattr(each.command, "lit", None) or () for each in dataset.timeline[0]} - {()})
    for file in dataset.timeline:
        timeline.append([])
        for each in file:
            command, changes = each.command, {}
            place += isinstance(command, OpenSelection)
            if place in letters and isinstance(command, AnnounceTrial):
                groups = groups or [every_group[index] for index in rng.permutation(len(every_group))]
                changes = {"lit": groups.pop()}
            elif place in letters and has_prior and isinstance(command, OpenSelection):
                changes = {"prior": {str(rng.choice(command.options)): FAVOURITE}}
            timeline[-1].append(replace(each, command=command.model_copy(update=changes)))
    return replace(dataset, timeline=timeline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("folder", type=Path, help="holds a subfolder of runs for each person")
    parser.add_argument("--draws", type=int, default=4, help="for each person; every other one has a prior")
    options = parser.parse_args()
    pipeline, rng = load_pipeline(load_config(options.config), Path()), np.random.default_rng(0)
    people = [read_dataset(pipeline.config, sorted(each.iterdir())) for each in sorted(options.folder.glob("*/"))]
    columns = "Of those, confident | The prior's favourite chosen | Last three letters right | Their flashes"
    print(f"| Letters not attended | {columns} |\n" + "|---" * 5 + "|")
    for name, letters in CASES.items():
        confident, favourites, later = [], [], []
        for dataset in people:
            for draw in range(options.draws if letters else 1):
                changed = unattended(dataset, letters, draw % 2 == 1, rng)
                choices = run_pass(pipeline, changed, 0, 0, "gate").choices
                commands = (each.command for file in changed.timeline for each in file)
                priors = [each.prior for each in commands if isinstance(each, OpenSelection)]
                favourites += [choices[place].ended.choice in prior for place in letters if (prior := priors[place])]
                confident += [choices[place].ended.reason == "confident" for place in letters]
                later += [(each.ended.choice == each.meant, each.n_flashes) for each in choices[-SCORED:]]
        right, n_flashes = np.mean(later, axis=0)
        counts = " | ".join(f"{sum(each)} of {len(each)}" for each in (confident, favourites))
        print(f"| {name} | {counts} | {right:.0%} | {n_flashes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
