"""A running mean and deviation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Moments:
    """The mean and deviation along the first axis of any number of arrays, in float64.

    Sums are taken around the first row, so a large mean costs no precision and a constant column
    has a deviation of exactly 0.
    """

    def __init__(self) -> None:
        self.count = 0
        self._origin = self._sum = self._squares = np.zeros(())

    def add(self, rows: NDArray[Any]) -> None:
        """Count some more rows, `[rows, ...]`. There must be at least one."""
        if not self.count:
            self._origin = np.array(rows[0], np.float64)
        centred = np.subtract(rows, self._origin, dtype=np.float64)
        self._sum = self._sum + centred.sum(axis=0)
        self._squares = self._squares + np.einsum("i...,i...->...", centred, centred)
        self.count += len(rows)

    @property
    def mean(self) -> NDArray[np.float64]:
        return self._origin + self._sum / self.count

    def deviation(self, ddof: int = 0) -> NDArray[np.float64]:
        """Return the standard deviation, with `count - ddof` as the divisor."""
        spread = np.maximum(self._squares - self._sum**2 / self.count, 0)
        return np.asarray(np.sqrt(spread / max(self.count - ddof, 1)))
