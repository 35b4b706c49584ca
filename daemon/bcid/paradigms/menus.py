"""Selections whose options are classes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats
from bcid.errors import Refusal
from bcid.features.base import unchanged
from bcid.paradigms.baseline import Baseline, fit_baseline
from bcid.paradigms.selection import (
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

RESPONSES = np.geomspace(0.7, 7, 9)
"""How far the trials of a movement or an attended stimulus may stand out from the baseline, in standard deviations."""
SCATTER_MEMORY = 40.0
"""The degrees of freedom that earlier menus may add to what is known of the noise."""
IDLE = 0.1
"""The chance, before its first trial, that the person does nothing during a menu."""
CLASS_ATTENTION = 8.0
"""The Bayes factor that shows attention. Evidence comes in few steps, so noise reaches it in about 3%."""


class MenuFit(NamedTuple):
    features: Callable[[Floats], Floats]
    baseline: Baseline | None


class MenuSelector(Selector):
    def __init__(self, classes: tuple[str, ...], rest: str | None, window_seconds: float) -> None:
        self._classes, self._rest, self._window_seconds, self._scatter = classes, rest, window_seconds, Scatter()

    def check(self, selection: Selection) -> None:
        super().check(selection)
        if len(selection.options) < 2 and self._rest is None:
            raise Refusal("bad_command", "options: give two or more")
        meant = [option_class(selection, option) for option in selection.options]
        if len(set(meant)) < len(meant) or not set(meant) <= set(self._classes):
            classes = ", ".join(self._classes)
            raise Refusal("unknown_class", f"classes: give each option a class of its own, from {classes}")

    def trial_class(self, selection: Selection, option: str, lit: tuple[str, ...]) -> str:
        return option_class(selection, option)

    def fit(self, trained: Trained) -> MenuFit:
        return MenuFit(trained.fit.transform, self.baseline(trained))

    def baseline(self, trained: Trained) -> Baseline | None:
        return fit_baseline(trained, has_rest=self._rest is not None)

    def open(self, selection: Selection) -> "ClassEvidence":
        return ClassEvidence(selection, self._classes, self._window_seconds, self._rest, self._scatter)

    def close(self, evidence: "ClassEvidence", choice: str | None, n_trials: int) -> int:
        # A clear response saturates the head's probabilities, and would make the noise look smaller than it is.
        if choice is None:
            self._scatter = evidence.next_scatter()
        return n_trials


def option_class(selection: Selection, option: str) -> str:
    return (selection.classes or {}).get(option, option)


class Scatter(NamedTuple):
    """The sum of the squares of responses about their selection's mean, and its degrees of freedom."""

    squares: float = 0.0
    degrees: float = 0.0


class ClassEvidence:
    """A selection whose options are classes. Each trial counts by the share of its window that is new signal.

    The head's likelihoods say which class is meant, and the trials' distance from the baseline whether any is.
    """

    def __init__(
        self,
        selection: Selection,
        classes: tuple[str, ...],
        window_seconds: float,
        rest: str | None,
        earlier: Scatter,
    ) -> None:
        self._earlier = earlier
        meant, self._prior = [option_class(selection, option) for option in selection.options], option_prior(selection)
        if rest is not None and rest not in meant:
            meant.append(rest)
            self._prior = np.append(self._prior * len(self._prior), 1) / len(meant)
        self._classes = [classes.index(name) for name in meant]
        self._others = [index for index, name in enumerate(classes) if name not in meant]
        self._is_rest = np.array([name == rest for name in meant]) & (self._prior > 0)
        self._is_baseline = np.zeros(len(meant), bool)
        self._log_likelihood = np.zeros(len(classes))
        self._window_seconds, self._last_onset = window_seconds, -math.inf
        self._n, self._level_variance, self._degrees = 0.0, math.inf, 0.0
        self._sum = self._squares = np.zeros(1)

    def add(self, trial: PredictedTrial) -> None:
        fitted: MenuFit = trial.fitted or MenuFit(unchanged, None)
        # Without the division, the head's class rates would count in every trial.
        likelihood, onset = trial.proba / (fitted.baseline.class_rates if fitted.baseline else 1), trial.onset
        share = min(abs(onset - self._last_onset) / self._window_seconds, 1.0)
        self._last_onset = onset
        self._log_likelihood += share * np.log(likelihood + TINY)
        if fitted.baseline:
            response = fitted.baseline.response(fitted.features(trial.row[None])[0], trial.proba)
            self._n += share
            self._sum, self._squares = self._sum + share * response.z, self._squares + share * response.z**2
            self._level_variance = min(self._level_variance, response.level_variance)
            self._degrees, self._is_baseline = response.degrees, self._is_rest & fitted.baseline.is_rest

    def standing(self) -> Standing:
        likelihood, attention = self._log_likelihood[self._classes], self._log_attention()
        # A class that is not on offer is as likely as an average option, and means none of them.
        others = self._log_likelihood[self._others] - math.log(len(self._classes))
        shares = normalized(np.append(safe_log(self._prior) + likelihood, others))
        attends = normalized(np.array([attention + math.log(1 - IDLE), math.log(IDLE)]))[0]
        proba = attends * shares[: len(self._classes)]
        proba += max(1 - proba.sum(), 0) * (self._is_baseline if self._is_baseline.any() else self._prior)
        return Standing(proba, self._prior, likelihood, self._is_baseline | (attention >= math.log(CLASS_ATTENTION)))

    def next_scatter(self) -> Scatter:
        """These trials were new to the head, so they show the noise more truly than the baseline's rows."""
        if self._n <= 1:
            return self._earlier
        degrees = self._earlier.degrees + self._n - 1
        kept = min(SCATTER_MEMORY / degrees, 1.0)
        return Scatter(kept * (self._earlier.squares + float(self._own_squares().mean())), kept * degrees)

    def _own_squares(self) -> Floats:
        return np.maximum(self._squares - self._sum**2 / self._n, 0)

    def _log_attention(self) -> float:
        """A Bayesian t test of the mean response, averaged over the classes and over `RESPONSES`."""
        if not self._n:
            return 0.0
        n, mean = self._n, self._sum / self._n
        scatter = self._degrees + self._earlier.squares + self._own_squares()
        misfit = (mean - np.append(0, RESPONSES)[:, None]) ** 2 / (1 / n + self._level_variance)
        fits = -(self._degrees + self._earlier.degrees + n) / 2 * np.log(scatter + misfit)
        factors = fits[1:] - fits[0]
        return float(np.logaddexp.reduce(factors, axis=None)) - math.log(factors.size)
