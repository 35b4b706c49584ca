"""A feature extractor: each channel's log power in a few bands, relative to its running level.

[features]
extractor = "plugins/band_power.py"
settings = { bands = [[8, 13], [13, 30]] }
"""

from typing import Annotated

import numpy as np
from bcid.arrays import Floats, NamedArrays
from bcid.features.base import Extractor, TrialLayout
from pydantic import Field, PositiveFloat, PositiveInt

Bands = Annotated[tuple[tuple[PositiveFloat, PositiveFloat], ...], Field(min_length=1)]
FLOOR = 1e-6
"""In microvolts squared, so that a flat channel has a logarithm."""


class BandPower(Extractor):
    """`bands` are in Hz, each from its first edge up to but without its second. The level follows `memory` trials."""

    def __init__(self, layout: TrialLayout, bands: Bands = ((8, 13), (13, 30)), memory: PositiveInt = 60) -> None:
        super().__init__(layout)
        self._memory = memory
        frequencies = np.fft.rfftfreq(layout.n_samples, 1 / layout.rate)
        inside = np.array([(low <= frequencies) & (frequencies < high) for low, high in bands])
        for band, bins in zip(bands, inside, strict=True):
            if not bins.any():
                raise ValueError(
                    f"the band {list(band)} Hz holds no frequency of this window, which ends at {layout.rate / 2:g} Hz"
                )
        self._taper = np.hanning(layout.n_samples)
        self._to_power = inside.T * 2 / (layout.n_samples * (self._taper @ self._taper))

    def summarize(self, window: Floats) -> Floats:
        return np.log(np.abs(np.fft.rfft(window * self._taper)) ** 2 @ self._to_power + FLOOR).ravel()

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        count, level = alignment.get("count", 0) + 1, alignment.get("level", summary)
        return {"count": np.array(count), "level": level + (summary - level) / min(count, self._memory)}

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        return summary - alignment.get("level", summary)
