"""The cost as a formula of modelled readings (Astudillo and Frazier's composite objective)."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data import Estimate
from ..space import Array, Box, UnitCube
from ..tuning import READINGS, TUNING
from .readings import Block, ReadingModels

_PROBES = np.array([0.004, 0.02, 0.1, 0.5, 2.5])  # changes of a reading, in its own spread


class Majorant(NamedTuple):
    """A parabola in each reading that lies above the formula, and touches it at `readings`."""

    readings: Array
    slope: Array
    curvature: Array

    def expected(self, mean: Array, variance: Array) -> Array:
        gaps = mean - self.readings
        return np.asarray(gaps @ self.slope + (gaps**2 + variance) @ self.curvature / 2)


class CompositeModel:
    """The formula's expected value, whose doubt about the readings keeps it near the shots."""

    def __init__(self, models: ReadingModels, blocks: list[Block], cube: UnitCube) -> None:
        self.models, self.blocks, self.cube = models, blocks, cube
        self._cuts = np.cumsum([len(block.gp.level) for block in blocks])[:-1]
        self.spreads = np.hstack([block.samples.y.std(axis=0) for block in blocks])
        self._noise_variances = np.hstack([block.gp.noise_deviations**2 for block in blocks])
        self._draws = np.random.default_rng(0).standard_normal((12, len(self.spreads)))
        self._draws /= np.sqrt(np.mean(self._draws**2, axis=0))

    @classmethod
    def of(cls, models: ReadingModels, cube: UnitCube) -> CompositeModel | None:
        """None unless all that the formula uses can be modelled."""
        used = list(models.goal.used)
        blocks = models.blocks(used)
        if not used or sum(len(block.names) for block in blocks) < len(used):
            return None
        if any(len(block.rows) < 3 or block.abridged for block in blocks):
            return None
        return cls(models, blocks, cube) if sum(b.live.sum() for b in blocks) <= 256 else None

    def split(self, outputs: Array) -> list[tuple[Block, Array]]:
        return list(zip(self.blocks, np.split(outputs, self._cuts, axis=-1), strict=True))

    def costs(self, outputs: Array) -> Array:
        """The formula of each row of readings; infinite where it gives no number."""
        parts = [block.columns(part) for block, part in self.split(outputs)]
        columns = {name: column for part in parts for name, column in part.items()}
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return self.models.goal.costs(rows)

    def predict(self, x: Array) -> tuple[Array, Array]:
        at = self.models.with_context(x)
        means, variances = zip(*(block.gp.predict(at) for block in self.blocks), strict=True)
        return np.hstack(means), np.hstack(variances)

    def _scattered(self, mean: Array, variance: Array, pairs: int) -> Array:
        """The formula of each point's readings, drawn in opposite pairs."""
        draws = np.vstack([self._draws[:pairs], -self._draws[:pairs]])
        draws /= np.sqrt(np.mean(draws**2, axis=0)) + 1e-300
        outputs = mean[:, None] + np.sqrt(variance)[:, None] * draws
        return self.costs(outputs.reshape(-1, mean.shape[1])).reshape(len(mean), -1)

    def expected(self, x: Array) -> Array:
        mean, variance = self.predict(x)
        return np.asarray(self._scattered(mean, READINGS.wariness * variance, 2).mean(axis=1))

    def _along_readings(self, readings: Array, changes: Array) -> Array:
        """The formula's change when one reading at a time changes, for each row of changes."""
        count = len(readings)
        outputs = readings + (changes[:, None] * np.eye(count)).reshape(-1, count)
        with np.errstate(invalid="ignore"):
            return np.asarray(self.costs(outputs).reshape(-1, count) - self.costs(readings[None]))

    def majorant(self, x: Array) -> Majorant:
        (mean,), (variance,) = self.predict(x[None])
        least = np.sqrt(variance) + 1e-4 * self.spreads + 1e-100
        changes = np.maximum(_PROBES[:, None] * self.spreads, least)
        up, down = (self._along_readings(mean, sign * changes) for sign in (1, -1))
        with np.errstate(invalid="ignore"):
            slope = np.nan_to_num((up[0] - down[0]) / (2 * changes[0]), posinf=0, neginf=0)
            above = np.maximum(up - slope * changes, down + slope * changes) * 2 / changes**2
        curvature = np.nan_to_num(above, posinf=0, neginf=0).max(axis=0).clip(0)
        return Majorant(mean, slope * (self.spreads > 0), curvature * (self.spreads > 0))

    @cached_property
    def has_bottom(self) -> bool:
        """Whether the formula itself has a minimum in readings that matter, as an error has.

        If not, the optimum is where a reading peaks, which a model of the cost finds sooner.
        """
        start = self.predict(self.models.centre[None, : self.cube.dim])[0][0]
        nudge = 0.01 * self.spreads[None]
        with np.errstate(invalid="ignore"):
            rise = (self._along_readings(start, nudge) - self._along_readings(start, -nudge))[0]
            rise = np.nan_to_num(rise, posinf=0, neginf=0)
            changes = np.geomspace(0.1, 1000, 7)[:, None] * self.spreads * -np.sign(rise)
            slopes = self._along_readings(start, changes) / (np.abs(changes) + 1e-100)
            convex = (np.diff(slopes, axis=0) > -0.05 * np.abs(slopes[:-1])).all(axis=0)
        turns = convex & (slopes[-1] > 0) & np.isfinite(slopes).all(axis=0)
        # Of one number that has stayed on one side of the minimum, the cost says just as much.
        if np.abs(rise[main := np.abs(rise).argmax()]) > 0.95 * np.abs(rise).sum():
            seen = np.hstack([np.quantile(b.samples.y, [0, 1], axis=0) for b in self.blocks])
            ends = np.vstack([seen, seen + [[1], [-1]] * nudge]) - start
            costs = self._along_readings(start, ends)[:, main]
            turns &= bool((costs[:2] > costs[2:]).all())
        return bool(np.abs(rise) @ turns >= READINGS.bottom_share * np.abs(rise).sum() > 0)

    def loo_costs(self) -> dict[int, float]:
        """For rows of the log, the formula of the readings as the other shots predict them."""
        rows = sorted(set.intersection(*(set(block.rows.tolist()) for block in self.blocks)))
        parts = [b.gp.loo_predict() for b in self.blocks]
        mean, variance = (
            np.hstack(
                [part[k][np.isin(b.rows, rows)] for b, part in zip(self.blocks, parts, strict=True)]
            )
            for k in (0, 1)
        )
        noise = np.minimum(variance, self._noise_variances)
        return dict(zip(rows, self._scattered(mean, noise, 1).mean(axis=1).tolist(), strict=True))

    @cached_property
    def lengths(self) -> Array:
        """For each column, a step as long as the shots have typically taken."""
        return self.models.scales(self.blocks[0].samples.x)[: self.cube.dim]

    @cached_property
    def incumbent(self) -> Array:
        """The measured point that is best now."""
        models, rows = self.models, self.blocks[0].rows
        x = self.cube.feasible(
            models.x[rows[models.today[rows]]]
            if models.today[rows].any()
            else self.cube.start[None]
        )
        return np.asarray(x[self.costs(self.predict(x)[0]).argmin()])

    def reach(self, x: Array) -> Box:
        return self.cube.box(x, READINGS.reach * self.lengths)

    @cached_property
    def optimum(self) -> tuple[Array, Majorant]:
        """By majorisation, so that the formula is called seldom; and the last majorant."""
        x, box = self.incumbent, self.reach(self.incumbent)
        for _ in range(3):
            majorant = self.majorant(x)
            end = self._descend(majorant, x, box)
            way = x + np.array([0, 0.1, 0.3, 0.6, 1, 1.5, 2.2])[:, None] * (end - x)
            way = self.cube.feasible(np.vstack([np.clip(way, *box), self.cube.neighbours(x)[:64]]))
            costs = self.expected(way)
            gain, x = costs[0] - costs.min(), way[costs.argmin()]
            if not gain > 0.03 * abs(majorant.slope) @ np.sqrt(self.predict(x[None])[1][0]):
                break
        return x, majorant

    def gradient(self, x: Array, by_mean: Array, by_variance: Array) -> Array:
        at, pairs = (
            self.models.with_context(x),
            zip(self.split(by_mean), self.split(by_variance), strict=True),
        )
        total = sum(block.gp.gradient(at, a, b) for (block, a), (_, b) in pairs)
        return np.asarray(total)[:, : self.cube.dim]

    def _descend(self, majorant: Majorant, x: Array, box: Box) -> Array:
        unit = float(np.abs(majorant.slope) @ self.spreads) / 100 or 1.0
        by_variance = READINGS.wariness * majorant.curvature[None] / 2

        def level(x: Array) -> tuple[float, Array]:
            mean, variance = self.predict(x[None])
            by_mean = majorant.slope + majorant.curvature * (mean - majorant.readings)
            value = majorant.expected(mean, READINGS.wariness * variance)[0]
            return value / unit, self.gradient(x[None], by_mean, by_variance)[0] / unit

        return self.cube.descend(
            level, x, box, READINGS.descent_steps, self.cube.numeric, self.lengths / 10
        )

    def estimate(self, x: Array) -> Estimate:
        """What shots there would give on average, the readings' noise included."""
        mean, variance = self.predict(x[None])
        count = min(len(block.rows) for block in self.blocks)
        variance *= max(block.inflation for block in self.blocks) ** 2
        sure, doubtful, noisy = (
            self._scattered(mean, spread, 12)[0]
            for spread in (self._noise_variances[None], variance, variance + self._noise_variances)
        )
        with np.errstate(invalid="ignore"):
            uncertainty = TUNING.selection * math.hypot(doubtful.std(), noisy.mean() - sure.mean())
            # At the bottom of an error the cost is mostly noise, whose size is an estimate too.
            of_noise = (sure.mean() - self.costs(mean)[0]) * math.sqrt(2 / count)
            uncertainty = math.hypot(uncertainty, of_noise)
        known = count >= TUNING.fewest_for_uncertainty and uncertainty > 0
        cost = noisy.mean() if np.isfinite(noisy).all() else self.costs(mean)[0]
        return Estimate(x, float(cost), uncertainty if known else math.inf)
