"""Electrodes on the 10-10 grid, and how a large montage becomes a small one.

A place is (right, forward) from Cz, in steps of the 10-10 grid: C4 is (2, 0) and Pz is (0, -2).
"""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from bcid.arrays import Floats
from bcid.preprocessing.electrodes import OLD_NAMES, Direction, Directions, flat_positions, standard_directions

_NAME = re.compile(r"(?!n)([a-z]+?)(z|(?:10|[1-9])h?)")
"""A row and a column. The nasion's rows lie on the face."""
NEAR = np.cos(np.radians(21))
"""Just under a step of the grid."""


def place(name: str) -> tuple[float, float] | None:
    """Where MNE has the electrode's column cross the line between the ears, and its row cross the midline."""
    sites, parts = flat_positions(), _NAME.fullmatch(OLD_NAMES.get(name.upper(), name).casefold())
    if not parts or (row := sites.get(f"{parts[1].replace('t', 'c')}z")) is None:
        return None
    column = sites.get(f"c{parts[2]}") or sites[f"t{parts[2]}"]
    return round(10 * column[0]) / 2, round(10 * row[1]) / 2


@cache
def _grid() -> tuple[Floats, Floats]:
    """The 10-05 sites' directions, and their places."""
    sites = {name: at for name in flat_positions() if (at := place(name))}
    return np.array([standard_directions()[name] for name in sites]), np.array(list(sites.values()))


def _place_towards(direction: Direction, name: str | None) -> tuple[float, float] | None:
    """The name's place if the electrode is near it. Else between the three nearest sites, or none on the face."""
    if (
        name
        and (named := place(name))
        and np.dot(standard_directions().get(name.casefold(), (0, 0, 0)), direction) > NEAR
    ):
        return named
    directions, at = _grid()
    closeness = directions @ direction
    three = np.argsort(-closeness, kind="stable")[:3]
    right, forward = np.average(at[three], axis=0, weights=1 / (1.0001 - closeness[three])).round(2).tolist()
    return (right, forward) if closeness.max() > NEAR else None


def places(channels: Sequence[str], directions: Directions | None = None) -> Floats | None:
    """Of shape (channels, 2), infinite for a stray name, or None if neither `directions` nor the names tell.

    Most names must fit: numbered caps have a C3 and a C4 too, that lie elsewhere.
    """
    found = [place(name) for name in channels]
    is_named = 3 * found.count(None) <= len(found)
    if directions is not None:
        pairs = zip(directions, channels, strict=True)
        found = [direction and _place_towards(direction, name if is_named else None) for direction, name in pairs]
    elif not is_named:
        return None
    return np.array([at or (np.inf, np.inf) for at in found])


def nearest(at: Floats, sites: Floats, limit: int) -> list[int]:
    """Each site in turn takes the nearest electrode still free, until `limit` are taken. In montage order."""
    distances = np.linalg.norm(at - sites[:, None], axis=2)
    taken: list[int] = []
    for turn in range(min(limit, len(at))):
        ranking = np.argsort(distances[turn % len(sites)], kind="stable").tolist()
        taken.append(next(index for index in ranking if index not in taken))
    return sorted(taken)


def reduction(
    channels: Sequence[str], sites: Sequence[str], limit: int, directions: Directions | None = None
) -> Floats:
    """A matrix that leaves at most `limit` signals: the electrodes nearest `sites`, if their places are known.

    Otherwise they are fixed random mixtures. EEG has few strong sources, which such mixtures keep in any channel order.
    """
    identity = np.eye(len(channels))
    if len(channels) <= limit:
        return identity
    if (at := places(channels, directions)) is not None:
        return identity[nearest(at, np.array([place(site) for site in sites]), limit)]
    # Stored rows rely on these numbers, and NumPy promises never to change RandomState's.
    mixtures = np.random.RandomState(0).standard_normal((limit, len(channels)))
    return np.linalg.solve(np.linalg.cholesky(mixtures @ mixtures.T), mixtures)
