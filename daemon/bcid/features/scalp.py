"""Where electrodes lie, judged by their 10-05 names, and how a large montage becomes a small one.

A place is (right, forward) from Cz, in steps of the 10-10 grid: C4 is (2, 0) and Pz is (0, -2).
"""

import re
from collections.abc import Sequence

import numpy as np

from bcid.arrays import Floats

_MIDLINE = ("I", "OI", "O", "POO", "PO", "PPO", "P", "CPP", "CP", "CCP", "C", "FCC", "FC", "FFC", "F", "AFF", "AF")
_FORWARD = {row: step / 2 - 5 for step, row in enumerate((*_MIDLINE, "AFP", "FP"))}
_OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_NAME = re.compile(r"([A-Z]+?)(Z|10|[1-9])(H?)")


def place(name: str) -> tuple[float, float] | None:
    name = name.upper()
    parts = _NAME.fullmatch(_OLD_NAMES.get(name, name))
    if not parts or (forward := _FORWARD.get(parts[1].replace("T", "C"))) is None:
        return None
    if parts[2] == "Z":
        return 0.0, forward
    number = int(parts[2])
    return ((number + 1) // 2 - len(parts[3]) / 2) * (-1) ** number, forward


def places(channels: Sequence[str]) -> Floats | None:
    """Of shape (channels, 2), infinite for a stray name, or None if the montage does not follow the 10-05 system.

    Most names must fit: numbered caps have a C3 and a C4 too, that lie elsewhere.
    """
    found = [place(name) for name in channels]
    if 3 * found.count(None) > len(found):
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


def reduction(channels: Sequence[str], sites: Sequence[str], limit: int) -> Floats:
    """A matrix that leaves at most `limit` signals: the electrodes nearest `sites`, if the names tell.

    Otherwise they are fixed random mixtures. EEG has few strong sources, which such mixtures keep in any channel order.
    """
    identity, at = np.eye(len(channels)), places(channels)
    if len(channels) <= limit:
        return identity
    if at is not None:
        return identity[nearest(at, np.array([place(site) for site in sites]), limit)]
    # Stored rows rely on these numbers, and NumPy promises never to change RandomState's.
    mixtures = np.random.RandomState(0).standard_normal((limit, len(channels)))
    return np.linalg.solve(np.linalg.cholesky(mixtures @ mixtures.T), mixtures)
