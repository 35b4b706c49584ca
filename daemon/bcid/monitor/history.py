"""Recent scores against the gate's threshold. The gate judges a selection as a whole, and any other trial alone."""

from collections import OrderedDict
from typing import Any

import numpy as np

from bcid.active_learning.scores import STREAMING

SECONDS, FEWEST, MOST = 60.0, 40, 1500
"""The history reaches back a minute, and further where trials are slow."""


class History:
    def __init__(self, strategy: str) -> None:
        self.strategy = strategy
        self._measure = STREAMING.get(strategy, STREAMING["entropy"])
        """A plugin's score is not published, so entropy stands in for it, with no threshold."""
        self._kind, self._top = "trial", 1.0
        self._points: OrderedDict[str, dict[str, Any]] = OrderedDict()

    def add(self, kind: str, event: dict[str, Any]) -> None:
        """A `trial`'s prediction or a `selection`'s outcome."""
        points, proba = self._points, list(event["proba"].values())
        if (rest := 1 - sum(proba)) > 1e-9:
            proba.append(rest)  # A menu's chance that no option was meant.
        if kind != self._kind or not points:
            points.clear()
            self._kind, self._top = kind, 0.0
        n = len(proba)
        score, *extremes = self._measure.score(np.array([proba, np.full(n, 1 / n), np.arange(n) == 0])).tolist()
        self._top = max(self._top, *extremes)
        threshold = event.get("threshold") if self.strategy in STREAMING else None
        point = {
            "time": event["time"],
            "score": round(score, 4),
            "threshold": threshold,
            "asked": event["should_query"],
        }
        points[event[f"{kind}_id"]], oldest = point, event["time"] - SECONDS
        while len(points) > MOST or (len(points) > FEWEST and next(iter(points.values()))["time"] < oldest):
            points.popitem(last=False)

    def note_request(self, request: dict[str, Any]) -> None:
        point = self._points.get(request.get(f"{self._kind}_id", ""))
        if point and request["strategy"] == self._measure.name:
            # In continuous control the published probabilities are smoothed, and the gate's are not.
            point["score"] = request["score"]
            # A request that no threshold caused, such as a spot check, repeats its score there.
            point["threshold"] = None if request["threshold"] == request["score"] else request["threshold"]

    def view(self) -> dict[str, Any]:
        points = list(self._points.values())
        return {"measure": self._measure.name, "kind": self._kind, "top": self._top, "points": points}
