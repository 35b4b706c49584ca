"""Figures for docs/benchmarks.md: where the saving of labels comes from, and where the stopping rules stop.

    python bench/savings.py ../shared sources --plot docs/labels.svg
    python bench/savings.py ../shared motor
    python bench/savings.py ../shared gate
    python bench/savings.py ../shared stopping

Every pass runs through the engine of `bcid evaluate`, with the splits and budgets of the folder's bench/labels.py.

`sources` adds one part at a time (the paradigm's prior, then unlabelled trials), with random requests in three draws.
`stopping` labels every trial until the rule holds or labels no longer change the model, and compares the score then
with that from all labels. Another draw of requests can move one budget's score by 0.02 or more. Its plot needs the
peers' scores in the folder's bench/peers.json.
"""

import argparse
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from bcid.config.loading import load_config, make_config
from bcid.engine.pipeline import Pipeline
from bcid.features.base import Extractor
from bcid.io.pipelines import load_pipeline
from bcid.offline.dataset import Dataset, TimedCommand, read_dataset
from bcid.offline.playback import Budget, Chooser, Outcome, Pass, answerable, held_out, play_and_label, run_pass
from bcid.offline.prior import learn_prior
from bcid.offline.runner import OfflineRunner
from bcid.offline.scoring import score, tabulate
from bcid.protocol.commands import AnnounceTrial, SetMode
from bcid.protocol.events import Prediction
from bcid.storage.database import in_memory
from bcid.storage.store import Store
from threadpoolctl import threadpool_limits

HOLDOUT = {"motor": 1 / 3, "ssvep": 1 / 2, "p300": 1 / 3, "muse": 1 / 3, "graz": 0.4}
BUDGETS = {"motor": [6, 10, 15], "ssvep": [4, 8], "p300": [25, 50, 100, 200], "muse": [25, 50, 100, 150]}
GATE_BUDGETS = {**BUDGETS, "motor": range(6, 22, 3), "ssvep": range(4, 14), "graz": range(15, 61, 15)}
"""Many budgets, since each gives one draw of questions."""
IMAGINED = ("04", "08", "12")
HAND_AND_REST = {"hand": ["T1", "T2"], "rest": "T0"}
LABELLED_DAYS = (0, 1, 3)
DRAWS = 3
RULES = (
    "posterior_stability threshold=0.02",
    "posterior_stability threshold=0.003",
    "expected_info_gain threshold=0.07",
    "expected_info_gain threshold=0.02",
    "kappa_average kappa=0.99",
    "delta_f_score threshold=0.05",
)


class Study(NamedTuple):
    shared: Path
    name: str

    def folders(self) -> list[Path]:
        return sorted((self.shared / "eeg" / self.name).iterdir())

    def pipeline(self, *settings: str) -> Pipeline:
        return load_pipeline(load_config(self.shared / "bench" / f"{self.name}.toml", settings), Path())

    def datasets(self, pipeline: Pipeline, runs: tuple[str, ...] = ("",)) -> Iterator[Dataset]:
        for folder in self.folders():
            yield read_dataset(pipeline.config, [path for path in sorted(folder.iterdir()) if path.stem.endswith(runs)])

    def run(
        self, pipeline: Pipeline, dataset: Dataset, budget: Budget, chooser: Chooser = "gate"
    ) -> tuple[float, Pass]:
        """The score on the held-out trials."""
        result = run_pass(pipeline, dataset, HOLDOUT[self.name], budget, chooser)
        names = {trial.trial_id for trial in held_out(dataset, HOLDOUT[self.name])}
        scored = score(*tabulate([each for each in result.outcomes if each.trial.trial_id in names], pipeline.classes))
        assert scored
        return scored.value, result


def without_belief(pipeline: Pipeline) -> Pipeline:
    """The same rows under the neutral belief that a plugin's rows get."""
    neutral = {"belief": Extractor.belief, "fit": Extractor.fit, "learns_from": frozenset()}
    return replace(pipeline, extractor=partial(type("Neutral", (pipeline.extractor.func,), neutral)))


def without_unlabelled(dataset: Dataset, holdout: float) -> Dataset:
    """Only the labelled trials are played, and then the held-out ones to a frozen decoder."""
    tested = held_out(dataset, holdout)
    kept = {*dataset.answers, *(trial.trial_id for trial in tested)}
    cues = [[cue for cue in file if isinstance(cue.command, AnnounceTrial)] for file in dataset.timeline]
    cues = [[cue for cue in file if cue.command.trial_id in kept] for file in cues]
    first = tested[0]
    at = next(index for index, cue in enumerate(cues[first.file]) if cue.command.trial_id == first.trial_id)
    cues[first.file].insert(at, TimedCommand(first.onset, SetMode(mode="frozen")))
    return replace(dataset, timeline=cues)


