"""Which trials are worth a label, and when to stop asking."""

from typing import TYPE_CHECKING

from bcid.lazy import lazy_exports

if TYPE_CHECKING:
    from bcid.active_learning.calibration import CalibrationSession
    from bcid.active_learning.queries import QueryResult, StreamingQueryDecision, should_query, suggest_next_trial
    from bcid.active_learning.stopping import CalibrationStatus, DeltaFScore, KappaAverage, calibration_sufficient

__all__ = [
    "CalibrationSession",
    "CalibrationStatus",
    "DeltaFScore",
    "KappaAverage",
    "QueryResult",
    "StreamingQueryDecision",
    "calibration_sufficient",
    "should_query",
    "suggest_next_trial",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "calibration": ["CalibrationSession"],
        "queries": ["QueryResult", "StreamingQueryDecision", "should_query", "suggest_next_trial"],
        "stopping": ["CalibrationStatus", "DeltaFScore", "KappaAverage", "calibration_sufficient"],
    },
)
