"""All that the shots so far say about the cost: the fitted model, its hazards and its optimum."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..domain import Box, Domain
from ..history import Estimate, Shots
from ..parameters import Array
from .bowl import Bowl
from .hazard import Hazard, spread_rows
from .posterior import Posterior
from .prior import Prior

MOST_SHOTS = 500  # the cost of a fit grows with their number cubed
_GROWTH = 0.06  # settings are fitted again when the shots have grown by this share
_REACH = 0.25  # of the optimum from the best measured point, in each column
T = dict(anc=0.4, it=12, risk=0.0, cen=0.5)


class Landscape:
    """It never changes. The next one starts its fit from this one, and usually skips it."""

    def __init__(
        self, domain: Domain, shots: Shots, earlier: Landscape | None = None, refit: bool = False
    ) -> None:
        self.domain, self.shots = domain, shots
        self._hint = earlier.optimum if earlier else None
        good = _trusted(shots.good())
        if len(good) > MOST_SHOTS:
            good = good[spread_rows(len(good), MOST_SHOTS)]
        if earlier is None:
            self._fitted_at, bowl = len(shots), self._first_fit(good)
        elif refit or earlier._is_stale(shots):
            known = good[~np.isin(good.time, earlier.posterior.outliers)]
            self._fitted_at, bowl = len(shots), self._fit(known, earlier.bowl, T["it"])
        else:
            self._fitted_at, bowl = earlier._fitted_at, earlier.bowl
        self.bowl: Bowl = bowl
        self.posterior = Posterior(bowl, good, int(shots.time[-1]) + 1)

    def _is_stale(self, shots: Shots) -> bool:
        warp, news = self.bowl.warp, shots.cost[len(self.shots) :]
        beyond = (news < warp.low - 0.15 * warp.span) | (news > warp.low + 1.3 * warp.span)
        waited = len(shots) - self._fitted_at
        return bool(beyond.any()) or waited >= _GROWTH * min(self._fitted_at, 2 * MOST_SHOTS)

    def _first_fit(self, good: Shots) -> Bowl:
        few = good[spread_rows(len(good), 160)] if len(good) > 160 else good
        bowl = self._fit(few, None, 25)
        return self._fit(Posterior(bowl, good, len(self.shots)).shots, bowl, T["it"])

    def _fit(self, shots: Shots, earlier: Bowl | None, steps: int) -> Bowl:
        prior = earlier.prior if earlier else Prior(self.domain.space)
        centre = shots.x[int(len(shots) * T["cen"]) :].mean(axis=0)
        # Anchoring the bowl partly at the first shot keeps noise from walking weak knobs away.
        anchor = shots.x[0] + T["anc"] * (centre - shots.x[0])
        low = float(shots.cost.min())
        span = float(np.ptp(shots.cost)) or 1e-6 * abs(low) or 1e-6
        memory = float(np.clip(len(self.shots), 100, 400))
        vector = earlier.vector if earlier else np.zeros(prior.size)
        return Bowl(prior, vector, centre, anchor, (low, span), memory).fitted(shots, steps)

    @cached_property
    def hazard(self) -> Hazard:
        return Hazard(self.shots, self.bowl.place)

    def judged(self, x: Array, heights: Array) -> Array:
        """Heights, raised towards a mediocre shot's where the setting risks a bad shot."""
        mediocre = np.quantile(self.posterior.heights, 0.6)
        return np.asarray(heights + 2 * self.hazard.excess(x) * np.maximum(mediocre - heights, 0))

    def lowest_of(self, x: Array) -> Array:
        return np.asarray(x[self.judged(x, self.posterior.mean(x)).argmin()])

    @cached_property
    def incumbent(self) -> Array:
        """The measured point that is best now, moved into the domain if need be."""
        return self.lowest_of(self.domain.feasible(self.posterior.shots.x.copy()))

    @cached_property
    def optimum(self) -> Array:
        """The feasible point near the incumbent with the lowest expected cost."""
        domain, incumbent = self.domain, self.incumbent
        box = domain.box(incumbent, _REACH)
        point = incumbent
        if self._hint is not None:
            point = self.lowest_of(np.array([point, domain.repair(np.clip(self._hint, *box))]))
        if not domain.continuous.all():
            rounded = domain.repair(self._descend(point, box, domain.numeric))
            others = np.vstack([point, domain.neighbours(point), domain.neighbours(rounded)])
            point = self.lowest_of(domain.feasible(np.vstack([rounded, others])))
        point = self._descend(point, box, domain.continuous)
        way = incumbent + np.linspace(1, 0, 9)[:, None] * (point - incumbent)
        return self.lowest_of(domain.feasible(way, at_least=2))

    def _descend(self, point: Array, box: Box, moving: Array) -> Array:
        scale = 100 / np.sqrt(self.bowl.powers[0])

        def height(x: Array) -> tuple[float, Array]:
            value, gradient = self.posterior.descent(x)
            return scale * value, scale * gradient

        low, high = (np.where(moving, side, point) for side in box)
        return self.domain.descend(height, point, (low, high), 15)

    def predict(self, x: Array, time: Array | int | None = None) -> tuple[Array, Array]:
        """The noise-free cost and its standard deviation."""
        belief = self.posterior.belief(x, time)
        return self.in_cost(belief.mean, belief.variance)

    def estimate(self, x: Array) -> Estimate:
        (cost,), (deviation,) = self.predict(x[None])
        return Estimate(x, float(cost), float(deviation))

    def in_cost(self, height: Array, variance: Array) -> tuple[Array, Array]:
        cost, deviation = self.bowl.warp.cost, np.sqrt(variance)
        return cost(height), (cost(height + deviation) - cost(height - deviation)) / 2


def _trusted(good: Shots) -> Shots:
    """Good shots, with wildly poor costs (such as a penalty of 1e9) capped."""
    low, upper = np.quantile(good.cost, [0, 0.75], method="lower")
    if len(good) < 4 or upper == low:
        return good
    return replace(good, cost=np.minimum(good.cost, upper + 30 * (upper - low)))
