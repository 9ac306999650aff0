"""A history that holds only the shots that the strategy has yet to learn from."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ...data import LONGEST_GAP, History, Observation, Shots
from ...space import Array

_FIRST, _LATEST = 600, 1000  # shots kept of a long log: for the peak's shape, and for its place


class TimedShot(NamedTuple):
    """An observation, with the time since the one before in shot periods."""

    x: Array
    cost: float
    deviation: float
    periods: float
    context: tuple[float, ...]


class Backlog(History):
    """Counts every shot, and keeps a bounded number of them until they are taken."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self._first: list[TimedShot] = []
        self._latest: deque[TimedShot] = deque(maxlen=_LATEST)
        self._skipped, self._pause = 0, 0.0
        self.intercept: Callable[[TimedShot], bool] = lambda shot: False  # true if it took the shot

    def append(self, shot: Observation) -> None:
        self._count += 1
        self.good_count += not math.isnan(shot.cost)
        periods, self._pause = self._periods_until(shot.clock) + self._pause, 0.0
        timed = TimedShot(shot.x, shot.cost, shot.deviation, periods, shot.context)
        if not self.intercept(timed):
            self._skipped += len(self._latest) == _LATEST
            (self._first if len(self._first) < _FIRST else self._latest).append(timed)

    def new_run(self) -> None:
        """Shots that are not yet taken stay, and a long pause follows them."""
        self._begin(self._x.shape[1])
        self._pause = LONGEST_GAP

    @property
    def shots(self) -> Shots:
        raise NotImplementedError("a hold keeps no table of its shots; use take()")

    def take(self) -> list[TimedShot]:
        """The shots since the last call. Those that were not kept show as a pause."""
        if self._skipped:
            self._latest[0] = self._latest[0]._replace(periods=self._skipped + 1.0)
        shots = [*self._first, *self._latest]
        self._first, self._skipped = [], 0
        self._latest.clear()
        return shots
