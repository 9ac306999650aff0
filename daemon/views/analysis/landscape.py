"""The model's picture of the cost around the best setting: slices, tolerances and coupling."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from shotloop.daemon.views.common.theme import Array
from shotloop.optimizer import Choice, Space, Surrogate

TOLERATED = 0.01  # of the gain
# Pairs are compared over steps that each cost this share of the gain, so that a pair does not
# win merely by being steep.
PAIR_STEP = 0.1
PAIR_CANDIDATES = 30
CHANCE_OF_A_CLIFF = 1e-3
_EVEN_POINTS = 41
_NEAR = np.geomspace(1e-4, 0.1, 14)
_MAP_POINTS = 41


class Reach(NamedTuple):
    """How far one parameter may move one way, in its own units."""

    distance: float
    at_least: bool
    """The cost was still within tolerance where the shots, or the limits, end."""


@dataclass(frozen=True)
class Slice:
    """The cost as one number, knot or choice moves, with the rest at their best."""

    label: str
    column: int
    positions: Array
    """In real units; for a choice, its options."""
    cost: Array
    deviation: Array
    bad: Array
    """Where the model expects a bad shot."""
    effect: float
    """The mean change in cost over the range that the shots covered."""
    down: Reach | None = None
    up: Reach | None = None
    importance: float = 0.0
    """Its share of all the slices' effects."""


@dataclass(frozen=True)
class Coupling:
    """The cost over the two columns whose best values depend most on each other."""

    columns: tuple[int, int]
    x: Array
    y: Array
    cost: Array
    strength: float
    """0 if each can be tuned alone, and near 1 for a narrow valley."""
    together: bool
    """Whether, along the valley, one rises as the other does."""


