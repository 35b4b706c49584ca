"""The head's prior for motor imagery.

Power falls over the area that moves. Labels teach above all in which bands it does, and then, more slowly, where.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.features.head_prior import MAX_WEIGHTS, HeadPrior, MixtureComponent, principal_axes, prior_around
from bcid.paradigms.motor_imagery import motor_cortex
from bcid.paradigms.motor_imagery.columns import BAND_CENTRES, N_PARTS, Columns

UPPER_MU = np.interp(BAND_CENTRES, (8, 12, 15), (0, 1, 0))
MU_SHARE = 0.3
"""Of the prior mean, beside the broad band. The upper mu rhythm tells limbs apart best (Pfurtscheller et al. 2000)."""
BAND_SD = 0.6
"""How much one band's gain varies between people, relative to the overall gain."""
COMPONENTS = (
    MixtureComponent(0.45, (0.7,), 0.35, 0.8),  # A person whose rhythms say little,
    MixtureComponent(0.3, (2.5,), 1.2, 2.0),  # a typical one,
    MixtureComponent(0.1, (4.0,), 2.0, 2.5),  # a gifted one,
    MixtureComponent(0.1, (3.0,), 0.5, 2.5),  # one who differs in place more than in band,
    MixtureComponent(0.04, (0.0,), 2.0, 4.0),  # one unlike the textbook,
    MixtureComponent(0.01, (-2.0,), 2.0, 2.0),  # and names or electrodes the wrong way round.
)
UNNAMED_SCALE, REST_SCALE = 2.0, 2.0
"""The free axes count this many times more without a prior mean, and between rest and the movements."""
INTERCEPT_SD, INTERCEPT_SD_PER_GAIN, REST_INTERCEPT_SD = 0.03, 0.1, 1.2
"""An intercept must not learn the class rates. It is there because unequal rates move the level towards one class,
by more the further the classes lie apart. Rest can be any share of the time."""
MOVEMENT_BLOCKS = (1.0, 0.7, 0.7, 0.0, 0.0)
REST_BLOCKS = (1.0, 0.7, 0.8, 0.5, 0.5)
"""The weights of the blocks of `_free_axes`. The time course tells rest from movement, but no limb from another."""
MAX_AXES = 48
MAX_AXIS_SHARE = 0.05
"""The largest swings, such as arousal, move every rhythm at once and say little about the class."""


def head_prior(
    rows: Floats, columns: Columns, view: motor_cortex.View, roles: Sequence[str], others: Floats | None
) -> HeadPrior:
    """`others` holds other people's class patterns over `columns.tangent`.

    Rows are already centred. Their mean would only carry the class shares of the trials so far, so it is not used.
    """
    n_classes, is_rest = len(roles), np.array([role == "rest" for role in roles])
    means, bands = [], []
    for pattern in _textbook_patterns(view, roles, is_rest):
        by_band = np.array([_placed(pattern, band, columns) for band in columns.bands.T])
        broad, mu = _placed(pattern, columns.broad, columns), np.tensordot(UPPER_MU, by_band, 1)
        means.append(_unit_odds((1 - MU_SHARE) * _unit_odds(broad, rows) + MU_SHARE * _unit_odds(mu, rows), rows))
        bands += list(BAND_SD * _unit_odds(by_band, rows))
    shares = [1.0] * len(means)
    if others is not None:
        means.append(_unit_odds(_placed(others, columns.tangent, columns), rows))
        shares.append(0.5 if shares else 1.0)
    blocks = MOVEMENT_BLOCKS if means and not is_rest.any() else REST_BLOCKS
    free = _free_axes(rows, columns, view, blocks, min(MAX_AXES, MAX_WEIGHTS // (n_classes - 1)))
    scale = 1.0 if means else UNNAMED_SCALE
    mixture = [
        MixtureComponent(weight, (*np.multiply(gain, shares), *[0.0] * len(bands)), gain_sd, scale * residual_sd)
        for weight, (gain,), gain_sd, residual_sd in COMPONENTS
    ]
    prior = prior_around(np.zeros(columns.size), means + bands, free, mixture, np.zeros(n_classes), INTERCEPT_SD)
    n_guided = prior.axes.shape[1] - free.shape[1]
    components = []
    for component, (_, (gain,), *_) in zip(prior.components, COMPONENTS, strict=True):
        spread = component.spread.copy()
        spread[-1] += INTERCEPT_SD_PER_GAIN * abs(gain)
        modes = list(component.modes)
        if is_rest.any():
            for_rest = np.diag(np.append(REST_SCALE * spread[:-1], REST_INTERCEPT_SD))[n_guided:]
            modes += [np.outer(is_rest, each) for each in for_rest]
        components.append(replace(component, spread=spread, modes=modes))
    return replace(prior, components=tuple(components))


def _textbook_patterns(view: motor_cortex.View, roles: Sequence[str], is_rest: np.ndarray) -> list[Floats]:
    """Of shape (classes, sources): how the movements differ from each other, and from rest. Either can come alone."""
    change = -motor_cortex.suppression(roles) @ view.shares
    shared = np.outer(~is_rest, change.sum(0) / max((~is_rest).sum(), 1))
    centred = [pattern - pattern.mean(0) for pattern in (change - shared, shared)]
    return [pattern for pattern in centred if np.abs(pattern).max() > 1e-9]


def _free_axes(rows: Floats, columns: Columns, view: motor_cortex.View, weights: Sequence[float], limit: int) -> Floats:
    """The directions in which the rows vary most, after each block of features has been scaled to its weight."""
    n = len(columns.broad)
    local = (np.eye(n) - (n > 1) / n) * view.nearness
    course = np.eye(N_PARTS) - 1 / N_PARTS
    blocks = (
        (columns.tangent, np.eye(len(columns.tangent))),
        (columns.broad, np.eye(n)),
        (columns.bands.ravel(), np.kron(local, np.eye(len(BAND_CENTRES)))),  # Each source against the others.
        (columns.parts.ravel(), np.kron(np.eye(n), course)),  # Each signal's time course,
        (columns.parts.ravel(), np.kron(np.ones((n, 1)), course)),  # and that of all together.
    )
    axes = np.vstack(
        [
            _placed(weight * (mix @ principal_axes(rows[:, own] @ mix, len(own), MAX_AXIS_SHARE)).T, own, columns)
            for weight, (own, mix) in zip(weights, blocks, strict=True)
            if weight
        ]
    ).T
    return axes @ principal_axes(rows @ axes, limit)


def _placed(weights: Floats, own: Ints, columns: Columns) -> Floats:
    """Weights on some columns, as weights on the whole row."""
    whole = np.zeros((len(weights), columns.size))
    whole[:, own] = weights
    return whole


def _unit_odds(weights: Floats, rows: Floats) -> Floats:
    """Class weights of shape (..., classes, features), scaled so that log odds between two classes are of size one."""
    if not weights.any():
        return weights
    # Two imagined rows, whose log powers vary by a half, steady the estimate while there are few real ones.
    squares = np.square(weights @ rows.T).sum(-1) + 2 * 0.5**2 * np.square(weights).sum(-1)
    return weights / np.sqrt(squares.sum(-1).mean() / (len(rows) + 2) * 2 / (weights.shape[-2] - 1))
