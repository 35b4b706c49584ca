"""The last stretch of an endless signal, addressed by sample count."""

from typing import Literal

import numpy as np


class Ring:
    """Time is the first axis. `order="F"` keeps each channel's samples together in memory."""

    def __init__(self, capacity: int, *shape: int, dtype: type, order: Literal["C", "F"] = "C") -> None:
        self.capacity = capacity
        self._rows: np.ndarray = np.zeros((capacity, *shape), dtype, order)

    def clear(self) -> None:
        self._rows.fill(0)

    def write(self, first: int, rows: np.ndarray) -> None:
        start = first % self.capacity
        room = self.capacity - start
        if len(rows) <= room:
            self._rows[start : start + len(rows)] = rows
        else:
            self._rows[start:] = rows[:room]
            self._rows[: len(rows) - room] = rows[room:]

    def read(self, first: int, stop: int) -> np.ndarray:
        """A view, unless the range wraps."""
        start = first % self.capacity
        end = start + stop - first
        if end <= self.capacity:
            return self._rows[start:end]
        return np.concatenate((self._rows[start:], self._rows[: end - self.capacity]))

    def value(self, index: int) -> float:
        return self._rows.item(index % self.capacity)
