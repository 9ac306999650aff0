"""A process for each objective, and the front that they expect."""

from __future__ import annotations

import math

import numpy as np

from ...data import Shots
from ...models.distances import squared_distances
from ...models.structured_gp.model import FittedGP
from ...space import Array, UnitCube
from ...tuning import TUNING
from .pareto import gains, non_dominated, representatives
from .tuning import PRIOR, TRADE_OFF
from .window import windowed


class TradeOffModel:
    """The model of a table of shots for each objective. The next starts from this one."""

    def __init__(
        self,
        cube: UnitCube,
        tables: list[Shots],
        earlier: TradeOffModel | None,
        context: tuple[float, ...],
    ) -> None:
        tables = windowed(tables)
        self.cube = cube
        self.shots: Shots = tables[0]
        moved = earlier is not None and not np.isin(earlier.shots.row, self.shots.row).all()
        fits = earlier.processes if earlier else [None] * len(tables)
        self.processes: list[FittedGP] = [
            FittedGP(cube, shots, fit, refit=moved, local=False, context=context, tuning=PRIOR)
            for shots, fit in zip(tables, fits, strict=True)
        ]
        self.measured = self.shots.good().x
        self.scales = np.minimum(np.min([each.scales for each in self.processes], axis=0), 1)
        self.reach = TUNING.far * math.sqrt(max((cube.free & cube.numeric).sum(), 1))
        """The longest step that does not count as scouting."""
        self.feasibility = self.processes[0].feasibility
        self.outliers = np.isin(
            self.shots.row, np.concatenate([each.posterior.outliers for each in self.processes])
        )
        costs = np.array([shots.good().cost for shots in tables])
        margin = TRADE_OFF.beyond * np.ptp(costs, axis=1)
        self._plausible = costs.min(axis=1) - margin, costs.max(axis=1) + margin
        seeds = np.vstack([self.measured, earlier.front]) if earlier else self.measured
        self.front: Array = self._evolved(cube.feasible(seeds))
        """The settings that are most surely not dominated, in order of the first objective."""

    def costs(self, x: Array, deviations: float = 0.0) -> Array:
        """Each objective's expected cost, raised by so many standard deviations."""
        columns = []
        for process in self.processes:
            at = process.posterior.predict(x)
            columns.append(process.prior.warp.cost(at.mean + deviations * np.sqrt(at.variance)))
        return np.column_stack(columns)

    def is_harmless(self, x: Array) -> Array:
        """Not where shots go bad, nor nearest to a bad shot or an outlier, as beyond a cliff."""
        failed = self.shots.bad | self.outliers
        distances = squared_distances(x / self.scales, self.shots.x / self.scales)
        nearest = (distances + 1e-9 * failed).argmin(axis=1)
        return np.asarray((self.feasibility.excess(x) <= TUNING.harmless_risk) & ~failed[nearest])

    @property
    def balanced(self) -> Array:
        """The point of the front that dominates most by itself."""
        return np.asarray(self.front[gains(self.costs(self.front)).prod(axis=1).argmax()])

    def _evolved(self, x: Array) -> Array:
        rng, (low, high) = np.random.default_rng(self.shots.row[-1]), self._plausible
        # A point stays within reach of a good shot, or as near as the shots are to each other.
        distinct = np.unique(self.measured, axis=0)
        gaps = np.sort(squared_distances(distinct, distinct))[:, :2].max(axis=1)
        supported = max(self.reach**2, np.median(gaps))
        for generation in range(TRADE_OFF.generations + 1):
            if generation:
                x = np.vstack([x, self.offspring(x, rng)])
            costs = self.costs(x, TRADE_OFF.wariness)
            sound = self.is_harmless(x) & ((costs >= low) & (costs <= high)).all(axis=1)
            sound &= squared_distances(x, self.measured).min(axis=1) <= supported
            if sound.any():
                x, costs = x[sound], costs[sound]
            x = x[representatives(costs, TRADE_OFF.points * len(self.processes))]
        return np.asarray(x[non_dominated(self.costs(x))])

    def offspring(self, x: Array, rng: np.random.Generator, doubt: bool = False) -> Array:
        """Feasible points near these. With `doubt`, gradients are drawn from the posterior."""
        cube, young = self.cube, []
        for parent in self._parents(x, rng):
            young.append(parent + self._steps(parent, rng, doubt))
            # A weak knob shows its worth only over a long way.
            axes = np.eye(cube.dim)[rng.integers(cube.dim, size=TRADE_OFF.leaps)] * cube.numeric
            leaps = rng.normal(0, TRADE_OFF.leap, (TRADE_OFF.leaps, 1)) * axes
            young += [parent + leaps * self.scales, rng.permutation(cube.neighbours(parent))[:4]]
        a, b = x[rng.integers(len(x), size=(2, 2 * TRADE_OFF.steps))]
        young.append(a + rng.uniform(-0.2, 0.5, (len(a), 1)) * (b - a))
        return cube.feasible(np.vstack(young), at_least=2)

    def _parents(self, x: Array, rng: np.random.Generator) -> Array:
        """Each is drawn by its squared distance from those before it, so that none is lonely."""
        u, chosen = x / self.scales, [int(rng.integers(len(x)))]
        for _ in range(TRADE_OFF.parents - 1):
            gaps = squared_distances(u, u[chosen]).min(axis=1) + 1e-12
            chosen.append(rng.choice(len(x), p=gaps / gaps.sum()))
        return x[chosen]

    def _steps(self, x: Array, rng: np.random.Generator, doubt: bool) -> Array:
        """Steps of many lengths, down random mixes of the objectives' unit gradients."""
        cube, count = self.cube, TRADE_OFF.steps
        lengths = np.min([each.lengths for each in self.processes], axis=0)
        lengths /= np.median(lengths / self.scales)
        steps = rng.normal(0, 0.15 / np.sqrt(cube.dim), (count, cube.dim))
        mixes = rng.dirichlet([1.5] * len(self.processes), count)
        for process, weights in zip(self.processes, mixes.T, strict=True):
            gradient, covariance = process.posterior.smooth_gradient(x)
            slopes = np.tile(gradient * lengths, (count, 1))
            if doubt:
                slopes += normal_draws(covariance * lengths * lengths[:, None], count, rng)
            slopes *= cube.numeric & np.where(slopes > 0, x > cube.low, x < cube.high)
            steps -= slopes * (weights / (np.linalg.norm(slopes, axis=1) + 1e-100))[:, None]
        return np.asarray(10 ** rng.uniform(-2, -0.3, (count, 1)) * lengths * steps)


def normal_draws(covariance: Array, count: int, rng: np.random.Generator) -> Array:
    """Round zero, from a covariance that rounding may have left slightly indefinite."""
    zero = np.zeros(len(covariance))
    return rng.multivariate_normal(zero, covariance, count, "ignore", method="eigh")
