"""What epochs show of their reference. MNE's `info` says that one was set, but not which."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bcid.arrays import Floats

NONE_IN_COMMON = 1e-8
MUCH_IN_COMMON = 0.1


def is_rereferenced(info: Any) -> bool:
    is_projected = any(each["active"] and each["desc"].startswith("Average EEG ref") for each in info["projs"])
    return bool(info["custom_ref_applied"]) or is_projected


@dataclass(frozen=True)
class Reference:
    bads: frozenset[int]
    common: float
    """The variance of the good channels' mean over their own. An average reference leaves none."""
    flat: frozenset[int]
    """An electrode is flat against itself."""

    @classmethod
    def of(cls, probes: Floats, is_bad: list[bool], info: Any) -> Self:
        """`probes` are (epochs, good channels, samples)."""
        variances = probes.var(axis=2).mean(axis=0)
        common = probes.mean(axis=1).var(axis=1).mean() / variances.mean() if variances.any() else np.nan
        flat = np.flatnonzero(variances == 0).tolist() if is_rereferenced(info) else []
        return cls(frozenset(np.flatnonzero(is_bad).tolist()), float(common), frozenset(flat))

    def differs_from(self, other: Self) -> bool:
        """Only where the signal leaves no doubt."""
        if self.bads != other.bads:
            return False
        least, most = sorted((self.common, other.common))
        is_other_electrode = bool(self.flat and other.flat and not self.flat & other.flat)
        return is_other_electrode or (least < NONE_IN_COMMON and most > MUCH_IN_COMMON)
