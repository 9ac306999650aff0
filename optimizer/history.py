"""The shots so far, as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .parameters import Array


@dataclass(frozen=True)
class Shots:
    """Points in the unit cube, costs (NaN is a bad shot), stated deviations and shot numbers."""

    x: Array
    cost: Array
    deviation: Array
    time: Array

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, rows: Array | slice) -> Shots:
        return Shots(self.x[rows], self.cost[rows], self.deviation[rows], self.time[rows])

    @property
    def bad(self) -> Array:
        return np.asarray(np.isnan(self.cost))

    def good(self) -> Shots:
        return self[~self.bad] if self.bad.any() else self

    def thinned(self, count: int) -> Shots:
        """At most `count`: the latest, and as many earlier ones, thickest at the start."""
        if len(self) <= count:
            return self
        half = count // 2
        recent, share = len(self) - half, np.linspace(0, 1, half, endpoint=False)
        earlier = np.arange(half) + share**2 * (recent - half)
        return self[np.unique(np.r_[earlier.astype(int), np.arange(recent, len(self))])]


class Estimate(NamedTuple):
    x: Array
    cost: float
    uncertainty: float


class History:
    """A table that grows by a row a shot, and the points that still await their results."""

    def __init__(self, dim: int) -> None:
        self.pending: dict[int, Array] = {}
        self.good_count = 0
        self._table = np.empty((64, dim + 2))
        self._count = 0
        self.clock: list[float] = []  # each shot's time in seconds, or NaN

    def __len__(self) -> int:
        return self._count

    def append(self, x: Array, cost: float, deviation: float, time: float = np.nan) -> None:
        self.clock.append(time)
        if self._count == len(self._table):
            self._table = np.vstack([self._table, np.empty_like(self._table)])
        self._table[self._count] = [*x, cost, deviation]
        self._count += 1
        self.good_count += not np.isnan(cost)

    def extend(self, shots: Shots) -> None:
        for row in zip(shots.x, shots.cost, shots.deviation, strict=True):
            self.append(*row)

    @property
    def shots(self) -> Shots:
        table = self._table[: self._count]
        return Shots(table[:, :-2], table[:, -2], table[:, -1], np.arange(self._count))

    @property
    def begun(self) -> int:
        """How many shots are finished or pending."""
        return self._count + len(self.pending)

    @property
    def waiting(self) -> Array:
        return np.reshape(list(self.pending.values()), (-1, self._table.shape[1] - 2))
