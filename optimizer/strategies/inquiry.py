"""Choosing the shot that teaches most about where the optimum is.

Expected improvement wants the next shot to be good, so under noise it takes steps too small to
measure. Here the rivals of the present optimum are drawn from the posterior, and the shot is the
one that best settles whether they beat it. The step then follows the noise by itself.
"""

from __future__ import annotations

import numpy as np

from ..models.landscape import Landscape
from ..models.posterior import Posterior
from ..parameters import Array

_RIVALS = 24
_CAUTION = 4.0  # how strongly a shot that is expected to be poor is discounted
_ROUNDS = 2
T = dict(inf=1.0, rmax=1.0, box=0.3, floor=0.2, N=96, lo=-1.5, hi=1.3, pw=1.0, hz=3)


def most_informative(
    landscape: Landscape, optimum: Array, waiting: Array, rng: np.random.Generator
) -> Array:
    domain, shots = landscape.domain, landscape.shots
    # A bad shot's cost will never be known, so asking there again is as useless as for a pending one.
    lost = shots.x[shots.bad][-30:]
    posterior = landscape.posterior.awaiting(
        np.vstack([waiting, lost[landscape.hazard.excess(lost) > 0.3]])
    )
    steps = _steps_to_rivals(landscape, posterior, optimum, rng)
    neighbours = rng.permutation(domain.neighbours(optimum))[:_RIVALS]
    points = np.vstack([optimum, domain.feasible(np.vstack([optimum + steps, neighbours]), 8)])
    rivals = posterior.belief(points)
    shared = posterior.covariance(rivals, rivals)[0]
    doubt = np.maximum(rivals.variance + rivals.variance[0] - 2 * shared, 1e-14)
    behind = np.maximum(rivals.mean - rivals.mean[0], 0)
    weights = (np.exp(-0.25 * behind**2 / doubt) / doubt ** (T["pw"] / 2))[1:]
    weights *= 1 - landscape.hazard.excess(points[1:])

    def worth(x: Array) -> Array:
        belief = posterior.belief(x)
        covariance = posterior.covariance(belief, rivals)
        taught = (covariance[:, 1:] - covariance[:, :1]) ** 2 @ weights
        taught /= belief.variance + landscape.bowl.noise(belief.mean)
        poor = np.maximum(belief.mean - rivals.mean[0], 0) / max(1 - rivals.mean[0], 0.3)
        return np.asarray(
            taught * np.exp(-_CAUTION * poor) * (1 - landscape.hazard.excess(x)) ** T["hz"]
        )

    count = T["N"]
    lengths = rng.choice([-1, 1, 1], count) * np.exp(rng.uniform(T["lo"], T["hi"], count))
    tries = optimum + lengths[:, None] * steps[rng.integers(len(steps), size=count)]
    tries = np.vstack([points, domain.feasible(tries, 8)])
    worths = worth(tries)
    for _ in range(_ROUNDS):
        top = np.argsort(-worths)[:6]
        bred = domain.feasible(optimum + _breed(tries[top] - optimum, steps, rng), 4)
        tries, worths = np.vstack([tries[top], bred]), np.r_[worths[top], worth(bred)]
    return np.asarray(tries[worths.argmax()])


def _steps_to_rivals(
    landscape: Landscape, posterior: Posterior, optimum: Array, rng: np.random.Generator
) -> Array:
    """Newton steps from the optimum, each for one gradient drawn from the posterior."""
    domain, bowl = landscape.domain, landscape.bowl
    metric, moving = bowl.settings.metric, domain.free & domain.numeric
    gradient, covariance = posterior.descent(optimum)[1], posterior.gradient_covariance(optimum)
    variances, axes = np.linalg.eigh(covariance)
    draws = rng.standard_normal((_RIVALS, domain.dim)) * np.sqrt(np.maximum(variances, 0))
    gradients = gradient + T["inf"] * draws @ axes.T
    curvature = bowl.mean(bowl.place(optimum))[1] * metric @ metric.T
    blocked = np.where(gradient > 0, optimum <= domain.low, optimum >= domain.high)
    # The first term keeps a step in a flat direction within the cube.
    damping = np.sqrt(np.maximum(covariance.diagonal(), 1e-20)) / T["box"]
    curvature += np.diag(damping + 2 * blocked * curvature.diagonal())
    steps = np.zeros_like(gradients)
    steps[:, moving] = -np.linalg.solve(curvature[np.ix_(moving, moving)], gradients.T[moving]).T
    return np.asarray(
        steps / np.maximum(np.linalg.norm(steps @ metric, axis=1) / T["rmax"], 1)[:, None]
    )


def _breed(parents: Array, steps: Array, rng: np.random.Generator, count: int = 64) -> Array:
    def some(rows: Array, spread: float) -> Array:
        return np.asarray(rng.normal(0, spread, (count, 1)) * rng.choice(rows, count))

    children = rng.choice(parents[:3], count) + some(parents, 0.5) + some(steps, 0.4)
    return np.asarray(children * rng.lognormal(-0.1, 0.3, (count, 1)))
