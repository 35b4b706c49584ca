"""How a selection's trials bear on its options."""

import math

import numpy as np

from bcid.arrays import Floats
from bcid.protocol.codec import Refusal
from bcid.protocol.commands import OpenSelection
from bcid.protocol.names import REST

TINY = 1e-9
SEPARATIONS = np.r_[0.0, np.geomspace(0.25, 8, 16)]
"""How far attended flashes may score above the others, in standard deviations. At 0 the person attends to none."""
_USUAL = np.exp(-((np.log(SEPARATIONS[1:] / 1.3) / 0.7) ** 2) / 2)
FIRST_BELIEF = np.r_[0.1, 0.9 * _USUAL / _USUAL.sum()]
CHANGE = 0.3
"""The chance that the separation is another from one selection to the next, as attention and the model change."""


def check_selection(selection: OpenSelection, classes: tuple[str, ...], target: str | None) -> None:
    """`target` is the class of an attended flash, or `None` where options are classes."""
    options = set(selection.options)
    if len(options) < len(selection.options):
        raise Refusal("bad_command", "options: each may appear once")
    named = [*(selection.prior or ()), *(selection.classes or ()), *([selection.label] if selection.label else ())]
    if unknown := [name for name in named if name not in options]:
        raise Refusal("unknown_option", f"{unknown[0]!r} is not among the options")
    if len(options) < 2 and (target is not None or REST not in classes):
        raise Refusal("bad_command", "options: give two or more")
    if not option_prior(selection).any():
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
    given = selection.prior or {}
    left_out = len(selection.options) - len(given)
    share = max(1 - sum(given.values()), 0.0) / max(left_out, 1)
    weights = np.array([given.get(option, share) for option in selection.options])
    return weights / (weights.max() or 1.0)


class FlashEvidence:
    """A P300 selection. Each flash's log odds are taken as level + scale * (separation * attended + Gaussian noise).

    Adding up log odds would trust the head's level and scale, and after few labels both are off for every flash alike.
    So all three are integrated out: level and scale as in a Bayesian t test, and the separation over `belief`.
    """

    def __init__(self, selection: OpenSelection, target: int, belief: Floats) -> None:
        self._options = {option: index for index, option in enumerate(selection.options)}
        self._target = target
        with np.errstate(divide="ignore"):
            self._log_prior = np.log(option_prior(selection))[:, None] + np.log(belief)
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

    def proba(self) -> Floats:
        return self._joint().sum(axis=1)

    def next_belief(self) -> Floats:
        """The probability of each of `SEPARATIONS` in the selection after this one."""
        return (1 - CHANGE) * self._joint().sum(axis=0) + CHANGE * FIRST_BELIEF

    def _joint(self) -> Floats:
        """Of shape (options, separations)."""
        if self._squares < TINY:
            return _normalized(self._log_prior)
        freedom, n_lit = self._n - 1, self._n_lit
        fit = SEPARATIONS * (self._sum_lit - n_lit * self._mean) / math.sqrt(self._squares)
        # Laplace's approximation of log E[exp(fit * u)], where u, the inverse scale, has a chi distribution.
        u = (fit + np.sqrt(fit**2 + 4 * freedom)) / 2
        reward = freedom * np.log(u) + fit * u / 2 - np.log(u**2 + freedom) / 2
        return _normalized(self._log_prior + reward - SEPARATIONS**2 * n_lit * (1 - n_lit / self._n) / 2)


class ClassEvidence:
    """A selection whose options are classes. Trials multiply, each by the share of its window that is new signal."""

    def __init__(self, selection: OpenSelection, classes: tuple[str, ...], window_seconds: float) -> None:
        prior = option_prior(selection)
        self._classes = [classes.index(option_class(selection, option)) for option in selection.options]
        if REST in classes and classes.index(REST) not in self._classes:
            self._classes.append(classes.index(REST))
            prior = np.append(prior, prior.mean())
        with np.errstate(divide="ignore"):
            self._log = np.log(prior)
        self._window_seconds, self._last_onset = window_seconds, -math.inf

    def add(self, proba: Floats, onset: float) -> None:
        share = min(abs(onset - self._last_onset) / self._window_seconds, 1.0)
        self._log += share * np.log(proba[self._classes] + TINY)
        self._last_onset = onset

    def proba(self) -> Floats:
        """One value an option, then one for "none of them" if that is possible."""
        return _normalized(self._log)


def _normalized(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