class Landscape:
    """`centre` is the best setting, and `good` and `bad` are the shots, all in the unit cube."""

    def __init__(
        self, model: Surrogate, space: Space, centre: Array, good: Array, bad: Array, gain: float
    ) -> None:
        self._model, self._space, self._centre, self._gain = model, space, centre, gain
        self._level = float(model.predict(centre[None])[0][0])
        # Beyond the shots the model knows nothing, so nothing is said of what lies there.
        self._good_low = np.minimum(good.min(axis=0), centre)
        self._good_high = np.maximum(good.max(axis=0), centre)
        rate = len(bad) / (len(good) + len(bad))
        self._low = np.clip(-_cliff(-self._good_low, -bad, rate), 0, 1)
        self._high = np.clip(_cliff(self._good_high, bad, rate), 0, 1)
        self._steps: dict[int, float] = {}
        moved = self._high - self._low > 1e-9
        slices = []
        for item in space.parameters:
            columns = np.arange(space.dim)[space.spans[item.name]]
            if not isinstance(item, Choice):
                slices += [self._slice(column) for column in columns[moved[columns]].tolist()]
            elif moved[columns].any():
                slices.append(self._options(item, columns))
        total = sum(cut.effect for cut in slices) or 1.0
        ranked = sorted(slices, key=lambda cut: -cut.effect)
        self.slices = {cut.label: replace(cut, importance=cut.effect / total) for cut in ranked}
        self.coupling = self._coupling()

    def _moved(self, changes: dict[int, Array]) -> Array:
        x = np.tile(self._centre, (len(next(iter(changes.values()))), 1))
        for column, positions in changes.items():
            x[:, column] = positions
        return x

    def _allowed(self, x: Array) -> Array:
        """Whether each point meets the constraints, but for rounding."""
        region = self._space.region
        slack = 1e-9 * (np.abs(region.rows) @ region.width)
        return np.asarray((region.excess(self._space.from_unit(x)) <= slack).all(axis=1))

    def _is_bad(self, x: Array) -> Array:
        beyond = (x < self._good_low - 1e-9) | (x > self._good_high + 1e-9)
        cliffs = (self._low < self._good_low) | (self._high > self._good_high)
        return np.asarray((beyond & cliffs).any(axis=1) | (self._model.bad_probability(x) > 0.5))

    def _options(self, item: Choice, columns: Array) -> Slice:
        x = self._moved(dict(zip(columns.tolist(), np.eye(len(columns)), strict=True)))
        cost, deviation = self._model.predict(x)
        bad = self._is_bad(x)
        effect = float(self._change(cost, bad)[self._high[columns] > 0].mean())
        options = np.array(list(map(str, item.choices)))
        return Slice(item.name, int(columns[0]), options, cost, deviation, bad, effect)

    def _slice(self, column: int) -> Slice:
        space, here = self._space, self._centre[column]
        low, high = self._low[column], self._high[column]
        near = np.clip(here + (high - low) * np.r_[-_NEAR, _NEAR], low, high)
        edges = np.clip([self._good_low[column], self._good_high[column]], low, high)
        x = self._moved({column: np.r_[np.linspace(low, high, _EVEN_POINTS), near, edges]})
        if space.columns[column].step:
            x = space.to_unit(space.region.snap(space.from_unit(x)))
        units = x[self._allowed(x), column]
        units = np.unique(np.r_[units[np.abs(units - here) > 1e-12], here])
        x = self._moved({column: units})
        cost, deviation = self._model.predict(x)
        bad = self._is_bad(x) & (units != here)
        rise = np.where(bad, np.inf, cost - self._level)
        positions, centre = space.from_unit(x)[:, column], int(np.searchsorted(units, here))
        sides = (slice(centre, None, -1), slice(centre, None))
        step = space.columns[column].step
        down, up = (_reach(positions[s], rise[s], TOLERATED * self._gain, step) for s in sides)
        wide = (_reach(units[s], rise[s], PAIR_STEP * self._gain).distance for s in sides)
        self._steps[column] = sum(wide) / 2
        even = np.linspace(units[0], units[-1], 200)
        effect = float(np.interp(even, units, self._change(cost, bad)).mean())
        label = space.labels[column]
        return Slice(label, column, positions, cost, deviation, bad, effect, down, up)

    def _change(self, cost: Array, bad: Array) -> Array:
        """A bad shot loses the whole gain, at the least."""
        return np.asarray(np.maximum(np.abs(cost - self._level), bad * self._gain))

    def _around(self, column: int, steps: float, points: int = 2) -> Array:
        reach = steps * self._steps[column] * np.array([-1, 1])
        low, high = np.clip(self._centre[column] + reach, self._low[column], self._high[column])
        return np.asarray(np.linspace(low, high, points))

    def _coupling(self) -> Coupling | None:
        columns = [cut.column for cut in self.slices.values() if self._steps.get(cut.column)]
        if not (pairs := list(combinations(columns[:PAIR_CANDIDATES], 2))):
            return None
        corners = [
            self._moved({a: self._around(a, 1).repeat(2), b: np.tile(self._around(b, 1), 2)})
            for a, b in pairs
        ]
        # The mixed difference, which vanishes for two parameters that act alone.
        twists = self._model.predict(np.vstack(corners))[0].reshape(-1, 4) @ [1, -1, -1, 1]
        strongest = int(np.argmax(np.abs(twists)))
        a, b = pairs[strongest]
        across, along = (self._around(c, 3, _MAP_POINTS) for c in (a, b))
        grid = self._moved({a: np.tile(across, _MAP_POINTS), b: along.repeat(_MAP_POINTS)})
        usable = self._allowed(grid) & ~self._is_bad(grid)
        cost = np.where(usable, self._model.predict(grid)[0], np.nan).reshape(_MAP_POINTS, -1)
        real = self._space.from_unit(grid)
        # For a bowl, this is the correlation of the two in its matrix of curvatures.
        bends = max(self._bend(a) * self._bend(b), 0) ** 0.5
        strength = min(abs(twists[strongest]) / 4 / max(bends, TOLERATED * self._gain), 1.0)
        x, y = real[:_MAP_POINTS, a], real[::_MAP_POINTS, b]
        return Coupling((a, b), x, y, cost, float(strength), bool(twists[strongest] < 0))

    def _bend(self, column: int) -> float:
        ends = self._moved({column: self._around(column, 1, 3)})
        return float(self._model.predict(ends)[0] @ [1, -2, 1])


def _cliff(last_good: Array, bad: Array, rate: float) -> Array:
    """The far end of each column's shots, counting bad ones only where they cannot be chance.

    The model misses a cliff along a parameter that does not otherwise affect the cost.
    """
    chance = rate ** (bad > last_good).sum(axis=0)
    return np.where(chance < CHANCE_OF_A_CLIFF, bad.max(axis=0, initial=-np.inf), last_good)


def _reach(positions: Array, rise: Array, limit: float, step: float = 0.0) -> Reach:
    """Where the rise first passes the limit, going out from the first position."""
    distances = np.abs(positions - positions[0])
    if not (over := np.flatnonzero(rise[1:] > limit)).size:
        return Reach(float(distances[-1]), at_least=True)
    pair = slice(over[0], over[0] + 2)
    (inner, outer), (below, above) = distances[pair], rise[pair]
    # Near a minimum the rise goes as the square of the distance.
    distance = np.sqrt(inner**2 + (outer**2 - inner**2) * (limit - below) / (above - below))
    return Reach(float((distance / step + 1e-9) // 1 * step if step else distance), at_least=False)