def curves(study: Study) -> dict[str, np.ndarray]:
    """Scores of shape (people, budgets) for each variant. Those with random labels share the same draws."""
    pipeline, holdout, rng = study.pipeline(), HOLDOUT[study.name], np.random.default_rng(0)
    everyone, *_ = learn_prior(pipeline, study.folders())
    scores = defaultdict(list)
    for person, dataset in enumerate(study.datasets(pipeline)):
        others = {key: np.delete(array, person, axis=0) for key, array in everyone.arrays.items()}
        primed = replace(pipeline, prior=replace(everyone, arrays=others))
        for budget in BUDGETS[study.name]:
            scores["with --prior"].append(study.run(primed, dataset, budget)[0])
            scores["bcid"].append(study.run(pipeline, dataset, budget)[0])
            for _ in range(DRAWS):
                chosen = set(rng.permutation(answerable(dataset, holdout))[:budget].tolist())
                drawn = replace(
                    dataset, answers={key: label for key, label in dataset.answers.items() if key in chosen}
                )
                scores["random questions"].append(study.run(pipeline, drawn, "all")[0])
                scores["random, neutral belief"].append(study.run(without_belief(pipeline), drawn, "all")[0])
                alone = without_unlabelled(drawn, holdout)
                scores["random, no unlabelled trials"].append(study.run(pipeline, alone, "all")[0])
        scores["no labels"] += [study.run(pipeline, dataset, 0)[0]] * len(BUDGETS[study.name])
    shape = len(study.folders()), len(BUDGETS[study.name]), -1
    return {variant: np.reshape(values, shape).mean(2) for variant, values in scores.items()}


def sources(studies: list[Study], plot: Path | None) -> None:
    found = {}
    for study in studies:
        found[study] = variants = curves(study)
        print(f"\n{study.name}: mean over the budgets, and its difference from random questions with standard error")
        for variant, scores in variants.items():
            gains = (scores - variants["random questions"]).mean(1)
            error = gains.std(ddof=1) / len(gains) ** 0.5
            print(f"  {variant:30} {scores.mean():.3f}  {gains.mean():+.3f} ± {error:.3f}", flush=True)
    if plot:
        draw(found, plot)


def draw(found: dict[Study, dict[str, np.ndarray]], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "bcid", "font.family": "sans-serif"})
    figure, panels = plt.subplots(1, len(found), figsize=(2.9 * len(found), 3.3), layout="constrained", squeeze=False)
    for panel, (study, variants) in zip(panels[0], found.items(), strict=True):
        peers = json.loads((study.shared / "bench/peers.json").read_text())[study.name].values()
        sizes = [int(size) for size in next(iter(peers)) if size != "all"]
        best = np.maximum.accumulate([max(peer[str(size)] for peer in peers) for size in sizes])
        panel.plot(sizes, best, "s-", color="0.35", markersize=3, label="best peer")
        for variant, style in (("random questions", "C0:"), ("bcid", "C0o-"), ("with --prior", "C1^-")):
            panel.plot(BUDGETS[study.name], variants[variant].mean(0), style, markersize=4, label=variant)
        ticks = [sizes[0] * 2**step for step in range(6) if sizes[0] * 2**step <= sizes[-1]]
        panel.set(xscale="log", title=study.name, xlabel="labels")
        panel.set_ylabel("ROC AUC" if len(study.pipeline().classes) == 2 else "balanced accuracy")
        panel.set_xticks(ticks, [str(tick) for tick in ticks])
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def motor(study: Study) -> None:
    budgets: list[Budget] = [0, *BUDGETS[study.name], "all"]
    pipeline, swapped = study.pipeline(), study.pipeline("classes.left=T2", "classes.right=T1")
    print("labels  ", *(f"{budget:>5}" for budget in budgets))
    for kind, used, runs in (
        ("imagined", pipeline, IMAGINED),
        ("executed", pipeline, ("03", "07", "11")),
        ("all runs", pipeline, ("",)),
        ("swapped ", swapped, ("",)),
    ):
        scores = [[study.run(used, dataset, n)[0] for n in budgets] for dataset in study.datasets(used, runs)]
        print(kind, *(f"{value:.3f}" for value in np.mean(scores, axis=0)))


