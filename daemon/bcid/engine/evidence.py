"""How a trial's class probabilities bear on a selection's options.

Trials are taken as independent given the option. Dividing a trial's posterior by the class rates that the model
expects leaves its likelihood, so log p(option | trials) = log prior + sum of log(p(class | trial) / p(class)).
"""

from collections import deque

import numpy as np

from bcid.arrays import Floats
from bcid.heads.snapshot import Snapshot
from bcid.protocol.codec import Refusal
from bcid.protocol.commands import OpenSelection
from bcid.protocol.names import REST

TINY = 1e-9
RATE_ROWS = 120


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


class ClassRates:
    """The model's mean prediction over recent flashes, which is the share of targets that it expects."""

    def __init__(self) -> None:
        self._rows: deque[Floats] = deque(maxlen=RATE_ROWS)
        self._probas: deque[Floats] = deque(maxlen=RATE_ROWS)
        self._snapshot: Snapshot | None = None

    def update(self, snapshot: Snapshot, row: Floats, proba: Floats) -> Floats:
        if snapshot is not self._snapshot and self._rows:
            self._probas = deque(snapshot.predict_proba(np.array(self._rows)), maxlen=RATE_ROWS)
        self._snapshot = snapshot
        self._rows.append(row)
        self._probas.append(proba)
        return np.mean(self._probas, axis=0)


class Posterior:
    """Over the options and, where the person may attend to none of them, one more hypothesis for that."""

    def __init__(self, selection: OpenSelection, classes: tuple[str, ...], target: str | None) -> None:
        self._options = {option: index for index, option in enumerate(selection.options)}
        prior = option_prior(selection)
        if target is None:
            self._classes = [classes.index(option_class(selection, option)) for option in selection.options]
            if REST in classes and classes.index(REST) not in self._classes:
                self._classes.append(classes.index(REST))
                prior = np.append(prior, prior.mean())
        self._target = None if target is None else classes.index(target)
        with np.errstate(divide="ignore"):
            self._log = np.log(prior)

    def add_flash(self, proba: Floats, rates: Floats, lit: tuple[str, ...]) -> None:
        assert self._target is not None
        likelihood = np.log(proba + TINY) - np.log(rates + TINY)
        self._log[[self._options[option] for option in lit]] += likelihood[self._target] - likelihood[1 - self._target]

    def add_trial(self, proba: Floats) -> None:
        self._log += np.log(proba[self._classes] + TINY)

    def proba(self) -> Floats:
        """One value an option, then one for "none of them" if that is possible."""
        weights = np.exp(self._log - self._log.max())
        return weights / weights.sum()
