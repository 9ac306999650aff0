"""All that the shots so far say about the cost: the fitted model, its hazards and its optimum."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ..domain import Box, Domain, Smooth
from ..history import Estimate, Shots
from ..parameters import Array
from .bowl import Bowl
from .hazard import Hazard
from .posterior import Posterior
from .prior import Prior
from .screening import screened, tame
from .warp import Warp

_MOST_SHOTS = 1500  # the time for a posterior grows with their number cubed
_MOST_FITTED = 500  # a fit takes as long as a dozen posteriors
_GROWTH = 0.06  # settings are fitted again when the shots have grown by this share
_STEPS = 12  # of a fit that starts from the last one
_FEWEST_FOR_FLOOR = 12
_BLUR = 0.15  # a chance of a bad shot this small may be only the blur of a cliff nearby
_WARINESS = 1.2  # standard deviations by which a setting is taken to be worse than predicted
_PROMISE = 0.35  # in height, for one column
_REACH = 0.15  # of the optimum from the best measured point, in each column


class Landscape:
    """It never changes. The next one starts its fit from this one, and usually skips it."""

    def __init__(
        self,
        domain: Domain,
        shots: Shots,
        earlier: Landscape | None = None,
        *,
        refit: bool = False,
        wary: bool = False,
    ) -> None:
        self.domain, self.shots, self._now = domain, shots, int(shots.time[-1]) + 1
        self._hint = earlier.optimum if earlier else None
        good, self.unconfirmed = screened(shots.good(), wary)
        good = good.thinned(_MOST_SHOTS)
        if earlier is None:
            self._fitted_at, bowl = len(shots), self._first_fit(good)
        elif refit or earlier._is_stale(len(shots), good):
            known = good[~np.isin(good.time, earlier.posterior.outliers)]
            self._fitted_at, bowl = len(shots), self._fit(known, earlier.bowl, _STEPS)
        else:
            self._fitted_at, bowl = earlier._fitted_at, earlier.bowl
        self.bowl: Bowl = bowl
        self.posterior: Posterior = Posterior(bowl, good, self._now)

    def _is_stale(self, count: int, good: Shots) -> bool:
        shares = (good.cost - self.bowl.warp.low) / self.bowl.warp.span
        beyond = ((shares < -0.15) | (shares > 2)) & (good.time >= self._now)
        waited = count - self._fitted_at
        return bool(beyond.any()) or waited >= _GROWTH * min(self._fitted_at, 2 * _MOST_FITTED)

    def _first_fit(self, good: Shots) -> Bowl:
        bowl = self._fit(good.thinned(160), None, 25)
        inliers = Posterior(bowl, good.thinned(_MOST_FITTED), self._now).shots
        return self._fit(inliers, bowl, _STEPS)

    def _fit(self, shots: Shots, earlier: Bowl | None, steps: int) -> Bowl:
        prior = earlier.prior if earlier else Prior(self.domain.space, self.shots.x[0])
        shots = tame(shots.thinned(_MOST_FITTED))
        better = shots.x[shots.cost <= np.median(shots.cost)]
        centre = better[len(better) // 2 :].mean(axis=0)
        # Anchoring the bowl partly at the first shot keeps noise from walking weak knobs away.
        anchor = (shots.x[0] + centre) / 2
        memory = float(np.clip(len(self.shots), 60, 400))
        vector = earlier.vector if earlier else np.zeros(prior.size)
        bowl = Bowl(prior, vector, centre, anchor, Warp.expected_for(shots.cost), memory)
        return bowl.fitted(shots, steps)

    @cached_property
    def hazard(self) -> Hazard:
        return Hazard(self.shots, self.bowl.place)

    @cached_property
    def featureless(self) -> bool:
        """Whether the costs so far look like noise on a flat floor."""
        cost, heights = self.posterior.shots.cost, self.posterior.heights
        if len(cost) < _FEWEST_FOR_FLOOR:
            return bool(np.ptp(cost) == 0)
        median = np.median(cost)
        if median - cost.min() > 6 * np.median(np.abs(cost - median)):  # four deviations
            return False
        weights = 1 / (cost.var() + self.posterior.shots.deviation**2 + 1e-300)
        errors = np.array([self.posterior.left_out()[0] - heights, heights.mean() - heights])
        by_model, by_mean = errors**2 @ (weights / weights.max())
        typical = np.median(np.abs(errors), axis=1)
        # The model was fitted to these shots, so a small lead is no evidence.
        return bool(by_model >= 0.75 * by_mean and typical[0] > 0.7 * typical[1])

    @property
    def gain(self) -> float:
        """How far the optimum lies below the first shot or, if that was good, a typical one."""
        cost = self.posterior.shots.cost
        return float(max(cost[0], np.median(cost)) - self.estimate(self.optimum).cost)

    def judged(self, x: Array, heights: Array) -> Array:
        """Heights, raised towards a mediocre shot's where the setting risks a bad shot."""
        mediocre = np.quantile(self.posterior.heights, 0.6)
        risk = np.maximum(self.hazard.excess(x) - _BLUR, 0)
        return np.asarray(heights + 2.5 * risk * np.maximum(mediocre - heights, 0))

    def surest_of(self, x: Array, correction: Array | float = 0.0) -> Array:
        belief = self.posterior.belief(x)
        heights = belief.mean + correction + _WARINESS * np.sqrt(belief.variance)
        return np.asarray(x[self.judged(x, heights).argmin()])

    @cached_property
    def incumbent(self) -> Array:
        """The measured point that is best now, moved into the domain if need be."""
        shots = self.posterior.shots
        hopeful = np.union1d(np.argsort(shots.cost)[:200], np.arange(len(shots))[-200:])
        x = self.domain.feasible(shots.x[hopeful])
        return np.asarray(x[self.judged(x, self.posterior.mean(x)).argmin()])

    @cached_property
    def optimum(self) -> Array:
        """The feasible point near the incumbent that is most surely good.

        With many columns the lowest mean lies where the model has only guessed, and jumps about.
        """
        domain, incumbent = self.domain, self.incumbent
        box = domain.box(incumbent, _REACH)
        point = incumbent
        if self._hint is not None:
            point = self.surest_of(np.array([point, domain.repair(np.clip(self._hint, *box))]))
        if not domain.continuous.all():
            rounded = domain.repair(self.descend(self.wary_height, point, box, domain.numeric))
            others = np.vstack([point, domain.neighbours(point), domain.neighbours(rounded)])
            point = self.surest_of(domain.feasible(np.vstack([rounded, others])))
        point = self.descend(self.wary_height, point, box, domain.continuous)
        way = incumbent + np.linspace(1, 0, 9)[:, None] * (point - incumbent)
        return self.surest_of(domain.feasible(way, at_least=2))

    def wary_height(self, x: Array) -> tuple[float, Array]:
        return self.posterior.upper_bound(x, _WARINESS)

    def descend(self, height: Smooth, point: Array, box: Box, moving: Array) -> Array:
        scale = 100 / np.sqrt(self.bowl.powers[0])  # the search's tolerances are absolute

        def scaled(x: Array) -> tuple[float, Array]:
            value, gradient = height(x)
            return scale * value, scale * gradient

        return self.domain.descend(scaled, point, box, 15, moving)

    def predict(self, x: Array, time: Array | int | None = None) -> tuple[Array, Array]:
        """The noise-free cost and its standard deviation."""
        belief = self.posterior.belief(x, time)
        return self.in_cost(belief.mean, belief.variance)

    def advice(self, optimum: Array) -> Estimate:
        """The setting to keep: from the incumbent towards an optimum, while the promise is modest.

        With few shots for each column a large promise is a sum of guesses, and is seldom kept.
        """
        way = self.incumbent + np.linspace(0, 1, 9)[:, None] * (optimum - self.incumbent)
        way = self.domain.snap(way)
        promises = self.posterior.mean(self.incumbent[None]) - self.posterior.mean(way)
        columns = max(self.domain.free.sum(), 1)
        modest = promises <= _PROMISE / math.sqrt(columns) * max(len(self.shots) / columns, 1)
        if modest[-1]:
            return self.estimate(optimum)
        return self.estimate(
            self.surest_of(np.vstack([way[0], way[modest & self.domain.allows(way)]]))
        )

    def estimate(self, x: Array) -> Estimate:
        """The cost of a point that was chosen because the model likes it.

        The settings were fitted to the same shots, so the posterior alone is too sure of itself,
        most of all of what it promises beyond the best measured point. Half of that is believed.
        """
        belief = self.posterior.belief(np.array([x, self.incumbent]))
        (cost, measured), (deviation, _) = self.in_cost(belief.mean, belief.variance)
        noise = self.in_cost(belief.mean, self.bowl.noise(belief.mean))[1][0]
        promise = max(measured - cost, 0)
        return Estimate(
            x, float(cost + promise / 2), math.hypot(1.5 * deviation, promise, noise / 4)
        )

    def in_cost(self, height: Array, variance: Array) -> tuple[Array, Array]:
        cost, deviation = self.bowl.warp.cost, np.sqrt(variance)
        return cost(height), (cost(height + deviation) - cost(height - deviation)) / 2
