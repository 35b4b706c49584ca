"""Continuous control: smoothed probabilities, and the discrete commands that they give."""

import math

from bcid.arrays import Floats
from bcid.config.sections import ControlSettings

THRESHOLD_WITH_REST = 0.7
THRESHOLD_WITHOUT_REST = 0.95
"""Such a decoder must give a resting person to some class. Against an equally likely rest midway between two classes,
only half of their log odds count, and 0.95 is worth about 0.8."""


class Controller:
    def __init__(self, settings: ControlSettings, classes: tuple[str, ...], rest: str | None) -> None:
        self._settings, self._classes, self._rest = settings, classes, rest
        self._threshold = settings.threshold or (THRESHOLD_WITH_REST if rest else THRESHOLD_WITHOUT_REST)
        self._quiet_until = -math.inf
        self.reset()

    def reset(self) -> None:
        """After a rejected window or a gap, what came before it is no longer evidence."""
        self._smoothed: Floats | None = None
        self._time = self._since = 0.0
        self._leader: str | None = None

    def smooth(self, proba: Floats, time: float) -> Floats:
        constant = self._settings.smoothing
        if self._smoothed is not None and constant:
            proba = proba + math.exp(-(time - self._time) / constant) * (self._smoothed - proba)
        self._smoothed, self._time = proba, time
        return proba

    def restart_dwell(self) -> None:
        self._leader = None

    def command(self) -> tuple[str, float] | None:
        """The class to act on and its probability, given the last call of `smooth`."""
        assert self._smoothed is not None
        settings, best = self._settings, int(self._smoothed.argmax())
        sure = self._smoothed[best] >= self._threshold and self._time >= self._quiet_until
        leader = self._classes[best] if sure and self._classes[best] != self._rest else None
        if leader != self._leader:
            self._leader, self._since = leader, self._time
        if leader is None or self._time - self._since < settings.dwell - 1e-9:
            return None
        self._leader, self._quiet_until = None, self._time + settings.refractory
        return leader, float(self._smoothed[best])
