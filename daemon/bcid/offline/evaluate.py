"""`bcid evaluate`: passes at several budgets, each beside two controls on the same head."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from bcid.arrays import Floats, Ints
from bcid.engine.recipe import Recipe
from bcid.offline.passes import Budget, Chooser, Outcome, Pass, held_out, run_pass
from bcid.offline.scoring import tabulate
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

    def scored(self, one: Pass) -> tuple[Floats, Ints]:
        return tabulate(self.scored_outcomes(one), self.classes)

    def scored_outcomes(self, one: Pass) -> list[Outcome]:
        """The held-out trials or, without a holdout, all; each was predicted before its label was seen."""
        names = {trial.trial_id for trial in held_out(self.script, self.holdout) or self.script.trials}
        return [outcome for outcome in one.outcomes if outcome.trial.trial_id in names]

    def write_trials(self, path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            for one in (group["gate"] for group in self.passes):
                for outcome in one.outcomes:
                    trial = outcome.trial
                    row = {"labels": one.budget, "file": trial.file, "onset": trial.onset, "proba": outcome.proba}
                    reason = {"reason": outcome.rejection.reason} if outcome.rejection else {}
                    print(json.dumps({**row, "queried": outcome.queried, "class": trial.label, **reason}), file=file)


def stretches(n_trials: int) -> list[tuple[int, int]]:
    """Runs of trials that are long enough to be scored, for a curve against time."""
    count = max(1, min(STRETCHES, n_trials // 10))
    return list(pairwise(index * n_trials // count for index in range(count + 1)))


def evaluate(
    recipe: Recipe,
    script: Script,
    budgets: Sequence[Budget],
    holdout: float,
    controls: bool = True,
    advance: Callable[[float], None] = lambda share: None,
) -> Evaluation:
    """`advance` hears of each share of the work as it is done."""
    controlled = [budget for budget in budgets if controls and budget not in ("all", 0)]
    n_passes = len(budgets) + len(CONTROLS) * len(controlled)

    def run(budget: Budget, chooser: Chooser) -> Pass:
        return run_pass(recipe, script, holdout, budget, chooser, lambda: advance(1 / (n_passes * len(script.trials))))

    passes = []
    for budget in budgets:
        group: dict[Chooser, Pass] = {"gate": run(budget, "gate")}
        if budget in controlled and (n_labels := group["gate"].n_labels):
            group |= {chooser: run(n_labels, chooser) for chooser in CONTROLS}
        passes.append(group)
    return Evaluation(recipe.classes, script, holdout, passes)
