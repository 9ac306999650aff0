"""Choosing the shot that teaches most about where the optimum is: a heuristic knowledge gradient.

Expected improvement wants the next shot to be good, so under noise it takes steps too small to
measure. Here challengers of the present optimum are drawn from the posterior, and the shot is the
one that best settles whether they beat it. The step then follows the noise by itself.
"""

from __future__ import annotations

import numpy as np

from ..models.structured_gp.model import FittedGP
from ..models.structured_gp.posterior import Prediction
from ..space import Array
from ..tuning import TUNING


class KnowledgeGradient:
    """The acquisition function round one optimum, given the shots that are pending."""

    def __init__(
        self,
        model: FittedGP,
        optimum: Array,
        waiting: Array,
        rng: np.random.Generator,
        directions: Array | None = None,
    ) -> None:
        self._model, self._optimum, self._rng = model, optimum, rng
        cube, feasibility = model.cube, model.feasibility
        # Orthonormal columns, to which steps keep.
        every = np.eye(cube.dim)[:, cube.free & cube.numeric]
        self._directions = every if directions is None else directions
        # A bad setting will never give a cost, so there is no more to learn there.
        lost = model.shots.x[model.shots.bad][-30:]
        self._posterior = model.posterior.fantasize(
            np.vstack([waiting, lost[feasibility.excess(lost) > TUNING.hopeless_risk]])
        )
        self._steps, gains = self._newton_steps()
        others = np.vstack([optimum + self._steps, rng.permutation(cube.neighbours(optimum))])
        self._points = np.vstack(
            [optimum, cube.hopeful.feasible(others[: 2 * TUNING.challengers], 8)]
        )
        self._challengers = at = self._posterior.predict(self._points)
        shared = self._posterior.covariance(at, at)[0]
        variance = np.maximum(at.variance + at.variance[0] - 2 * shared, 1e-14)  # of each lead
        behind = np.maximum(at.mean - at.mean[0], 0)
        # How fast the expected gain from each challenger grows as that variance is resolved.
        weights = np.exp(-TUNING.behind * behind**2 / variance) / np.sqrt(variance)
        self._weights = (weights * (1 - feasibility.excess(self._points)))[1:]
        # The fit is too sure of its own shape, so steps are planned for a little more noise.
        self._distrust = TUNING.distrust**2 * model.prior.variances.smooth
        self._caution = TUNING.caution / max(1 - at.mean[0], 0.3)
        costs = model.prior.warp.cost(at.mean[0] + np.array([0, gains.mean()]))
        self.remaining = float(costs[1] - costs[0])  # the cost still to be gained in this basin

    def _newton_steps(self) -> tuple[Array, Array]:
        """A step for each of several gradients drawn from the posterior, and its gain in level."""
        cube, prior, optimum = self._model.cube, self._model.prior, self._optimum
        metric, basis = prior.hyper.metric, self._directions
        gradient, covariance = self._posterior.smooth_gradient(optimum)
        lengths = self._model.lengths  # in these units the columns are alike enough for eigh
        variances, axes = np.linalg.eigh(covariance * lengths * lengths[:, None])
        spreads = np.sqrt(TUNING.draws * variances.clip(0))
        draws = self._rng.standard_normal((TUNING.challengers // 2, cube.dim)) * spreads
        draws = draws @ axes.T / lengths
        gradients = gradient + np.vstack([draws, -draws])
        curvature = prior.mean(prior.place(optimum))[1] * metric @ metric.T
        blocked = np.where(gradient > 0, optimum <= cube.low, optimum >= cube.high)
        # Damping keeps a step in a flat direction within the part of the cube that is in use.
        damping = np.sqrt(np.maximum(covariance.diagonal(), 1e-20))
        damping /= TUNING.damping * self._model.scales
        curvature += np.diag(damping + 2 * blocked * curvature.diagonal())
        steps = -(basis @ np.linalg.solve(basis.T @ curvature @ basis, (gradients @ basis).T)).T
        steps /= np.maximum(np.linalg.norm(steps @ metric, axis=1) / TUNING.longest, 1)[:, None]
        allowed = np.clip(optimum + steps, cube.low, cube.high) - optimum
        return steps, np.abs(((gradients - gradient) * allowed).sum(axis=1)) / 2

    def _terms(self, at: Prediction, noise: Array) -> tuple[Array, Array, Array, Array]:
        """The log value of shots, and the terms that make it."""
        covariance = self._posterior.covariance(at, self._challengers)
        contrasts = covariance[:, 1:] - covariance[:, :1]
        taught = contrasts**2 @ self._weights + 1e-200
        variance = at.variance + TUNING.margin * (noise + self._distrust)
        poor = np.maximum(at.mean - self._challengers.mean[0], 0)
        return np.log(taught / variance) - self._caution * poor, contrasts, taught, variance

    def value(self, x: Array) -> Array:
        """The logarithm of what shots at these points are worth, up to a constant."""
        at, safety = self._posterior.predict(x), np.log1p(-self._model.feasibility.excess(x))
        value = self._terms(at, self._model.prior.noise(at.mean))[0]
        return np.asarray(value + TUNING.risk_aversion * safety)

    def loss(self, x: Array) -> tuple[float, Array]:
        """Minus the value of one shot, the risk of losing it aside, and its gradient."""
        at = self._posterior.predict(x[None])
        noise = self._model.prior.noise(at.mean + np.array([0, 1e-6]))
        (value,), (contrasts,), (taught,), (variance,) = self._terms(at, noise[:1])
        by_contrast = 2 * self._weights * contrasts / taught
        by_mean = TUNING.margin * (noise[0] - noise[1]) / 1e-6 / variance
        by_mean -= self._caution * (at.mean[0] > self._challengers.mean[0])
        by_covariance = np.append(-by_contrast.sum(), by_contrast)
        others = self._challengers
        return -value, -self._posterior.gradient(at, by_mean, -1 / variance, others, by_covariance)

    def best_shot(self) -> Array:
        """Try steps of many lengths towards and away from the challengers, then refine the best."""
        cube, rng, count = self._model.cube.for_shots, self._rng, TUNING.tries
        lengths = rng.choice([-1, 1, 1], count) * np.exp(rng.uniform(-1.5, 1.3, count))
        tries = self._optimum + lengths[:, None] * rng.choice(self._steps, count)
        tries = np.vstack([cube.feasible(self._points), cube.feasible(tries, 8)])
        point = tries[self.value(tries).argmax()]
        reach = 2 * np.abs(np.vstack([self._steps, point - self._optimum])).max(axis=0)
        box, steps = cube.box(self._optimum, reach), TUNING.refine_steps
        end = cube.descend(self.loss, point, box, steps, cube.continuous, self._model.lengths)
        way = self._directions @ ((end - point) @ self._directions)
        tries = cube.feasible(point + np.linspace(0, 1, 5)[:, None] * way)
        return np.asarray(tries[self.value(tries).argmax()])
