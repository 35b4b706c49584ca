"""What textbooks say of the response to an attended flash. Places are those of `bcid.features.scalp`."""

from collections.abc import Sequence

import numpy as np

from bcid.arrays import Floats
from bcid.features import scalp
from bcid.preprocessing.electrodes import Directions


def textbook_response(channels: Sequence[str], times: Floats, directions: Directions | None = None) -> Floats:
    """Of shape (channels, times), in no unit. It is zero if nothing says where the electrodes lie."""
    at = scalp.places(channels, directions)
    if at is None:
        return np.zeros((len(channels), len(times)))
    sideways, forward = abs(at[:, 0]), at[:, 1]

    def around(site: tuple[float, float], reach: float) -> Floats:
        return _bell(np.hypot(sideways - site[0], forward - site[1]), reach)

    # The N2 is negative over the visual cortex of both sides, while the vertex is positive. The P3 is widespread.
    n2 = np.outer(around((0, 0.5), 2.5) - around((3, -4), 2.5), _bell(times - 0.22, 0.04))
    p3 = np.outer(around((0, -2), 4), _bell(times - 0.38, 0.07))
    return n2 + p3 / 2


def _bell(distance: Floats, width: float) -> Floats:
    return np.exp(-((distance / width) ** 2) / 2)
