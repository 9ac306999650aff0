"""Where the limits on readings are met, and a unit cube that ends there."""

from __future__ import annotations

import copy
import math
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ..goal import Limit
from ..space import Array, Space, UnitCube
from ..tuning import READINGS
from .cliff import Cliff, find_cliff
from .distances import squared_distances
from .readings import Block, ReadingModels

_NORMAL = NormalDist()
_SHARES = np.array([1, 0.9, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1, 0.03, 0])  # of the way from safety
_ROOM = 0.2  # of a reading's usual distance from its limit
_LEEWAY = 0.25  # of the way to the next whole number


class _Side(NamedTuple):
    """One end of a limit: sign * (output - bound) must stay below 0 in all these columns."""

    block: Block
    columns: Array
    sign: int
    bound: Array
    limit: Limit


class _Excess(NamedTuple):
    mean: Array
    deviation: Array
    slope: Array  # of the deviation, in the process's variance


class LimitModel:
    """Upper confidence bounds on how far each limit is exceeded."""

    def __init__(self, models: ReadingModels, cube: UnitCube, earlier_too: bool = False) -> None:
        self._models, self._cube, limits = models, cube, models.goal.limits
        self.blocks = models.blocks(models.goal.limited)
        self._sides: list[_Side] = []
        for limit in limits:
            for block in (block for block in self.blocks if limit.name in block.names):
                every = np.arange(len(block.live))[block.spans[limit.name]]
                columns = np.flatnonzero(np.isin(np.flatnonzero(block.live), every))
                ends = ((-1, limit.min), (1, limit.max)) if len(columns) else ()
                y = block.samples.y[:, columns]
                self._sides += [
                    _Side(block, columns, sign, bound + sign * _leeway(y, sign, bound), limit)
                    for sign, bound in ends
                    if bound is not None
                ]
        self.is_complete = len(self._sides) == sum(2 - (m.min, m.max).count(None) for m in limits)
        """Whether every limit's reading has been read."""
        self.hard = np.array([not side.limit.may_cross for side in self._sides], dtype=bool)
        self._deviations = -_NORMAL.inv_cdf(READINGS.result_risk / len(limits))
        self._reserves = np.zeros(len(self._sides))
        self._cliffs, self._advances = list(map(self._cliff, self._sides)), False
        self.tried = models.x[:0]
        """Today's settings that gave readings, as the cube now allows them."""
        self.safe = self.tried
        """Those of them that surely meet the limits."""
        counts = models.today | earlier_too
        if self.is_complete and len(rows := self.blocks[0].rows[counts[self.blocks[0].rows]]):
            self.tried = cube.feasible(models.x[rows])
            bounds = self.bounds(self.tried)
            self.safe, self._reserves = self.tried[bounds.max(axis=1) <= 0], _reserves(bounds)

    def _cliff(self, side: _Side) -> Cliff | None:
        x, y, _ = side.block.samples
        excess = (side.sign * (y[:, side.columns] - side.bound)).max(axis=1)
        return find_cliff(x[:, : self._cube.dim], excess, self.lengths)

    def for_shots(self) -> LimitModel:
        """A shot takes less risk than a result, and none of a limit that it may cross."""
        strict = copy.copy(self)
        strict._deviations = -_NORMAL.inv_cdf(READINGS.shot_risk / len(self._models.goal.limits))
        strict._reserves = np.where(self.hard, self._reserves, -math.inf)
        strict._advances = True
        # If no setting is as sure as that, the surest must do.
        worst = strict.bounds(self.safe).max(axis=1)
        strict.safe = self.safe[worst <= max(worst.min(), 0)]
        return strict

    def hopeful(self) -> LimitModel:
        """With no margins, it allows what may yet be shown to be safe."""
        bold = copy.copy(self)
        bold._deviations, bold._reserves, bold._advances = 0.0, 0 * self._reserves, True
        return bold

    def _excess(self, x: Array) -> list[_Excess]:
        """For each side, of each point's columns, in a unit of that side's own."""
        at, found = self._models.with_context(x), []
        predicted = {block: block.gp.predict(at) for block in self.blocks}
        for side, unit in zip(self._sides, self._units, strict=True):
            mean, variance = (each[:, side.columns] for each in predicted[side.block])
            spread, slope = _inflated(variance, side)
            found.append(
                _Excess(side.sign * (mean - side.bound) / unit, spread / unit, slope / unit)
            )
        return found

    @cached_property
    def _units(self) -> list[float]:
        spans = (s.block.samples.y[:, s.columns] - s.bound for s in self._sides)
        return [float(np.sqrt(np.mean(span**2))) or 1.0 for span in spans]

    def bounds(self, x: Array, wary: bool = True) -> Array:
        """A row for each point and a column for each side. At or below 0 it is met."""
        z = self._deviations * wary
        worst = [(mean + z * spread).max(axis=1) for mean, spread, _ in self._excess(x)]
        bounds = np.maximum(worst, [self._past(cliff, x) for cliff in self._cliffs])
        return np.asarray(bounds.T + (self._reserves if wary else 0))

    def expects_crossing(self, x: Array) -> bool:
        """Whether, with no margin, a point lies beyond a limit that shots may not cross."""
        return bool((self.bounds(x[None], wary=False)[0, self.hard] > 0).any())

    def _past(self, cliff: Cliff | None, x: Array) -> Array:
        if cliff is None:
            return np.full(len(x), -math.inf)
        return np.asarray(x @ cliff.normal - cliff.edge - self._advances * cliff.advance)

    def gradients(self, x: Array) -> Array:
        """Of `bounds`: by side, point and column."""
        at, z, found = self._models.with_context(x), self._deviations, []
        for side, (mean, spread, slope), unit, cliff in zip(
            self._sides, self._excess(x), self._units, self._cliffs, strict=True
        ):
            points, worst = np.arange(len(x)), (mean + z * spread).argmax(axis=1)
            by_mean, by_variance = np.zeros((2, len(x), len(side.block.gp.level)))
            by_mean[points, side.columns[worst]] = side.sign / unit
            by_variance[points, side.columns[worst]] = z * slope[points, worst]
            found.append(side.block.gp.gradient(at, by_mean, by_variance)[:, : x.shape[1]])
            if cliff:
                found[-1][self._past(cliff, x) > (mean + z * spread).max(axis=1)] = cliff.normal
        return np.array(found)

    def probability(self, x: Array) -> Array:
        """That all the limits are met, without the readings' noise. 0 while one is unread."""
        if not self.is_complete:
            return np.zeros(len(x))
        scores = np.hstack([mean / (spread + 1e-100) for mean, spread, _ in self._excess(x)])
        return np.asarray(np.vectorize(_NORMAL.cdf)(-scores).prod(axis=1))

    def on_limits(self, readings: dict[str, Any]) -> dict[str, Any]:
        """Expected readings, of which those within the leeway of a limit are put on it."""
        found = dict(readings)
        for side in self._sides:
            name, end = side.limit.name, side.limit.max if side.sign > 0 else side.limit.min
            if name in found and (side.bound != end).any():
                excess = side.sign * (np.asarray(found[name]) - end)
                slight = (excess > 0) & (excess < _LEEWAY)
                found[name] = np.where(slight, end or 0.0, found[name]).tolist()
        return found

    @cached_property
    def lengths(self) -> Array:
        models = self._models
        return models.scales(self.blocks[0].samples.x)[: self._cube.dim]

    def nearest_safe(self, x: Array) -> Array:
        distances = squared_distances(x / self.lengths, self.safe / self.lengths)
        return np.asarray(self.safe[distances.argmin(axis=1)])

    @property
    def safest_tried(self) -> Array:
        return np.asarray(self.tried[self.bounds(self.tried).max(axis=1).argmin()])

    def surest(self) -> Array:
        """A setting near the safest tried one that is surely within the limits, or most nearly."""
        cube = self._cube

        def level(x: Array) -> tuple[float, Array]:
            bounds = self.bounds(x[None])[0]
            slope = self.gradients(x[None])[bounds.argmax(), 0]
            excess = max(float(bounds.max()) + _ROOM, 0)
            return excess**2, 2 * excess * slope

        x, box, steps = self.safest_tried, (cube.low, cube.high), READINGS.descent_steps
        return cube.repair(cube.descend(level, x, box, steps, cube.numeric, self.lengths / 10))

    def projected(self, x: Array) -> Array:
        """The points, moved to where the limits are surely met: by Newton, and then inwards."""
        cube, x = self._cube, x.copy()
        rows = np.flatnonzero(self.bounds(x).max(axis=1) > 0)
        if not len(rows):
            return x
        moved = x[rows]
        for _ in range(3):
            bounds, points = self.bounds(moved), np.arange(len(rows))
            gradient = self.gradients(moved)[bounds.argmax(axis=1), points]
            blocked = np.where(gradient > 0, moved <= cube.low, moved >= cube.high)
            way = gradient * self.lengths**2 * (cube.continuous & ~blocked)
            excess = np.maximum(1.05 * bounds.max(axis=1), 0)
            step = way * (excess / ((way * gradient).sum(axis=1) + 1e-100))[:, None]
            step /= np.maximum(np.linalg.norm(step / self.lengths, axis=1), 1)[:, None]
            moved = cube.snap(moved - step)
        home = self.nearest_safe(moved)
        ways = cube.snap(home[:, None] + _SHARES[:, None] * (moved - home)[:, None])
        flat = ways.reshape(-1, cube.dim)
        met = (self.bounds(flat).max(axis=1) <= 0) & cube.allows(flat)
        met = met.reshape(len(rows), -1) | (_SHARES == 0)
        x[rows] = ways[np.arange(len(rows)), met.argmax(axis=1)]
        return x


