"""`bcid evaluate`: passes at several budgets, each beside two controls on the same head."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.engine.pipeline import Pipeline
from bcid.errors import InputError
from bcid.offline.checks import require_unseen
from bcid.offline.coverage import require_every_class
from bcid.offline.passes import Budget, Choice, Chooser, Outcome, Pass, held_out, run_pass
from bcid.offline.scoring import covers, tabulate
from bcid.offline.script import Script

CONTROLS: tuple[Chooser, ...] = ("random", "first")
CHOOSER_NAMES: dict[Chooser, str] = {"gate": "gate", "random": "random", "first": "first N"}
STRETCHES = 6


@dataclass(frozen=True)
class Evaluation:
    classes: tuple[str, ...]
    script: Script
    holdout: float
    passes: list[dict[Chooser, Pass]]
    """For each budget, the gate's pass and its controls, which take as many labels."""
    doubt: str | None
    """What could not be checked."""

    def scored(self, one: Pass) -> tuple[Floats, Ints]:
        return tabulate(self.scored_outcomes(one), self.classes)

    def scored_outcomes(self, one: Pass) -> list[Outcome]:
        """The held-out trials or, without a holdout, all; each was predicted before its label was seen."""
        names = {trial.trial_id for trial in held_out(self.script, self.holdout) or self.script.trials}
        return [outcome for outcome in one.outcomes if outcome.trial.trial_id in names]

    def scored_choices(self, one: Pass) -> list[Choice]:
        """The selections whose answer is known. With a holdout, only those that could not be labelled."""
        names = {outcome.trial.selection_id for outcome in self.scored_outcomes(one)}
        return [choice for choice in one.choices if choice.selection_id in names and choice.meant is not None]

    def write_selections(self, path: Path) -> None:
        keys = ("file", "onset", "choice", "probability", "n_flashes", "queried")
        with path.open("w", encoding="utf-8") as file:
            for one in (group["gate"] for group in self.passes):
                for choice in one.choices:
                    print(json.dumps({"labels": one.budget, **{key: getattr(choice, key) for key in keys}}), file=file)

    def write_trials(self, path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            for one in (group["gate"] for group in self.passes):
                for outcome in one.outcomes:
                    trial = outcome.trial
                    row = {"labels": one.budget, "file": trial.file, "onset": trial.onset, "proba": outcome.proba}
                    reason = {"reason": outcome.rejection.reason} if outcome.rejection else {}
                    print(json.dumps({**row, "queried": outcome.queried, "class": trial.label, **reason}), file=file)


def stretches(labels: Sequence[str | None], classes: Sequence[str]) -> list[tuple[int, int]]:
    """Runs of trials that are long enough to be scored, for a curve against time. Each has every class if it can."""
    n, y = len(labels), np.array([-1 if label is None else classes.index(label) for label in labels])
    for count in range(min(STRETCHES, n // 10), 1, -1):
        runs = list(pairwise(index * n // count for index in range(count + 1)))
        known = [part[part >= 0] for part in (y[first:stop] for first, stop in runs)]
        if all(covers(part, len(classes)) for part in known if len(part)):
            return runs
    return [(0, n)]


def evaluate(
    pipeline: Pipeline,
    script: Script,
    budgets: Sequence[Budget],
    holdout: float,
    controls: bool = True,
    advance: Callable[[float], None] = lambda share: None,
) -> Evaluation:
    """`advance` hears of each share of the work as it is done."""
    require_every_class(script, pipeline.config)
    if holdout and not held_out(script, holdout):
        raise InputError(f"--holdout {holdout:g} holds out none of these trials; give a larger share")
    doubt = require_unseen(pipeline, script)
    controlled = [budget for budget in budgets if controls and budget not in ("all", 0)]
    n_passes = len(budgets) + len(CONTROLS) * len(controlled)

    def run(budget: Budget, chooser: Chooser) -> Pass:
        return run_pass(
            pipeline, script, holdout, budget, chooser, lambda: advance(1 / (n_passes * len(script.trials)))
        )

    passes = []
    for budget in budgets:
        group: dict[Chooser, Pass] = {"gate": run(budget, "gate")}
        if budget in controlled and (n_labels := group["gate"].n_labels):
            group |= {chooser: run(n_labels, chooser) for chooser in CONTROLS}
        passes.append(group)
    return Evaluation(pipeline.classes, script, holdout, passes, doubt)