def against_rest(study: Study) -> None:
    pipeline = load_pipeline(make_config({"paradigm": "motor_imagery", "classes": HAND_AND_REST}, Path()), Path())
    budgets: list[Budget] = [0, 10, "all"]
    shares = []
    for dataset in study.datasets(pipeline, IMAGINED):
        n_tested = len(held_out(dataset, HOLDOUT[study.name]))
        shares.append([share_right(study.run(pipeline, dataset, n)[1].outcomes[-n_tested:]) for n in budgets])
    print("hand against rest, share right with 0, 10 and all labels:", np.mean(shares, axis=0).round(3))


def later_days(study: Study) -> None:
    """Each day is a session of its own, and only the first days are labelled."""
    pipeline, shares = study.pipeline(), []
    for dataset, n_labelled in itertools.product(study.datasets(pipeline), LABELLED_DAYS):
        store, trials = Store(in_memory(), "memory"), {trial.trial_id: Outcome(trial) for trial in dataset.trials}
        for day in range(len(dataset.paths)):
            played = replace(dataset.only([day]), answers=dataset.answers if day < n_labelled else {})
            for event, _ in play_and_label(OfflineRunner(pipeline, store, lasting=True), played):
                if isinstance(event, Prediction):
                    trials[event.trial_id].proba = event.proba
        store.close()
        shares.append(share_right([each for each in trials.values() if each.trial.file >= max(LABELLED_DAYS)]))
    means = np.reshape(shares, (-1, len(LABELLED_DAYS))).mean(0)
    print(f"{study.name}, share right on the last days after {LABELLED_DAYS} labelled days:", means.round(3))


def share_right(outcomes: Sequence[Outcome]) -> float:
    return np.mean([bool(each.proba) and max(each.proba, key=each.proba.get) == each.trial.label for each in outcomes])


def gate(study: Study) -> None:
    """Against as many random questions, and left to itself."""
    pipeline, leads, alone = study.pipeline(), [], []
    for dataset in study.datasets(pipeline):
        scores = [
            [study.run(pipeline, dataset, n, by)[0] for by in ("gate", "random")] for n in GATE_BUDGETS[study.name]
        ]
        leads.append(np.subtract(*np.mean(scores, axis=0)))
        asked = [outcome.queried for outcome in run_pass(pipeline, dataset, 0, "gate").outcomes]
        alone.append([np.mean(part) for part in np.array_split(asked, 3)])
    error = np.std(leads, ddof=1) / len(leads) ** 0.5
    shares = ", ".join(f"{share:.0%}" for share in np.mean(alone, axis=0))
    print(
        f"{study.name}: lead over random {np.mean(leads):+.3f} ± {error:.3f}; asked in each third: {shares}", flush=True
    )


def stopping(study: Study, rules: Sequence[str]) -> None:
    """Every trial is labelled, as in a cued calibration, until the rule is satisfied."""
    pipeline = study.pipeline()
    datasets = list(study.datasets(pipeline))
    complete = [study.run(pipeline, dataset, "all") for dataset in datasets]
    print(f"\n{study.name}: people who stop; their median labels, of those on offer; score given up, mean and worst")
    for rule in rules:
        name, setting = rule.split()
        if name == "delta_f_score" and len(pipeline.classes) > 2:
            continue
        ruled = study.pipeline(
            "gate.budget=1", "stopping.trickle=0", f"stopping.rule={name}", f"stopping.settings.{setting}"
        )
        stops = [
            (result.n_labels, full.n_labels, best - value)
            for dataset, (best, full) in zip(datasets, complete, strict=True)
            for value, result in [study.run(ruled, dataset, "gate")]
            if result.n_labels < full.n_labels
        ]
        line = f"  {rule:36} {len(stops):2} of {len(datasets)}"
        if stops:
            taken, offered, lost = np.transpose(stops)
            line += f"  {np.median(taken):4.0f} of {np.median(offered):.0f}  {lost.mean():+.3f}  {lost.max():+.3f}"
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder that holds eeg/ and bench/")
    parser.add_argument("figure", choices=["sources", "motor", "gate", "stopping"])
    parser.add_argument("--sets", nargs="+", choices=list(HOLDOUT), default=list(BUDGETS))
    parser.add_argument("--rules", nargs="+", default=RULES, help="each a rule's name, a space and one setting")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    threadpool_limits(1)
    studies = [Study(args.shared, name) for name in args.sets]
    if args.figure == "sources":
        sources(studies, args.plot)
    elif args.figure == "motor":
        motor(Study(args.shared, "motor"))
        against_rest(Study(args.shared, "motor"))
        later_days(Study(args.shared, "graz"))
    elif args.figure == "gate":
        for study in studies:
            gate(study)
    else:
        for study in studies:
            stopping(study, args.rules)
