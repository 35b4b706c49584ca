"""Where electrodes lie on a head seen from above."""

from functools import cache, lru_cache

import numpy as np

from bcid.preprocessing.electrodes import placed, standard_name

Point = tuple[float, float]


@cache
def _flattened() -> dict[str, Point]:
    from mne.channels import make_standard_montage

    sites = make_standard_montage("spherical_1005").get_positions()["ch_pos"]
    x, y, z = np.array(list(sites.values())).T
    # An azimuthal equidistant projection: the distance from the centre is the angle from Cz.
    radius, azimuth = np.arctan2(np.hypot(x, y), z) / (np.pi / 2), np.arctan2(y, x)
    points = np.round(radius * [np.cos(azimuth), np.sin(azimuth)], 3).T.tolist()
    return {name: (right, forward) for name, (right, forward) in zip(sites, points, strict=True)}


@lru_cache(maxsize=1)
def positions(names: tuple[str, ...]) -> list[Point | None]:
    """(right, forward), with the nasion at (0, 1). None where a name does not tell."""
    known = set(placed(names))
    return [_flattened().get(standard_name(name)) if index in known else None for index, name in enumerate(names)]
