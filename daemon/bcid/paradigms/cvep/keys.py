"""What follows from the codes alone. It is made once and on demand, as only the worker needs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bcid.arrays import Floats
from bcid.features.matrices import TINY, power
from bcid.paradigms.cvep.codes import Shift, shifts
from bcid.paradigms.cvep.design import N_COLUMNS, N_PLAIN, design_matrices, shifted_signals
from bcid.paradigms.cvep.histories import HistorySearch
from bcid.paradigms.cvep.regression import Response

PRIOR_SHARE = 0.5
"""How much of the weights' prior covariance comes from other people, and how far their mean response is believed."""


@dataclass
class Keys:
    codes: list[str]
    frame_rate: float
    times: Floats
    order: int
    people: list[Response]

    @cached_property
    def designs(self) -> Floats:
        designs = design_matrices(self.codes, self.frame_rate, self.times)
        return designs @ self.prior_root if self.people else designs

    @cached_property
    def search(self) -> HistorySearch:
        return HistorySearch(self.designs[:, self.order :, :N_PLAIN])

    @cached_property
    def shifts(self) -> list[Shift]:
        return shifts(self.codes, self.frame_rate, self.times[-1])

    @cached_property
    def prior_root(self) -> Floats:
        """The square root of the weights' prior covariance, which favours the waveforms that other people have."""
        white = [person.weights @ power(person.noise, -0.5) for person in self.people]
        theirs = np.mean([each @ each.T / (np.square(each).sum() + TINY) for each in white], axis=0)
        return power((1 - PRIOR_SHARE) * np.eye(N_COLUMNS) + PRIOR_SHARE * N_PLAIN * theirs, 0.5)

    def signals(self, weights: Floats) -> Floats:
        return self.designs[:, self.order :] @ weights

    def shifted_signals(self, weights: Floats, by: Sequence[Shift], masked: float) -> Floats:
        weights = self.prior_root @ weights if self.people else weights
        return shifted_signals(self.codes, self.frame_rate, self.times[self.order :], weights, by, masked)

    def signals_under(self, by: Shift, masked: float, weights: Floats) -> Floats:
        return self.shifted_signals(weights, [by], masked)[0]