def _leeway(y: Array, sign: int, bound: float) -> Array:
    """A flag or a count may meet its limit only by sitting on it, as with `trips` at most 0.

    No mean could ever be surely below that, so the limit is moved a little outwards.
    """
    sits_on_it = (sign * (y - bound)).min(axis=0) == 0
    return np.asarray(_LEEWAY * (sits_on_it & (y == y.round()).all(axis=0)))


def _reserves(bounds: Array) -> Array:
    """For each side, how much of the room that the shots have left must stay unused for now.

    A loss may rise ever more steeply, so a limit is approached in steps like those seen so far.
    """
    room, seen = (-bounds.max(axis=0)).clip(0), np.ptp(bounds, axis=0)
    least, most = READINGS.least_approach * room, READINGS.approach * room
    return np.asarray(room - np.clip(seen, least, most))


def _inflated(variance: Array, side: _Side) -> tuple[Array, Array]:
    """The deviation to reckon with, and its slope in the variance.

    A posterior knows nothing of the fit's own uncertainty, and a search seeks out its errors. Both
    matter most away from the shots, where its variance exceeds the noise's, and on a bent reading.
    """
    factor = side.block.inflation
    unseen = variance / (variance + side.block.gp.noise_deviations[side.columns] ** 2 + 1e-300)
    bent = side.block.gp.kernel.terms[:2].sum()
    more = READINGS.extrapolation * bent / (bent + READINGS.bent)
    spread = np.sqrt(variance * (1 + more * unseen))
    slope = (1 + more * unseen * (2 - unseen)) / (2 * spread + 1e-100)
    return factor * spread, factor * slope


