"""Grid search. It skips points that were measured already or that break a constraint."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from ..space import Array, UnitCube, point_key
from .base import Strategy, Suggestion

_MAX_SKIPPED = (
    100_000  # in a row; a huge grid may begin with more infeasible points than time allows
)


def _points(cube: UnitCube, count: int) -> Iterator[Array]:
    levels = cube.snap(np.linspace(cube.low, cube.high, count))
    axes: dict[int, Array] = {
        int(column): np.unique(levels[:, column])[:, None]
        for column in np.flatnonzero(cube.numeric)
    }
    for span in cube.choices:
        axes[span.start] = np.eye(span.stop - span.start)[cube.high[span] > 0]
    for parts in product(*(axes[column] for column in sorted(axes))):
        yield np.concatenate(parts)


class GridSearch(Strategy):
    _laid_on: UnitCube | None = None

    @property
    def model_free(self) -> bool:
        return True

    @property
    def exhausted(self) -> bool:
        return self._next() is None

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        if (point := self._next()) is None:
            return Suggestion(self.cube.repair(self.lowest()), "repeat")
        return Suggestion(point, "grid", insist=True)

    def _next(self) -> Array | None:
        if self._laid_on is not self.cube:
            self._laid_on, self._read = self.cube, 0
            self._ahead = _points(self.cube, self.options["points"])
            self._measured: set[bytes] = set()
            self._owed: list[Array] = []  # taken from the grid but not measured, so far
        self._measured.update(map(point_key, self.history.shots.x[self._read :]))
        self._read = len(self.history)
        owed = {point_key(point): point for point in self._owed}
        self._owed = [point for key, point in owed.items() if key not in self._measured]
        pending = set(map(point_key, self.history.waiting))
        for point in self._owed:
            if point_key(point) not in pending:
                return point
        for point in islice(self._ahead, _MAX_SKIPPED + len(self._measured)):
            if point_key(point) not in self._measured and self.cube.allows(point):
                self._owed.append(point)
                if point_key(point) not in pending:
                    return point
        return None
