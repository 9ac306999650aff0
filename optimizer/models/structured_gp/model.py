"""All that the shots so far say about the cost: the fitted process, and its optimum."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...data import Estimate, Shots
from ...space import Array, Box, Smooth, UnitCube
from ...tuning import TUNING, Tuning
from ..feasibility import FeasibilityModel
from ..replicates import resolution
from .context import CONTEXT
from .fit import fitted
from .frame import Frame, first_metric, local_shots
from .hyperprior import Hyperprior
from .outliers import screened, tame
from .posterior import Posterior
from .prior import GPPrior
from .warp import Warp


class FittedGP:
    """The model of one table of shots. The next starts its fit from this one, or skips it."""

    def __init__(
        self,
        cube: UnitCube,
        shots: Shots,
        earlier: FittedGP | None = None,
        *,
        refit: bool = False,
        wary: bool = False,
        local: bool = True,
        context: tuple[float, ...] = (),
        tuning: Tuning = TUNING,
    ) -> None:
        self._tuning = tuning  # of the hyperprior
        self.context = context  # the present one; by default that of the latest shot
        self.cube, self.shots, self._now = cube, shots, float(shots.time[-1]) + 1
        self._hint, self._local = earlier.optimum if earlier and local else None, local
        good, self.unconfirmed = screened(shots.good(), wary)
        good = earlier.posterior.denoise(good) if earlier else good
        self.far: Array
        self.prior: GPPrior
        if earlier is None:
            self._fitted_at = len(shots)
            good = self._first_fit(good)
        elif refit or earlier._is_stale(len(shots), good):
            self._fitted_at = len(shots)
            known = earlier._without_outliers(good)
            focus = earlier._focus(known) if local else known.x[0]
            self._fit(known, focus, earlier.prior, TUNING.fit_steps)
        else:
            self._fitted_at, self.far, self.prior = earlier._fitted_at, earlier.far, earlier.prior
        near = good[~np.isin(good.row, self.far)] if len(self.far) else good
        self._count: int = len(near)
        posterior = None
        if earlier and earlier.prior is self.prior:
            new = near[near.row > earlier.shots.row[-1]]
            if earlier._count + len(new) == len(near):
                posterior = earlier.posterior.extended(new, self._now, context)
        self.posterior: Posterior = posterior or Posterior(
            self.prior, near.thinned(TUNING.most_held), self._now, context
        )

    def _is_stale(self, count: int, good: Shots) -> bool:
        shares = (good.cost - self.prior.warp.low) / self.prior.warp.span
        beyond = ((shares < -0.15) | (shares > 2)) & (good.row > self.shots.row[-1])
        due = TUNING.growth * min(self._fitted_at, 2 * TUNING.most_fitted)
        return bool(beyond.any()) or count - self._fitted_at >= due

    def _without_outliers(self, good: Shots) -> Shots:
        """A repeat that denies a rough fit is kept, or that fit could never be corrected."""
        kept = ~np.isin(good.row, self.posterior.outliers)
        if self.is_rough and not kept.all():
            group = good.settings()[1]
            kept |= np.bincount(group)[group] > 1
        return good[kept]

    def _focus(self, good: Shots) -> Array:
        """The point round which the next fit is made: this optimum, or a new record."""
        record = good.cost.argmin()
        return np.asarray(good.x[record] if good.row[record] > self.shots.row[-1] else self.optimum)

    def _first_fit(self, good: Shots) -> Shots:
        few = good.thinned(160)
        recent = few[len(few) // 2 :] if len(few) > 40 else few
        self._fit(few, recent.x[recent.cost.argmin()], None, 25)
        for _ in range(2):
            near = good[~np.isin(good.row, self.far)].thinned(TUNING.most_fitted)
            posterior = Posterior(self.prior, near, self._now)
            focus = near.x[posterior.mean(near.x).argmin()]
            good = posterior.denoise(good)
            known = good[~np.isin(good.row, posterior.outliers)]
            self._fit(known, focus, self.prior, TUNING.fit_steps)
        return good

    def _fit(self, good: Shots, focus: Array, earlier: GPPrior | None, steps: int) -> None:
        """Sets the prior, and the rows that lie outside its window."""
        hyperprior = (
            earlier.hyperprior
            if earlier
            else Hyperprior(self.cube.space, good.context.shape[1], self._tuning)
        )
        metric = earlier.hyper.metric if earlier else first_metric(good, focus)
        noise = earlier.noise_in_cost(0.2) if earlier else math.inf
        near = local_shots(good, focus, metric, noise) if self._local else good
        self.far = np.setdiff1d(good.row, near.row, assume_unique=True)
        near = tame(near.thinned(TUNING.most_fitted))
        frame = Frame.of(self.cube, near, metric, len(self.shots))
        vector = earlier.vector if earlier else np.zeros(hyperprior.size)
        prior = GPPrior(hyperprior, vector, frame, Warp.expected_for(near.cost))
        self.prior = fitted(prior, near, steps)

    @cached_property
    def feasibility(self) -> FeasibilityModel:
        """A penalty that the process leaves out counts as a bad shot, or it would be ignored."""
        shots, costs = self.shots, self.shots.good().cost
        poor = shots.cost > 2 * max(costs[0], np.median(costs)) - costs.min()
        penalised = poor & ~np.isin(shots.row, np.r_[tame(self.posterior.shots).row, self.far])
        marked = replace(shots, cost=np.where(penalised, np.nan, shots.cost))
        return FeasibilityModel(marked, self.prior.place)

    @cached_property
    def explains_costs(self) -> bool:
        """Whether each shot is foreseen clearly better from the others than by their mean."""
        shots, levels = self.posterior.shots, self.posterior.levels
        weights = 1 / (shots.cost.var() + shots.deviation**2 + 1e-300)
        errors = np.array([self.posterior.loo_predict()[0] - levels, levels.mean() - levels])
        by_model, by_mean = errors**2 @ (weights / weights.max())
        typical = np.median(np.abs(errors), axis=1)
        # The model was fitted to these shots, so a small lead is no evidence.
        needed = 0.75 * len(shots) / (len(shots) + 8)
        return bool(by_model < needed * by_mean or typical[0] < 0.8 * needed * typical[1])

    @property
    def unexplained(self) -> float:
        """The scatter of a good shot's level about the smooth part of the model."""
        var, noise = self.prior.variances, self.prior.noise(np.array([0.2]))[0]
        return math.sqrt(noise + var.rough + var.level_drift / 4)

    @property
    def is_rough(self) -> bool:
        """Whether more of that scatter is taken for roughness than for noise."""
        return bool(self.prior.variances.rough > self.prior.noise(np.array([0.2]))[0])

    @property
    def follows_context(self) -> bool:
        """Whether the optimum moves with the context far more than it drifts."""
        return bool(self.prior.context_shares[0].sum() > CONTEXT.matters)

    @property
    def gain(self) -> float:
        """How far the optimum lies below the first shot or, if that was good, a typical one."""
        cost = self.shots.good().cost
        return float(max(cost[0], np.median(cost)) - self.estimate(self.optimum).cost)

    def judged(self, x: Array, levels: Array) -> Array:
        """Levels, raised towards a mediocre shot's where the setting risks a bad shot."""
        risk = np.maximum(self.feasibility.excess(x) - TUNING.harmless_risk, 0)
        if not risk.any():
            return levels
        mediocre = np.quantile(self.posterior.levels, 0.6)
        return np.asarray(levels + 2.5 * risk * np.maximum(mediocre - levels, 0))

    def surest_of(self, x: Array) -> Array:
        at = self.posterior.predict(x)
        levels = at.mean + TUNING.wariness * np.sqrt(at.variance)
        return np.asarray(x[self.judged(x, levels).argmin()])

    @cached_property
    def incumbent(self) -> Array:
        """The measured point that is best now, moved into the cube if need be."""
        shots = self.posterior.shots
        hopeful = np.union1d(np.argsort(shots.cost)[:100], np.arange(len(shots))[-100:])
        x = self.cube.feasible(shots.x[hopeful])
        return np.asarray(x[self.judged(x, self.posterior.mean(x)).argmin()])

    @cached_property
    def scales(self) -> Array:
        """For each column, the share of its range that is in use."""
        return np.asarray(np.exp(-self.prior.frame.zoom))

    @cached_property
    def optimum(self) -> Array:
        """The feasible point near the incumbent that is most surely good.

        With many columns the lowest mean lies where the model has only guessed, and jumps about.
        """
        cube, incumbent = self.cube, self.incumbent
        box = cube.box(incumbent, TUNING.reach * self.scales)
        point = incumbent
        if self._hint is not None:
            point = self.surest_of(np.array([point, cube.repair(np.clip(self._hint, *box))]))
        if not cube.continuous.all():
            rounded = cube.repair(self.descend(self.upper_bound, point, box, cube.numeric))
            others = np.vstack([point, cube.neighbours(point), cube.neighbours(rounded)])
            point = self.surest_of(cube.feasible(np.vstack([rounded, others])))
        point = self.descend(self.upper_bound, point, box, cube.continuous)
        way = incumbent + np.linspace(1, 0, 9)[:, None] * (point - incumbent)
        return self.surest_of(cube.feasible(way, at_least=2))

    def upper_bound(self, x: Array) -> tuple[float, Array]:
        return self.posterior.upper_bound(x, TUNING.wariness)

    def descend(self, level: Smooth, point: Array, box: Box, moving: Array) -> Array:
        scale = 100 / np.sqrt(self.prior.variances.smooth)  # the search's tolerances are absolute

        def scaled(x: Array) -> tuple[float, Array]:
            value, gradient = level(x)
            return scale * value, scale * gradient

        return self.cube.descend(scaled, point, box, 12, moving, self.lengths)

    @cached_property
    def lengths(self) -> Array:
        """The smooth kernel's length along each column."""
        return np.asarray(1 / np.linalg.norm(self.prior.hyper.metric, axis=1))

    def predict(self, x: Array, time: Array | float | None = None) -> tuple[Array, Array]:
        """The noise-free cost and its standard deviation."""
        at = self.posterior.predict(x, time)
        return self.in_cost(at.mean, at.variance)

    def recommend(self, optimum: Array) -> Estimate:
        """The setting to keep: from the incumbent towards an optimum, while the promise is modest.

        With few shots for each column a large promise is a sum of guesses, and is seldom kept.
        """
        way = self.incumbent + np.linspace(0, 1, 9)[:, None] * (optimum - self.incumbent)
        way = self.cube.snap(way)
        promises = self.posterior.mean(self.incumbent[None]) - self.posterior.mean(way)
        columns = max(self.cube.free.sum(), 1)
        modest = promises <= TUNING.promise / math.sqrt(columns) * max(len(self.shots) / columns, 1)
        # Near a cliff, only a shot can show that a step towards it is harmless.
        risks = self.feasibility.excess(way)
        modest &= risks <= max(risks[0], TUNING.harmless_risk / 3)
        if modest[-1]:
            return self.estimate(optimum)
        return self.estimate(
            self.surest_of(np.vstack([way[0], way[modest & self.cube.allows(way)]]))
        )

    @property
    def inflation(self) -> float:
        """Of the posterior's deviation, which knows nothing of the fit's own uncertainty."""
        return TUNING.inflation + TUNING.inflation_shots / len(self.posterior.shots)

    def estimate(self, x: Array) -> Estimate:
        """The cost of a point that was chosen because the model likes it.

        The uncertainty was calibrated on simulated runs. A few shots cannot tell noise from shape,
        so at first it is unknown, as it is while all costs are the same.
        """
        at = self.posterior.predict(np.array([x, self.incumbent]))
        (cost, measured), (deviation, _) = self.in_cost(at.mean, at.variance)
        costs = self.shots.good().cost
        if len(costs) < TUNING.fewest_for_uncertainty or not np.ptp(costs):
            return Estimate(x, float(cost), math.inf)
        noise = self.in_cost(at.mean, self.prior.noise(at.mean))[1][0]
        uncertainty = math.hypot(
            TUNING.selection * self.inflation * deviation,
            max(measured - cost, 0) / 2,
            noise * math.sqrt(TUNING.bias_shots / len(self.posterior.shots)),
            resolution(costs) / math.sqrt(12),
        )
        return Estimate(x, float(cost), uncertainty if uncertainty >= 0 else math.inf)

    def in_cost(self, level: Array, variance: Array) -> tuple[Array, Array]:
        cost, deviation = self.prior.warp.cost, np.sqrt(variance)
        return cost(level), (cost(level + deviation) - cost(level - deviation)) / 2
