"""Selections among keys. A trial's probabilities say by themselves whether the person looks at any."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats
from bcid.paradigms.menus import MenuSelector, option_class
from bcid.paradigms.selection import (
    PRIOR_FLOOR,
    TINY,
    PredictedTrial,
    Selection,
    Selector,
    Standing,
    Trained,
    normalized,
    option_prior,
    safe_log,
)

ATTENTION = 8.0
"""An option's prior times its likelihood ratio against no key must reach this. By Ville's inequality, a trial of no
key gets there in at most (1 - idle) / (ATTENTION - idle) of cases."""


class KeyPrior(NamedTuple):
    """What went into a trial's probabilities beside the signal."""

    idle: float
    """The probability of looking at no key. Without a rest class, it was spread evenly over the classes."""
    rest_odds: float
    """Of a rest class against one key."""
    rest_waits: bool = False
    """Whether those odds hold only for a whole window. Until then, `idle` was spread as without a rest class."""


class KeyFit(NamedTuple):
    """What a selection needs to know of the model."""

    whole_length: float | None = None
    """With `rest_waits`, the first value in the row of a whole window."""
    log_confusion: Floats | None = None
    """(classes, classes): the least likelihood of the second beside the first, however many trials agree."""


@dataclass(frozen=True)
class Uninformed:
    """The `transform` before any trial."""

    n_classes: int

    def __call__(self, rows: Floats) -> Floats:
        return np.full((len(rows), self.n_classes), -np.log(self.n_classes))


class KeySelector(Selector):
    def __init__(
        self,
        classes: tuple[str, ...],
        rest: str | None,
        window_seconds: float,
        given: KeyPrior,
        describe: Callable[[Trained], KeyFit | None],
    ) -> None:
        self._given, self._describe = given, describe
        self._classes, self._rest, self._menus = classes, rest, MenuSelector(classes, rest, window_seconds)

    def check(self, selection: Selection) -> None:
        self._menus.check(selection)

    def trial_class(self, selection: Selection, option: str, lit: tuple[str, ...]) -> str:
        return option_class(selection, option)

    def fit(self, trained: Trained) -> KeyFit | None:
        return self._describe(trained)

    def open(self, selection: Selection) -> "KeyEvidence":
        return KeyEvidence(selection, self._classes, self._rest, self._given)

    def preview(self, evidence: "KeyEvidence", proba: Floats) -> Standing:
        return evidence.standing(proba)


class KeyEvidence:
    """Keys that are not offered flicker all the same. They are rivals of the options, and are never chosen."""

    def __init__(self, selection: Selection, classes: tuple[str, ...], rest: str | None, given: KeyPrior) -> None:
        meant, prior = [option_class(selection, option) for option in selection.options], option_prior(selection)
        if rest is not None and rest not in meant:
            meant.append(rest)
            prior = np.append(prior * len(prior), 1) / len(meant)
        others = [name for name in classes if name not in meant]
        prior = np.append(prior, np.full(len(others), PRIOR_FLOOR / len(classes)))
        self._order = np.array([classes.index(name) for name in meant + others])
        self._prior, self._log_prior = prior / prior.sum(), safe_log(prior / prior.sum())
        self._given, self._fit = given, KeyFit()
        self._rest = None if rest is None else classes.index(rest)
        self._is_rest, self._is_offered = self._order == self._rest, np.arange(len(classes)) < len(meant)
        self._sums = np.zeros((2, len(classes)))

    def add(self, trial: PredictedTrial) -> None:
        self._fit = fit = trial.fitted or KeyFit()
        is_whole = fit.whole_length is not None and trial.row[0] >= fit.whole_length
        self._sums = self._sums + self._of_trial(trial.proba, is_whole)

    def standing(self, running: Floats | None = None) -> Standing:
        log_ratios, attention = self._sums if running is None else self._sums + self._of_trial(running, False)
        if self._fit.log_confusion is not None:
            log_ratios = (log_ratios[:, None] + self._fit.log_confusion).max(0)
        log_ratios, attends = log_ratios[self._order], self._log_prior + attention[self._order] >= math.log(ATTENTION)
        stands_out = self._is_rest | (self._is_offered & attends)
        return Standing(normalized(self._log_prior + log_ratios), self._prior, log_ratios, stands_out)

    def _of_trial(self, proba: Floats, is_whole: bool) -> Floats:
        """Each class's log likelihood ratio against no key, and the same if a share `idle` of its trials had no key."""
        idle, rest_odds, rest_waits = self._given
        # Equal probabilities come from a model that knows nothing yet, and hold no prior.
        if self._rest is not None and (is_whole or not rest_waits) and proba.max() > proba.min():
            ratios = rest_odds * (proba + TINY) / (proba[self._rest] + TINY)
            ratios[self._rest] = 1
            return np.log([ratios, idle + (1 - idle) * ratios])
        # Every class has an even share of "no key", so the least probable one bounds that from above.
        ratios = idle * (proba + TINY) / ((proba.min() if self._rest is None else proba[self._rest]) + TINY)
        return np.log([ratios, ratios])
