"""Grid search. It skips points that were measured already or that break a constraint."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from random import Random

import numpy as np

from ..models.limits import LimitedCube
from ..space import Array, UnitCube, point_key
from .base import Strategy, Suggestion
from .registry import GRID_POINTS

_MAX_SKIPPED = (
    100_000  # in a row; a huge grid may begin with more infeasible points than time allows
)
# A limit lets a shot go only part of the way to a point, so it may take several; but no more.
_MOST_APPROACHES = 8


def _axes(cube: UnitCube, points: int | Mapping[str, int]) -> list[Array]:
    """The values of each number, knot and choice. One that is frozen has a single value."""
    axes = []
    for name, span in cube.space.spans.items():
        if span in cube.choices:
            axes.append(np.eye(span.stop - span.start)[cube.high[span] > 0])
        else:
            count = points.get(name, GRID_POINTS) if isinstance(points, Mapping) else points
            levels = cube.snap(np.linspace(cube.low, cube.high, count))[:, span]
            axes += [np.unique(column)[:, None] for column in levels.T]
    return axes


def _shuffled(count: int, seed: int) -> Iterator[int]:
    """Fisher and Yates's shuffle, storing only the swaps, as a grid may be too large to list."""
    rng, swapped = Random(int(seed)), dict[int, int]()
    for last in range(count - 1, -1, -1):
        pick = rng.randint(0, last)
        yield swapped.get(pick, pick)
        swapped[pick] = swapped.pop(last, last)


def _points(cube: UnitCube, points: int | Mapping[str, int], seed: int) -> Iterator[Array]:
    """Shuffled, so that drift does not pass for a slope. With max_step, to and fro instead."""
    axes = _axes(cube, points)
    count = math.prod(map(len, axes))
    walks = np.isfinite(cube.max_step[cube.free]).any()
    for index in range(count) if walks else _shuffled(count, seed):
        parts = []
        for axis in reversed(axes):
            index, place = divmod(index, len(axis))
            parts.append(axis[-1 - place if index % 2 else place])
        yield np.concatenate(parts[::-1])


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
        self._approaches[point_key(point)].add(len(self.history))
        return Suggestion(point, "grid", insist=True)

    def _next(self) -> Array | None:
        if self._laid_on is not self.cube:
            self._laid_on, self._read = self.cube, 0
            # A point that the first few shots put beyond a limit gets another look at the end.
            passes = range(1 + isinstance(self.cube, LimitedCube))
            self._ahead = chain(
                *(_points(self.cube, self.options["points"], self.seed) for _ in passes)
            )
            self._measured: set[bytes] = set()
            self._owed: list[Array] = []  # taken from the grid but not measured, so far
            self._approaches: dict[bytes, set[int]] = defaultdict(set)  # when each was suggested
        self._measured.update(map(point_key, self.history.shots.x[self._read :]))
        self._read = len(self.history)
        owed = {point_key(point): point for point in self._owed}
        self._owed = [point for point in owed.values() if self._is_wanted(point)]
        pending = set(map(point_key, self.history.waiting))
        for point in self._owed:
            if point_key(point) not in pending:
                return point
        for point in islice(self._ahead, _MAX_SKIPPED + len(self._measured)):
            if self._is_wanted(point):
                self._owed.append(point)
                if point_key(point) not in pending:
                    return point
        return None

    def _is_wanted(self, point: Array) -> bool:
        """A limit rules out a point that is expected to cross it, but not one that is unknown."""
        key, cube = point_key(point), self.cube
        if key in self._measured or len(self._approaches.get(key, ())) > _MOST_APPROACHES:
            return False
        if not isinstance(cube, LimitedCube):
            return bool(cube.allows(point))
        crosses = cube.limits and cube.limits.expects_crossing(point)
        return bool(cube.plain.allows(point)) and not crosses
