"""The geometry of a space, on vectors in real units: a box, a grid and linear inequalities."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .parameters import Array

ROUNDING = 1e-14  # the relative error that float arithmetic is forgiven


@dataclass(frozen=True)
class Polytope:
    """Vectors v with low <= v <= high and rows @ v <= limits, on the grid origin + k * step."""

    low: Array
    high: Array
    origin: Array
    step: Array  # 0 for a continuous column
    width: Array  # of the full range, which makes distances comparable between columns
    rows: Array
    limits: Array

    def within(self, low: Array, high: Array) -> Polytope:
        """The part inside another box, with its corners moved inwards to the grid."""
        low, high = np.maximum(low, self.low), np.minimum(high, self.high)
        if self.step.any():
            low = self._to_grid(low + (0.5 - 1e-9) * self.step)
            high = self._to_grid(high - (0.5 - 1e-9) * self.step)
        return replace(self, low=np.maximum(low, self.low), high=np.minimum(high, self.high))

    def _to_grid(self, vector: Array) -> Array:
        stepped = np.flatnonzero(self.step)
        origin, step = self.origin[stepped], self.step[stepped]
        exact = origin + np.round((vector[..., stepped] - origin) / step) * step
        # Users expect 0.3 from three steps of 0.1, not 0.30000000000000004.
        digits = 14 - np.floor(np.log10(np.abs(origin) + self.width[stepped]))
        scale = 10.0 ** np.clip(digits, 0, 300)
        vector = vector.copy()
        vector[..., stepped] = np.round(exact * scale) / scale
        return vector

    def snap(self, vector: Array) -> Array:
        """The nearest vector in the box and on the grid."""
        vector = np.minimum(np.maximum(vector, self.low), self.high)
        return np.clip(self._to_grid(vector), self.low, self.high) if self.step.any() else vector

    def excess(self, vector: Array) -> Array:
        """By how much each inequality is broken; 0 where it holds, up to rounding."""
        excess = vector @ self.rows.T - self.limits
        forgiven = ROUNDING * (np.abs(vector) @ np.abs(self.rows.T) + np.abs(self.limits))
        return np.where(excess > forgiven, excess, 0.0)

    def repair(self, vector: Array, attempts: int = 300) -> Array | None:
        """A feasible vector nearby, by projecting onto the broken inequalities; None on failure."""
        if not len(self.rows):
            return self.snap(vector)
        normals = self.rows * self.width
        lengths = np.linalg.norm(normals, axis=1)
        for attempt in range(attempts):
            # `vector` stays off the grid, so that small pushes add up to a whole step.
            vector = np.clip(vector, self.low, self.high)
            snapped = self.snap(vector)
            distance = self.excess(snapped) / lengths
            if not distance.any():
                return snapped
            push = -(distance / lengths) @ normals
            push[np.where(push > 0, vector >= self.high, vector <= self.low)] = 0
            if not push.any():
                break
            # Overshooting ends inside a corner, where exact projections only approach it.
            reach = 1 + 1e-6 if attempt % 8 == 0 else 1.5
            vector = vector + reach * (distance @ distance) / (push @ push) * push * self.width
        return None

    def repair_towards(self, vector: Array, anchor: Array, attempts: int = 300) -> Array:
        """Like `repair`, but it cannot fail: it retreats towards a feasible anchor."""
        for share in (1.0, 0.5, 0.1):
            if (found := self.repair(anchor + share * (vector - anchor), attempts)) is not None:
                return found
        return anchor

    def solve(self, vector: Array) -> Array | None:
        """A feasible vector near this one; None only if the region is empty."""
        if (self.low > self.high).any():
            return None
        found = self.repair(vector)
        return self.furthest(np.zeros(len(vector))) if found is None else found

    def furthest(self, direction: Array) -> Array | None:
        """The feasible vector furthest in a direction, exactly. Slow, so it is a last resort."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        unit = np.where(self.step > 0, self.step, self.width)
        rows = self.rows * unit
        lengths = np.linalg.norm(rows, axis=1)
        room = (self.limits - self.rows @ self.low) / lengths
        counts = milp(
            -direction * unit / self.width,
            integrality=self.step > 0,
            bounds=Bounds(0, (self.high - self.low) / unit + 1e-9),
            constraints=LinearConstraint(rows / lengths[:, None], ub=room),
            options={"time_limit": 5},
        ).x
        return None if counts is None else self.repair(self.low + counts * unit)
