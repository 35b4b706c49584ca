"""Which keys of a speller flash together, and when."""

import math
import random
from collections.abc import Iterator, Sequence

import numpy as np

LEAST_GROUPS = 6
"""So a key is lit in at most one flash of six, which keeps it rare enough to evoke a P300."""


def flash_groups(keys: Sequence[str], rng: random.Random) -> Iterator[list[str]]:
    """Endless rounds, in each of which every key flashes once, and never in two flashes running.

    Rows and columns cannot do that, as any row shares a key with any column. Here each key joins the group whose keys
    it has flashed with least. With under six keys, some groups are empty, and stand for a flash that is left out.
    """
    n_groups = min(len(keys), max(LEAST_GROUPS, round(math.sqrt(len(keys)))))
    together = np.zeros((len(keys), len(keys)))
    last: list[int] = []
    while True:
        sizes = [len(range(group, len(keys), n_groups)) for group in range(n_groups)]
        room, groups = np.array(rng.sample(sizes, n_groups)), [list[int]() for _ in sizes]
        costs = np.zeros((n_groups, len(keys)))
        costs[0, last] = np.inf
        others = sorted(set(range(len(keys))).difference(last))
        for key in rng.sample(last, len(last)) + rng.sample(others, len(others)):
            cost = np.where(room > 0, costs[:, key], np.inf)
            group = rng.choice(np.flatnonzero(cost == cost.min()).tolist())
            groups[group].append(key)
            room[group] -= 1
            costs[group] += together[key] ** 2
        for members in groups:
            together[np.ix_(members, members)] += 1
        last = groups[-1]
        for _ in range(LEAST_GROUPS - n_groups):
            groups.insert(rng.randint(0, len(groups)), [])
        yield from ([keys[index] for index in members] for members in groups)
