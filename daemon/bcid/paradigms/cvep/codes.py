"""Binary stimulus codes: making them, laying them out in time, and checking that they differ."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats

PREFERRED_PAIR = ((6, 1), (6, 5, 2, 1))
"""The feedback taps of two m-sequences of 63 bits whose cross-correlation takes only three values (Gold 1967)."""
N_GOLD_CODES = 65
LEAST_DIFFERENCE = 0.05
"""The share of a window's frames in which two codes must differ."""
SHIFT_SECONDS = 0.2
"""How far a response's latency may be mistaken."""
ALIKE = 0.8
"""A code is a shift of another if that makes this share of their frames agree."""
BLUR_SECONDS = 0.005
"""The visual cortex does not follow changes that are faster than about this."""


class Shift(NamedTuple):
    """A change of the response that makes one code look like another."""

    n_frames: int
    """It comes so much sooner."""
    is_inverted: bool = False
    """The responses to rising and falling edges change places."""


def gold_codes(n: int) -> list[str]:
    """Gold codes of 126 frames.

    Each bit is followed by its opposite, so a light never stays the same for over two frames, and seems steadier.
    """
    first, second = (m_sequence(taps) for taps in PREFERRED_PAIR)
    family = [*(first ^ np.roll(second, shift) for shift in range(len(first))), first, second]
    if not 0 <= n <= N_GOLD_CODES:
        raise ValueError(f"there are {N_GOLD_CODES} of these codes, so {n} cannot be made")
    return ["".join("10" if bit else "01" for bit in bits) for bits in family[:n]]


def m_sequence(taps: tuple[int, ...]) -> np.ndarray:
    """One period from a linear feedback shift register, whose length is the first tap."""
    bits = [1] * taps[0]
    while len(bits) < 2 ** taps[0] - 1:
        bits.append(sum(bits[-tap] for tap in taps) % 2)
    return np.array(bits)


def frames(codes: Iterable[str], n_frames: int) -> Floats:
    """(codes, frames) from the onset on, each repeated as needed."""
    return np.array([np.resize([float(bit) for bit in code], n_frames) for code in codes])


def shifts(codes: Sequence[str], frame_rate: float, stop: float) -> list[Shift]:
    """No change, then those that make some code look like another one until `stop` seconds."""
    reach, n_frames = round(SHIFT_SECONDS * frame_rate), math.ceil(stop * frame_rate)
    signs, found = 2 * frames(codes, n_frames + reach) - 1, [Shift(0)]
    for by in range(reach + 1):
        correlations = (signs[:, :n_frames] @ signs[:, by : by + n_frames].T / n_frames)[
            ~np.eye(len(codes), dtype=bool)
        ]
        for sign in (1, -1):
            if ((1 + sign * correlations) / 2 >= ALIKE).any():
                found += [Shift(-by, sign < 0), Shift(by, sign < 0)]
    return list(dict.fromkeys(found))


def check_distinct(codes: Mapping[str, str], frame_rate: float, start: float, stop: float) -> None:
    """Within a window, in seconds from the onset. Raises `ValueError`."""
    from scipy.ndimage import gaussian_filter1d

    shown = frames(codes.values(), max(math.ceil(stop * frame_rate), 0))[:, max(math.floor(start * frame_rate), 0) :]
    window = f"between trial.start ({start:g} s) and trial.stop ({stop:g} s)"
    for name, bits in zip(codes, shown, strict=True):
        if len(set(bits)) < 2:
            raise ValueError(f"cvep.codes.{name}: the light does not change {window}, so it evokes no response")
    seen = gaussian_filter1d(shown, BLUR_SECONDS * frame_rate, mode="wrap")
    least = LEAST_DIFFERENCE * shown.shape[1]
    for (one, first), (other, second) in combinations(enumerate(codes), 2):
        if np.square(seen[one] - seen[other]).sum() >= least:
            continue
        n_differ = np.count_nonzero(shown[one] != shown[other])
        if not n_differ:
            why = f"they show the same frames {window}"
        elif n_differ < 2 * least:
            why = f"they differ in only {n_differ} of the {shown.shape[1]} frames {window}"
        else:
            why = f"at {frame_rate:g} frames a second, what differs between them is too fast for the eye"
        raise ValueError(f"cvep.codes: {first!r} and {second!r} cannot be told apart, as {why}")
