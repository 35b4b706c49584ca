"""Selections among keys. A trial's probabilities say by themselves whether the person looks at any."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats
from bcid.paradigms.menus import MenuSelector, option_class
from bcid.paradigms.selection import (
    TINY,
    PredictedTrial,
    Selection,
    Selector,
    Standing,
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
    rest_odds: float | None = None
    """Of the rest class against one key, if it always got all of `idle`."""


@dataclass(frozen=True)
class Uninformed:
    """The `transform` before any trial."""

    n_classes: int

    def __call__(self, rows: Floats) -> Floats:
        return np.full((len(rows), self.n_classes), -np.log(self.n_classes))


class KeySelector(Selector):
    def __init__(self, classes: tuple[str, ...], rest: str | None, window_seconds: float, given: KeyPrior) -> None:
        self._given = given
        self._classes, self._rest, self._menus = classes, rest, MenuSelector(classes, rest, window_seconds)

    def check(self, selection: Selection) -> None:
        self._menus.check(selection)

    def trial_class(self, selection: Selection, option: str, lit: tuple[str, ...]) -> str:
        return option_class(selection, option)

    def open(self, selection: Selection) -> "KeyEvidence":
        return KeyEvidence(selection, self._classes, self._rest, self._given)

    def preview(self, evidence: "KeyEvidence", proba: Floats) -> Standing:
        return evidence.standing(proba)


class KeyEvidence:
    def __init__(self, selection: Selection, classes: tuple[str, ...], rest: str | None, given: KeyPrior) -> None:
        self._given = given
        meant, self._prior = [option_class(selection, option) for option in selection.options], option_prior(selection)
        if rest is not None and rest not in meant:
            meant.append(rest)
            self._prior = np.append(self._prior * len(self._prior), 1) / len(meant)
        self._classes, self._log_prior = np.array([classes.index(name) for name in meant]), safe_log(self._prior)
        self._rest = None if rest is None else classes.index(rest)
        self._is_rest, self._log_ratios = self._classes == self._rest, np.zeros(len(meant))

    def add(self, trial: PredictedTrial) -> None:
        self._log_ratios = self._log_ratios + self._of_trial(trial.proba)

    def standing(self, running: Floats | None = None) -> Standing:
        log_ratios = self._log_ratios if running is None else self._log_ratios + self._of_trial(running)
        weights = self._log_prior + log_ratios
        return Standing(normalized(weights), self._prior, log_ratios, self._is_rest | (weights >= math.log(ATTENTION)))

    def _of_trial(self, proba: Floats) -> Floats:
        """Every class has an even share of "no key", so the least probable one bounds that from above."""
        idle = proba.min() if self._rest is None else proba[self._rest]
        ratios = (proba[self._classes] + TINY) / (idle + TINY)
        if self._rest is not None and self._given.rest_odds:
            return np.log(ratios * np.where(self._is_rest, 1, self._given.rest_odds))
        return np.log(self._given.idle * ratios)
