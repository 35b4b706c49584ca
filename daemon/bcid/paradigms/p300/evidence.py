"""How a speller's flashes bear on its options."""

import math

import numpy as np

from bcid.arrays import Floats
from bcid.errors import Refusal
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

SEPARATIONS = np.r_[0.0, np.geomspace(0.25, 8, 16)]
"""How far attended flashes may score above the others, in standard deviations. At 0 the person attends to none."""
_USUAL = np.exp(-((np.log(SEPARATIONS[1:] / 1.3) / 0.7) ** 2) / 2)
SEPARATION_PRIOR = np.r_[0.1, 0.9 * _USUAL / _USUAL.sum()]
CHANGE = 0.3
"""The chance that the separation is another from one selection to the next, as attention and the model change."""
FLASH_ATTENTION = 20.0
"""The Bayes factor that shows attention. Noise reaches it in at most one selection in 20 (Ville's inequality)."""
CLOSE_CALL = 3.0
"""The largest likelihood ratio that a prior may overrule in a best guess."""


class FlashSelector(Selector):
    def __init__(self, classes: tuple[str, ...], targets: list[str]) -> None:
        self._classes, self._targets, self._separation_prior = classes, targets, SEPARATION_PRIOR

    def check(self, selection: Selection) -> None:
        super().check(selection)
        if len(selection.options) < 2:
            raise Refusal("bad_command", "options: give two or more")
        if len(self._classes) != 2 or len(self._targets) != 1:
            raise Refusal("bad_command", "a P300 selection needs two classes, one of them with the role target")
        if selection.classes:
            raise Refusal("bad_command", "classes: a P300 selection takes none; its trials say what they lit")

    def check_trial(self, lit: tuple[str, ...] | None) -> None:
        if lit is None:
            raise Refusal("bad_command", "lit: every trial of a P300 selection needs it")

    def trial_class(self, selection: Selection, option: str, lit: tuple[str, ...]) -> str:
        return next(name for name in self._classes if (name in self._targets) == (option in lit))

    def open(self, selection: Selection) -> "FlashEvidence":
        return FlashEvidence(selection, self._classes.index(self._targets[0]), self._separation_prior)

    def close(self, evidence: "FlashEvidence", choice: str | None, n_trials: int) -> int:
        if n_trials:
            self._separation_prior = evidence.next_separation_prior()
        return 1

    def guesses(self, standing: Standing, best: int) -> bool:
        """A wrong letter can be deleted. The prior may settle a close call, but only for a person who attends."""
        likelihood = standing.log_likelihood
        leaders = likelihood >= likelihood.max() - TINY
        if leaders.all():
            return False
        if standing.stands_out[best]:
            return standing.lead(best) > -math.log(CLOSE_CALL)
        return bool(leaders[best] and standing.prior[best] <= standing.prior[leaders].min())


class FlashEvidence:
    """A P300 selection. Each flash's log odds are taken as level + scale * (separation * attended + Gaussian noise).

    Adding up log odds would trust the head's level and scale, and after few labels both are off for every flash alike.
    So all three are integrated out: level and scale as in a Bayesian t test, and the separation over `belief`.
    """

    def __init__(self, selection: Selection, target: int, separation_prior: Floats) -> None:
        self._options = {option: index for index, option in enumerate(selection.options)}
        self._target, self._prior, self._separation_prior = target, option_prior(selection), separation_prior
        self._n, self._mean, self._squares = 0, 0.0, 0.0
        self._n_lit, self._sum_lit = np.zeros((2, len(self._options), 1))

    def add(self, trial: PredictedTrial) -> None:
        proba, lit = trial.proba, trial.lit
        score = math.log((proba[self._target] + TINY) / (proba[1 - self._target] + TINY))
        self._n += 1
        surprise = score - self._mean
        self._mean += surprise / self._n
        self._squares += surprise * (score - self._mean)
        indices = [self._options[option] for option in lit]
        self._n_lit[indices] += 1
        self._sum_lit[indices] += score

    def standing(self) -> Standing:
        factors = self._log_factors() + np.log(self._separation_prior)
        attended = np.logaddexp.reduce(factors[:, 1:], axis=1)
        proba = normalized(safe_log(self._prior) + np.logaddexp(attended, factors[:, 0]))
        # Half by the prior, so that it saves flashes and yet makes its favourite no easy choice for noise.
        shares = (self._prior + 1 / len(self._prior)) / 2
        attention = np.logaddexp.reduce(np.log(shares) + attended) - math.log(1 - self._separation_prior[0])
        return Standing(proba, self._prior, attended, np.full(len(proba), attention >= math.log(FLASH_ATTENTION)))

    def next_separation_prior(self) -> Floats:
        """The probability of each of `SEPARATIONS` in the selection after this one."""
        joint = normalized(safe_log(self._prior)[:, None] + np.log(self._separation_prior) + self._log_factors())
        return (1 - CHANGE) * joint.sum(axis=0) + CHANGE * SEPARATION_PRIOR

    def _log_factors(self) -> Floats:
        """Log Bayes factors against a person who attends to no option, of shape (options, separations)."""
        if self._squares < TINY:
            return np.zeros((len(self._options), len(SEPARATIONS)))
        freedom, n_lit = self._n - 1, self._n_lit
        fit = SEPARATIONS * (self._sum_lit - n_lit * self._mean) / math.sqrt(self._squares)
        # Laplace's approximation of log E[exp(fit * u)], where u, the inverse scale, has a chi distribution.
        u = (fit + np.sqrt(fit**2 + 4 * freedom)) / 2
        reward = freedom * np.log(u) + fit * u / 2 - np.log(u**2 + freedom) / 2
        return reward - reward[:, :1] - SEPARATIONS**2 * n_lit * (1 - n_lit / self._n) / 2
