"""A stopping rule: enough of the comparison trials are predicted with confidence.

[stopping]
rule = "plugins/confident_share.py"
settings = { threshold = 0.8, confidence = 0.9 }
"""

from typing import Annotated

from bcid.active_learning.stopping import CalibrationStatus
from bcid.arrays import Floats
from bcid.heads.snapshot import Snapshot
from pydantic import Field


class ConfidentShare:
    """Sufficient when at least the share `threshold` of trials has a top probability of at least `confidence`."""

    name = "confident_share"

    def __init__(
        self,
        threshold: Annotated[float, Field(gt=0, le=1)] = 0.8,
        confidence: Annotated[float, Field(gt=0.5, lt=1)] = 0.9,
    ) -> None:
        self.threshold, self._confidence = threshold, confidence

    def check(self, snapshot: Snapshot, X: Floats) -> CalibrationStatus:
        share = float((snapshot.predict_proba(X).max(axis=1) >= self._confidence).mean())
        return CalibrationStatus(share >= self.threshold, share, self.threshold, self.name)
