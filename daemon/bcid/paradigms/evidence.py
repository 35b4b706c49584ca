"""How a selection's trials bear on its options."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats
from bcid.paradigms.baseline import TINY, Response
from bcid.protocol.codec import Refusal
from bcid.protocol.commands import OpenSelection

SEPARATIONS = np.r_[0.0, np.geomspace(0.25, 8, 16)]
"""How far attended flashes may score above the others, in standard deviations. At 0 the person attends to none."""
_USUAL = np.exp(-((np.log(SEPARATIONS[1:] / 1.3) / 0.7) ** 2) / 2)
SEPARATION_PRIOR = np.r_[0.1, 0.9 * _USUAL / _USUAL.sum()]
CHANGE = 0.3
"""The chance that the separation is another from one selection to the next, as attention and the model change."""
RESPONSES = np.geomspace(0.7, 7, 9)
"""How far the trials of a movement or an attended stimulus may stand out from the baseline, in standard deviations."""
SCATTER_MEMORY = 40.0
"""The degrees of freedom that earlier menus may add to what is known of the noise."""
IDLE = 0.1
"""The chance, before its first trial, that the person does nothing during a menu."""
FLASH_ATTENTION = 20.0
"""The Bayes factor that shows attention. Noise reaches it in at most one selection in 20 (Ville's inequality)."""
CLASS_ATTENTION = 8.0
"""The same for a menu. Its evidence comes in few steps and levels off, so noise reaches this in about 3%."""
PRIOR_FLOOR = 0.1
"""Whatever a prior says, a possible option keeps this share of what it would have without one."""


def check_selection(
    selection: OpenSelection, classes: tuple[str, ...], target: str | None, rest: str | None = None
) -> None:
    """`target` is the class of an attended flash, or `None` where options are classes."""
    options = set(selection.options)
    if len(options) < len(selection.options):
        raise Refusal("bad_command", "options: each may appear once")
    named = [*(selection.prior or ()), *(selection.classes or ()), *([selection.label] if selection.label else ())]
    if unknown := [name for name in named if name not in options]:
        raise Refusal("unknown_option", f"{unknown[0]!r} is not among the options")
    if len(options) < 2 and (target is not None or rest is None):
        raise Refusal("bad_command", "options: give two or more")
    if all((selection.prior or {}).get(option) == 0 for option in options):
        raise Refusal("bad_command", "prior: no option is possible")
    if target is not None:
        if len(classes) != 2 or target not in classes:
            raise Refusal(
                "bad_command", f"a P300 selection needs two classes, one of them selection.target ({target!r})"
            )
        if selection.classes:
            raise Refusal("bad_command", "classes: a P300 selection takes none; its trials say what they lit")
        return
    meant = [option_class(selection, option) for option in selection.options]
    if len(set(meant)) < len(meant) or not set(meant) <= set(classes):
        raise Refusal("unknown_class", f"classes: give each option a class of its own, from {', '.join(classes)}")


def option_class(selection: OpenSelection, option: str) -> str:
    return (selection.classes or {}).get(option, option)


def trial_class(
    selection: OpenSelection, option: str, lit: tuple[str, ...], classes: tuple[str, ...], target: str | None
) -> str:
    """The class of one of a selection's trials, given the option that was meant."""
    if target is None:
        return option_class(selection, option)
    return target if option in lit else classes[1 - classes.index(target)]


def option_prior(selection: OpenSelection) -> Floats:
    """It sums to 1. Only an option that was given 0 has 0."""
    given = selection.prior or {}
    left_out = len(selection.options) - len(given)
    share = max(1 - sum(given.values()), 0.0) / max(left_out, 1)
    weights = np.array([given.get(option, share) for option in selection.options])
    possible = np.array([given.get(option) != 0 for option in selection.options])
    weights /= weights.max()
    weights = np.maximum(weights / weights.sum(), possible * PRIOR_FLOOR / possible.sum())
    return weights / weights.sum()


@dataclass(frozen=True)
class Standing:
    """Where a selection stands. Each array has a value for each option, then one for rest if no option has that."""

    proba: Floats
    prior: Floats
    log_likelihood: Floats
    """What the EEG alone says, up to a constant."""
    stands_out: np.ndarray
    """Whether the EEG differs enough from that of a person who does nothing. Rest need not."""


class FlashEvidence:
    """A P300 selection. Each flash's log odds are taken as level + scale * (separation * attended + Gaussian noise).

    Adding up log odds would trust the head's level and scale, and after few labels both are off for every flash alike.
    So all three are integrated out: level and scale as in a Bayesian t test, and the separation over `belief`.
    """

    def __init__(self, selection: OpenSelection, target: int, separation_prior: Floats) -> None:
        self._options = {option: index for index, option in enumerate(selection.options)}
        self._target, self._prior, self._separation_prior = target, option_prior(selection), separation_prior
        self._n, self._mean, self._squares = 0, 0.0, 0.0
        self._n_lit, self._sum_lit = np.zeros((2, len(self._options), 1))

    def add(self, proba: Floats, lit: tuple[str, ...]) -> None:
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
        proba = _normalized(_log(self._prior) + np.logaddexp(attended, factors[:, 0]))
        # Half by the prior, so that it saves flashes and yet makes its favourite no easy choice for noise.
        shares = (self._prior + 1 / len(self._prior)) / 2
        attention = np.logaddexp.reduce(np.log(shares) + attended) - math.log(1 - self._separation_prior[0])
        return Standing(proba, self._prior, attended, np.full(len(proba), attention >= math.log(FLASH_ATTENTION)))

    def next_separation_prior(self) -> Floats:
        """The probability of each of `SEPARATIONS` in the selection after this one."""
        joint = _normalized(_log(self._prior)[:, None] + np.log(self._separation_prior) + self._log_factors())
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
        selection: OpenSelection,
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
        self._log_likelihood = np.zeros(len(classes))
        self._window_seconds, self._last_onset = window_seconds, -math.inf
        self._n, self._level_variance, self._degrees = 0.0, math.inf, 0.0
        self._sum = self._squares = np.zeros(1)

    def add(self, likelihood: Floats, response: Response | None, onset: float) -> None:
        """`likelihood` is the head's probabilities over its class rates, which would otherwise count in every trial."""
        share = min(abs(onset - self._last_onset) / self._window_seconds, 1.0)
        self._last_onset = onset
        self._log_likelihood += share * np.log(likelihood + TINY)
        if response is not None:
            self._n += share
            self._sum, self._squares = self._sum + share * response.z, self._squares + share * response.z**2
            self._level_variance = min(self._level_variance, response.level_variance)
            self._degrees = response.degrees

    def standing(self) -> Standing:
        likelihood, attention = self._log_likelihood[self._classes], self._log_attention()
        # A class that is not on offer is as likely as an average option, and means none of them.
        others = self._log_likelihood[self._others] - math.log(len(self._classes))
        shares = _normalized(np.append(_log(self._prior) + likelihood, others))
        attends = _normalized(np.array([attention + math.log(1 - IDLE), math.log(IDLE)]))[0]
        proba = attends * shares[: len(self._classes)]
        proba += max(1 - proba.sum(), 0) * (self._is_rest if self._is_rest.any() else self._prior)
        return Standing(proba, self._prior, likelihood, self._is_rest | (attention >= math.log(CLASS_ATTENTION)))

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


def _log(weights: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(weights)


def _normalized(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
