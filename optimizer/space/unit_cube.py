"""A space as strategies see it: rows of points in the unit cube."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .parameters import Array, Choice
from .space import Space

Box = tuple[Array, Array]
Smooth = Callable[[Array], tuple[float, Array]]  # a value and its gradient


def point_key(point: Array) -> bytes:
    """Equal for points that differ only by a trip through real units."""
    return bytes(np.round(point * 1e9).astype(np.int64).tobytes())


class UnitCube:
    """Bounds, grids, choices and constraints, for arrays of points."""

    def __init__(self, space: Space) -> None:
        self.space, self.dim, self.region = space, space.dim, space.region
        self.low, self.high = space.to_unit(self.region.low), space.to_unit(self.region.high)
        self.start = space.encode(space.start)
        self.choices = [space.spans[p.name] for p in space.parameters if isinstance(p, Choice)]
        self.numeric = np.array([not column.choice for column in space.columns])
        self.continuous = self.numeric & (self.region.step == 0)
        self.free = self.high > self.low
        self.constrained = len(self.region.rows) > 0

    @cached_property
    def spacing(self) -> Array:
        """The mean gap between a stepped column's values; 0 for other columns."""
        return np.asarray(self.region.step / self.region.width)

    @cached_property
    def max_step(self) -> Array:
        """As a share of each range. For a logarithmic column it is the share at the start."""
        here = self.space.from_unit(self.start)
        return np.asarray(self.space.to_unit(here + self.space.max_step) - self.start)

    @property
    def for_shots(self) -> UnitCube:
        """Where shots may go. Limits on readings make that differ from where a result may lie."""
        return self

    @property
    def hopeful(self) -> UnitCube:
        """Where a result may come to lie, once more is known of those limits."""
        return self

    def box(self, centre: Array, radius: float | Array) -> Box:
        """The bounds within a radius of a point. It always reaches neighbouring discrete values."""
        centre = np.clip(centre, self.low, self.high)
        radius = np.where(self.numeric, np.maximum(radius, self.spacing), 1.0)
        return np.maximum(centre - radius, self.low), np.minimum(centre + radius, self.high)

    def snap(self, points: Array) -> Array:
        """The nearest points within bounds, on the grid, and with one option of each choice."""
        points = np.clip(points, self.low, self.high)
        if self.region.step.any():
            points = self.space.to_unit(self.region.snap(self.space.from_unit(points)))
        for span in self.choices:
            points[..., span] = np.eye(span.stop - span.start)[points[..., span].argmax(axis=-1)]
        return points

    def allows(self, points: Array) -> Array:
        """Which of these snapped points are within the bounds and the constraints."""
        inside = ((points >= self.low - 1e-12) & (points <= self.high + 1e-12)).all(axis=-1)
        if self.constrained:
            inside &= ~self.region.excess(self.space.from_unit(points)).any(axis=-1)
        return np.asarray(inside)

    def repair(self, point: Array) -> Array:
        """A feasible point nearby."""
        point = self.snap(point)
        if self.allows(point):
            return point
        return self.space.encode(self.space.setting_near(point))

    def feasible(self, points: Array, at_least: int = 24) -> Array:
        """The points, snapped, without those that break a constraint; a few are repaired."""
        points = self.snap(points)
        if not self.constrained:
            return points
        allowed = self.allows(points)
        mended = [self.repair(point) for point in points[~allowed][:at_least]]
        return np.vstack([points[allowed], *mended])

    def neighbours(self, point: Array) -> Array:
        """The points that differ from this one by a step of one grid, or in one choice."""
        space, found = self.space, []
        for column in np.flatnonzero(self.free & (self.region.step > 0)):
            step = self.region.step * (np.arange(self.dim) == column)
            found += [space.to_unit(space.from_unit(point) + sign * step) for sign in (-1, 1)]
        for span in self.choices:
            for option in np.eye(span.stop - span.start)[self.free[span] & (point[span] == 0)]:
                found.append(np.r_[point[: span.start], option, point[span.stop :]])
        return np.reshape(found, (-1, self.dim))

    def sample(self, rng: np.random.Generator, count: int, box: Box | None = None) -> Array:
        """Uniform snapped points, which may break constraints."""
        low, high = box or (self.low, self.high)
        margin = self.spacing / 2  # gives the two end values of a grid their full share
        return self.snap(rng.uniform(low - margin, high + margin, (count, self.dim)))

    def draw(self, rng: np.random.Generator, box: Box | None = None) -> Array:
        """One random feasible point."""
        return np.asarray(self.feasible(self.sample(rng, 1 + 63 * self.constrained, box), 1)[0])

    def descend(
        self,
        function: Smooth,
        point: Array,
        box: Box,
        iterations: int,
        moving: Array,
        lengths: Array | float = 1.0,
    ) -> Array:
        """A local minimum within the box and the constraints, changing only the moving columns.

        The search counts in `lengths`, which should change the function by about as much each.
        """
        from scipy.optimize import Bounds, minimize

        box = (np.where(moving, box[0], point), np.where(moving, box[1], point))
        if not (box[0] < box[1]).any():
            return box[0].copy()

        def scaled(z: Array) -> tuple[float, Array]:
            value, gradient = function(z * lengths)
            return value, gradient * lengths

        rules = {
            "type": "ineq",
            "fun": lambda z: self._slack(z * lengths),
            "jac": lambda z: self._slack_gradient(z * lengths) * lengths,
        }
        end = (
            lengths
            * minimize(
                scaled,
                np.clip(point, *box) / lengths,
                jac=True,
                bounds=Bounds(box[0] / lengths, box[1] / lengths),
                method="SLSQP" if self.constrained else "L-BFGS-B",
                constraints=[rules] if self.constrained else (),
                options={
                    "maxiter": iterations,
                    **({} if self.constrained else {"maxfun": 2 * iterations}),
                },
            ).x
        )
        return np.asarray(np.clip(end, *box) if np.isfinite(end).all() else point)

    @cached_property
    def _row_lengths(self) -> Array:
        return np.asarray(np.linalg.norm(self.region.rows * self.region.width, axis=1))

    def _slack(self, point: Array) -> Array:
        room = self.region.limits - self.region.rows @ self.space.from_unit(point)
        return np.asarray(room / self._row_lengths - 1e-9)

    def _slack_gradient(self, point: Array) -> Array:
        return np.asarray(-self.region.rows * self.space.rates(point) / self._row_lengths[:, None])
