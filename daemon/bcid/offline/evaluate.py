"""`bcid evaluate`: passes at several budgets, each beside two controls on the same head."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bcid.arrays import Floats, Ints
from bcid.engine.recipe import Recipe
from bcid.offline.passes import Budget, Chooser, Pass, held_out, run_pass
from bcid.offline.scoring import tabulate
from bcid.offline.script import Script

CONTROLS: tuple[Chooser, ...] = ("random", "first")


@dataclass(frozen=True)
class Evaluation:
    classes: tuple[str, ...]
    script: Script
    holdout: float
    passes: list[dict[Chooser, Pass]]
    """For each budget, the gate's pass and its controls, which take as many labels."""

    def scored(self, one: Pass) -> tuple[Floats, Ints]:
        """The held-out trials or, without a holdout, all; each was predicted before its label was seen."""
        names = {trial.trial_id for trial in held_out(self.script, self.holdout) or self.script.trials}
        return tabulate([outcome for outcome in one.outcomes if outcome.trial.trial_id in names], self.classes)

    def write_trials(self, path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            for one in (group["gate"] for group in self.passes):
                for outcome in one.outcomes:
                    trial = outcome.trial
                    row = {"labels": one.budget, "file": trial.file, "onset": trial.onset, "proba": outcome.proba}
                    reason = {"reason": outcome.rejection.reason} if outcome.rejection else {}
                    print(json.dumps({**row, "queried": outcome.queried, "class": trial.label, **reason}), file=file)


def evaluate(
    recipe: Recipe,
    script: Script,
    budgets: Sequence[Budget],
    holdout: float,
    controls: bool = True,
    on_budget: Callable[[], None] = lambda: None,
) -> Evaluation:
    passes = []
    for budget in budgets:
        group: dict[Chooser, Pass] = {"gate": run_pass(recipe, script, holdout, budget)}
        if controls and budget != "all" and (n_labels := group["gate"].n_labels):
            group |= {chooser: run_pass(recipe, script, holdout, n_labels, chooser) for chooser in CONTROLS}
        passes.append(group)
        on_budget()
    return Evaluation(recipe.classes, script, holdout, passes)
