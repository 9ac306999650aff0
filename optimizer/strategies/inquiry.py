"""Choosing the shot that teaches most about where the optimum is.

Expected improvement wants the next shot to be good, so under noise it takes steps too small to
measure. Here rivals of the present optimum are drawn from the posterior, and the shot is the one
that best settles whether they beat it. The step then follows the noise by itself.
"""

from __future__ import annotations

import numpy as np

from ..models.landscape import Landscape
from ..models.posterior import Belief
from ..parameters import Array

_RIVALS = 32
_CAUTION = 2.0  # how strongly a shot that is expected to be poor is discounted
_TRIES = 128
_LONGEST = 0.7  # step to a rival, in ripple lengths
_MARGIN = 3.0  # shots are planned for this many times the fitted variance of the noise


class Inquiry:
    def __init__(
        self, landscape: Landscape, optimum: Array, waiting: Array, rng: np.random.Generator
    ) -> None:
        self._landscape, self._optimum, self._rng = landscape, optimum, rng
        domain, hazard = landscape.domain, landscape.hazard
        # A bad setting will never give a cost, so there is no more to learn there.
        lost = landscape.shots.x[landscape.shots.bad][-30:]
        self._posterior = landscape.posterior.awaiting(
            np.vstack([waiting, lost[hazard.excess(lost) > 0.3]])
        )
        self._steps, gains = self._newton_steps()
        others = np.vstack([optimum + self._steps, rng.permutation(domain.neighbours(optimum))])
        self._points = np.vstack([optimum, domain.feasible(others[: 2 * _RIVALS], 8)])
        self._rivals = rivals = self._posterior.belief(self._points)
        shared = self._posterior.covariance(rivals, rivals)[0]
        doubt = np.maximum(rivals.variance + rivals.variance[0] - 2 * shared, 1e-14)
        behind = np.maximum(rivals.mean - rivals.mean[0], 0)
        # How fast the expected gain from each rival grows as its doubt is resolved.
        weights = np.exp(-0.35 * behind**2 / doubt) / np.sqrt(doubt)
        self._weights = (weights * (1 - hazard.excess(self._points)))[1:]
        self._caution = _CAUTION / max(1 - rivals.mean[0], 0.3)
        costs = landscape.bowl.warp.cost(rivals.mean[0] + np.array([0, gains.mean()]))
        self.remaining = float(costs[1] - costs[0])  # the cost still to be gained in this well

    def _newton_steps(self) -> tuple[Array, Array]:
        """A step for each of several gradients drawn from the posterior, and its gain in height."""
        domain, bowl, optimum = self._landscape.domain, self._landscape.bowl, self._optimum
        metric, moving = bowl.settings.metric, domain.free & domain.numeric
        gradient = self._posterior.upper_bound(optimum, 0)[1]
        covariance = self._posterior.gradient_covariance(optimum)
        variances, axes = np.linalg.eigh(covariance)
        spreads = np.sqrt(0.7 * variances.clip(0))
        draws = (self._rng.standard_normal((_RIVALS // 2, domain.dim)) * spreads) @ axes.T
        gradients = gradient + np.vstack([draws, -draws])
        curvature = bowl.mean(bowl.place(optimum))[1] * metric @ metric.T
        blocked = np.where(gradient > 0, optimum <= domain.low, optimum >= domain.high)
        # Damping keeps a step in a flat direction within the cube.
        damping = np.sqrt(np.maximum(covariance.diagonal(), 1e-20)) / 0.15
        curvature += np.diag(damping + 2 * blocked * curvature.diagonal())
        steps = np.zeros_like(gradients)
        steps[:, moving] = -np.linalg.solve(curvature[moving][:, moving], gradients.T[moving]).T
        steps /= np.maximum(np.linalg.norm(steps @ metric, axis=1) / _LONGEST, 1)[:, None]
        allowed = np.clip(optimum + steps, domain.low, domain.high) - optimum
        return steps, np.abs(((gradients - gradient) * allowed).sum(axis=1)) / 2

    def _judge(self, belief: Belief) -> tuple[Array, Array, Array, Array]:
        """The log worth of shots, and the terms that make it."""
        covariance = self._posterior.covariance(belief, self._rivals)
        contrasts = covariance[:, 1:] - covariance[:, :1]
        taught = contrasts**2 @ self._weights + 1e-200
        blur = belief.variance + _MARGIN * self._landscape.bowl.scatter(belief.mean)
        poor = np.maximum(belief.mean - self._rivals.mean[0], 0)
        return np.log(taught / blur) - self._caution * poor, contrasts, taught, blur

    def worth(self, x: Array) -> Array:
        safety = np.log1p(-self._landscape.hazard.excess(x))
        return np.asarray(self._judge(self._posterior.belief(x))[0] + 3 * safety)

    def loss(self, x: Array) -> tuple[float, Array]:
        """Minus the worth of one shot, hazards aside, and its gradient."""
        belief = self._posterior.belief(x[None])
        (value,), (contrasts,), (taught,), (blur,) = self._judge(belief)
        by_rival = 2 * self._weights * contrasts / taught
        noise, noisier = self._landscape.bowl.noise(belief.mean + np.array([0, 1e-6]))
        by_mean = _MARGIN * (noise - noisier) / 1e-6 / blur
        by_mean -= self._caution * (belief.mean[0] > self._rivals.mean[0])
        by_covariance = np.append(-by_rival.sum(), by_rival)
        gradient = self._posterior.gradient(belief, by_mean, -1 / blur, self._rivals, by_covariance)
        return -value, -gradient

    def best_shot(self) -> Array:
        """Try steps of many lengths towards and away from the rivals, then refine the best."""
        domain, rng = self._landscape.domain, self._rng
        lengths = rng.choice([-1, 1, 1], _TRIES) * np.exp(rng.uniform(-1.5, 1.3, _TRIES))
        tries = self._optimum + lengths[:, None] * rng.choice(self._steps, _TRIES)
        tries = np.vstack([self._points, domain.feasible(tries, 8)])
        point = tries[self.worth(tries).argmax()]
        reach = 2 * np.abs(np.vstack([self._steps, point - self._optimum])).max(axis=0)
        box = domain.box(self._optimum, reach)
        end = domain.descend(self.loss, point, box, 6, moving=domain.continuous)
        tries = domain.feasible(point + np.linspace(0, 1, 5)[:, None] * (end - point))
        return np.asarray(tries[self.worth(tries).argmax()])