class LimitedCube(UnitCube):
    """It allows only points that surely meet the limits, so every strategy keeps to them."""

    limits: LimitModel | None = None  # the optimiser sets it, once a safe setting is known

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self.plain, self.constrained = UnitCube(space), True

    @property
    def for_shots(self) -> UnitCube:
        if self.limits is None or not self.limits.hard.any():
            return self.plain
        return self._with(self.limits.for_shots())

    @property
    def hopeful(self) -> UnitCube:
        return self._with(self.limits.hopeful()) if self.limits else self.plain

    def _with(self, limits: LimitModel) -> LimitedCube:
        cube = copy.copy(self)
        cube.limits = limits
        return cube

    def allows(self, points: Array) -> Array:
        allowed = self.plain.allows(points)
        if self.limits is None or not points.size:
            return allowed
        met = self.limits.bounds(np.atleast_2d(points)).max(axis=1) <= 1e-9
        return np.asarray(allowed & met.reshape(allowed.shape))

    def repair(self, point: Array) -> Array:
        return np.asarray(self._limited(self.plain.repair(point)[None])[0])

    def feasible(self, points: Array, at_least: int = 24) -> Array:
        return self._limited(self.plain.feasible(points, at_least))

    def _limited(self, points: Array) -> Array:
        return self.limits.projected(points) if self.limits and len(points) else points

    def _slack(self, point: Array) -> Array:
        learnt = -self.limits.bounds(point[None])[0] - 1e-4 if self.limits else [1.0]
        return np.append(super()._slack(point), learnt)

    def _slack_gradient(self, point: Array) -> Array:
        learnt = -self.limits.gradients(point[None])[:, 0] if self.limits else 0 * point
        return np.vstack([super()._slack_gradient(point), learnt])
