"""When to check a calibrated model, and what the answers say of it."""

from collections import deque
from typing import Any

import numpy as np

from bcid.arrays import Floats

PATIENCE = 4
"""Trials for which a check that is due waits for a sure prediction."""
MAX_FOLLOW_UPS = 15
"""Questions in a row that may go unanswered, or that may leave a doubt unsettled."""
AGREEMENTS = 3
"""Labels in a row that must agree with the model before a contradiction counts as a slip."""
SWAP_LIMIT = 10.0
"""Nats of evidence that two classes have changed places. Five confident mistakes in a row pass it."""
MAX_NATS = 2.2
"""From one label, as even a sure prediction meets a slip of the person's about one time in ten."""


class Schedule:
    """Checks come at a steady pace, so that no change goes unseen for long, and at once while there is a doubt."""

    def __init__(self) -> None:
        self._n_since = self._n_doubted = self._n_unanswered = 0
        self._checked: deque[int] = deque(maxlen=8)

    @property
    def follows_up(self) -> bool:
        return self._n_doubted > 0 and self._n_unanswered < MAX_FOLLOW_UPS

    def is_due(self, share: float, proba: Floats, is_sure: bool) -> bool:
        """Sure predictions come first, as their mistakes say most. Classes take turns, as any two may be swapped."""
        is_fresh = int(proba.argmax()) not in list(self._checked)[: max(len(proba) - 2, 0)]
        gap = (1 if is_fresh else 2) / share + (0 if is_sure else PATIENCE)
        return self.follows_up or self._n_since + 1 >= gap

    def asked(self, predicted: int) -> None:
        self._n_since = 0
        self._n_unanswered += 1
        self._checked.appendleft(predicted)

    def passed(self, n_trials: int) -> None:
        self._n_since += n_trials

    def follow_up(self, n_doubted: int) -> None:
        if n_doubted != self._n_doubted:
            self._n_doubted, self._n_unanswered = n_doubted, 0

    def state(self) -> dict[str, Any]:
        return {"n_since": self._n_since, "checked": list(self._checked)}

    def restore(self, state: dict[str, Any]) -> None:
        self._n_since = state.get("n_since", 0)
        self._checked.extend(state.get("checked", ()))


class SwapTest:
    """For each pair of classes, the cumulative log likelihood ratio that they have changed places (Page's CUSUM)."""

    def __init__(self, n_classes: int) -> None:
        self._nats = np.zeros((n_classes, n_classes))
        self._n_agreed = MAX_FOLLOW_UPS
        self.n_doubted = 0
        """Labels since the contradiction that is still unsettled, that one included."""

    @property
    def has_failed(self) -> bool:
        return bool(self._nats.max() >= SWAP_LIMIT)

    def add(self, proba: Floats, y: int) -> None:
        logs = np.log(proba + 1e-9)
        nats = self._nats[y] + np.clip(logs - logs[y], -MAX_NATS, MAX_NATS)
        self._nats[y] = self._nats[:, y] = np.clip(nats, 0, SWAP_LIMIT)
        self._n_agreed = self._n_agreed + 1 if proba[y] == proba.max() else 0
        is_open = self._n_agreed < (MAX_FOLLOW_UPS if self._nats.any() else AGREEMENTS)
        self.n_doubted = self.n_doubted + 1 if is_open else 0
