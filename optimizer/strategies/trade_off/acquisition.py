"""The knowledge gradient of the hypervolume: the shot that most improves the expected front.

The user is handed the model's front, so a shot need not lie on it. It is worth what the front
gains, on average over its outcomes, by taking in challengers that then prove better.
"""

from __future__ import annotations

import numpy as np

from ...models.distances import squared_distances
from ...space import Array
from ...tuning import TUNING
from .model import TradeOffModel, normal_draws
from .pareto import lengths, rays
from .tuning import TRADE_OFF

_OUTCOMES = np.array([0.17, 0.53, 0.96, 1.66])  # with their opposites, a standard normal's octiles
_MOST_LOST = 30  # shots


class HypervolumeGradient:
    """The acquisition function round one front, given the shots that are pending."""

    def __init__(self, model: TradeOffModel, waiting: Array, rng: np.random.Generator) -> None:
        self._model, self._rng, count = model, rng, len(model.processes)
        # A setting that gave no cost, or none that the model believes, has no more to teach.
        hopeless = model.feasibility.excess(model.shots.x) > TUNING.hopeless_risk
        lost = model.shots.x[model.outliers | (model.shots.bad & hopeless)][-_MOST_LOST:]
        known = np.vstack([waiting, lost])
        self._posteriors = [each.posterior.fantasize(known) for each in model.processes]

        pool = model.offspring(model.front, rng, doubt=True)
        pool = np.vstack([pool, model.cube.feasible(model.measured[-32:], 2)])
        pool = np.vstack([model.front, pool[model.is_harmless(pool)]])
        self._front = model.costs(model.front)
        worst, spans = self._front.max(axis=0), [each.prior.warp.span for each in model.processes]
        self._extent = np.maximum(worst - model.costs(pool, -1).min(axis=0), 1e-6 * np.array(spans))
        doubt = np.median(model.costs(model.front, 1) - self._front, axis=0)
        self._reference = worst + TRADE_OFF.margin * self._extent + doubt
        stride = len(rays(count)) // TRADE_OFF.rays
        self._rays = rays(count)[rng.integers(stride) :: stride]

        self._challengers = pool[self._winners(pool)]
        points = np.vstack([model.front, self._challengers])
        self._at = [posterior.predict(points) for posterior in self._posteriors]
        half = rng.permuted(np.tile(_OUTCOMES, (count, 1)), axis=1)
        half *= rng.choice([-1, 1], half.shape)
        self._outcomes = np.hstack([half, -half])

    def _scores(self, costs: Array) -> Array:
        """The length along each ray, and the worth as each end of the front."""
        leads = (self._reference - costs) / self._extent
        ends = leads + TRADE_OFF.end_mix * (leads.mean(axis=-1, keepdims=True) - leads)
        return np.concatenate([lengths(leads, self._rays), ends], axis=-1, dtype=np.float32)

    def _winners(self, pool: Array) -> Array:
        """Rows beyond the front's own that are best in some score, in a draw from the posterior."""
        costs = []
        for posterior in self._posteriors:
            at = posterior.predict(pool)
            draws = normal_draws(posterior.covariance(at, at), TRADE_OFF.draws, self._rng)
            costs.append(posterior.prior.warp.cost(at.mean + draws))
        rows = np.unique(self._scores(np.stack(costs, axis=-1)).argmax(axis=1))
        return self._rng.permutation(rows[rows >= len(self._front)])[: TRADE_OFF.challengers]

    def candidates(self) -> Array:
        """The front, its challengers, and points beyond them, where a slope shows above noise."""
        front, challengers = self._model.front, self._challengers
        ways = challengers - front[squared_distances(challengers, front).argmin(axis=1)]
        further = challengers + self._rng.uniform(0, TRADE_OFF.stretch, (len(ways), 1)) * ways
        return np.vstack([front, challengers, further])

    def value(self, x: Array) -> Array:
        """The logarithm of what shots at these points are worth."""
        model, count = self._model, len(self._posteriors)
        scores = self._scores(np.stack([self._after(x, i) for i in range(count)], axis=-1))
        kept = np.maximum(scores[:, :, : len(self._front)].max(axis=2), 0).astype(float)
        renewed = np.maximum(scores.max(axis=2), kept)
        gain = (renewed**count - kept**count).mean(axis=(0, 2))
        behind = np.maximum(model.costs(x)[:, None] - self._front, 0) / self._extent
        return np.asarray(
            np.log(gain + 1e-12)
            - TRADE_OFF.caution * np.linalg.norm(behind, axis=2).min(axis=1)
            + TUNING.risk_aversion * np.log1p(-model.feasibility.excess(x))
        )

    def _after(self, x: Array, objective: int) -> Array:
        """The points' expected costs after a shot at x: by outcome, shot and point."""
        posterior, points = self._posteriors[objective], self._at[objective]
        at, prior = posterior.predict(x), posterior.prior
        noise = TRADE_OFF.noise * prior.noise(at.mean) + TUNING.distrust**2 * prior.variances.smooth
        cost, deviation = self._model.processes[objective].in_cost(points.mean, points.variance)
        shares = posterior.covariance(at, points) / np.sqrt(
            (at.variance + noise)[:, None] * points.variance
        )
        return np.asarray(cost + self._outcomes[objective, :, None, None] * shares * deviation)
