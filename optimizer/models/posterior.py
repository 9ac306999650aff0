"""The bowl model conditioned on shots, with outliers left out."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from ..history import Shots
from ..parameters import Array
from .algebra import whitener
from .bowl import Bowl, ripple_shape

_OUTLIER = 3.0  # standard deviations worse than the other shots predict
_LUCKY = 4.1  # and better
_MOST_OUTLIERS = 0.15


class Belief(NamedTuple):
    """Heights at some points, and what their covariances with other points are made from."""

    mean: Array
    variance: Array
    u: Array
    explained: Array


class Posterior:
    def __init__(self, bowl: Bowl, shots: Shots, now: int) -> None:
        self.bowl, self.now = bowl, now
        u, height = bowl.place(shots.x), bowl.warp.height(shots.cost)
        noise = bowl.scatter(height) + bowl.warp.variance(shots.cost, shots.deviation)
        residual = height - bowl.mean(u)[0]
        covariance = bowl.covariance(u, u, bowl.fading(shots.time[:, None] - shots.time))
        covariance.flat[:: len(u) + 1] += noise
        self._white = whitener(covariance)
        kept = _inliers(self._white, residual, noise)
        if not kept.all():
            self._white = whitener(covariance[np.ix_(kept, kept)])
        self.shots, self.outliers = shots[kept], shots.time[~kept]
        self._u, self.heights = u[kept], height[kept]
        self._weights = self._white.T @ (self._white @ residual[kept])
        self._fading = bowl.fading(now - self.shots.time)

    def awaiting(self, x: Array) -> Posterior:
        """A view for planning: as if these points had been measured, and came out as expected."""
        if not len(x):
            return self
        new, after = self.belief(x), copy.copy(self)
        white = whitener(self.covariance(new, new) + np.diag(self.bowl.scatter(new.mean)))
        after._white = np.block(
            [
                [self._white, np.zeros((len(self._u), len(x)))],
                [-white @ new.explained @ self._white, white],
            ]
        )
        after._u, after._weights = np.vstack([self._u, new.u]), np.pad(self._weights, (0, len(x)))
        after._fading = self.bowl.fading(np.pad(self.now - self.shots.time, (0, len(x))))
        return after

    def _cross(self, u: Array, time: Array | int | None) -> Array:
        if time is None:
            return self.bowl.covariance(u, self._u, self._fading)
        lag = np.asarray(time)[..., None] - self.shots.time
        return self.bowl.covariance(u, self._u, self.bowl.fading(lag))

    def mean(self, x: Array, time: Array | int | None = None) -> Array:
        u = self.bowl.place(x)
        return np.asarray(self.bowl.mean(u)[0] + self._cross(u, time) @ self._weights)

    def belief(self, x: Array, time: Array | int | None = None) -> Belief:
        u = self.bowl.place(x)
        cross = self._cross(u, time)
        explained = cross @ self._white.T
        variance = np.maximum(self.bowl.variance(u) - (explained**2).sum(axis=1), 1e-14)
        return Belief(self.bowl.mean(u)[0] + cross @ self._weights, variance, u, explained)

    def covariance(self, a: Belief, b: Belief) -> Array:
        return np.asarray(self.bowl.covariance(a.u, b.u) - a.explained @ b.explained.T)

    def upper_bound(self, x: Array, deviations: float) -> tuple[float, Array]:
        """The mean at one point plus so many standard deviations, and its gradient."""
        belief = self.belief(x[None])
        deviation = np.sqrt(belief.variance[0])
        gradient = self.gradient(belief, 1, deviations / (2 * deviation), belief, np.zeros(1))
        return float(belief.mean[0] + deviations * deviation), gradient

    def gradient(
        self, at: Belief, by_mean: float, by_variance: float, others: Belief, by_covariance: Array
    ) -> Array:
        """The gradient at one point of a sum of its mean, variance and covariances with others."""
        bowl, (u,) = self.bowl, at.u
        explained = 2 * by_variance * at.explained[0] + by_covariance @ others.explained
        weights = by_mean * self._weights - explained @ self._white
        gradient = by_mean * bowl.mean(u)[1] * (u - bowl.bottom)
        gradient += bowl.pull(u, self._u, weights, self._fading[0])
        gradient += bowl.pull(u, np.vstack([others.u, u]), np.r_[by_covariance, 2 * by_variance])
        return np.asarray(bowl.settings.metric @ gradient)

    def gradient_covariance(self, x: Array) -> Array:
        bowl, u = self.bowl, self.bowl.place(x)
        ripple, quadratic, wander, _ = bowl.powers
        tilts, metric = bowl.settings.tilts @ bowl.settings.tilts.T, bowl.settings.metric
        gaps = self._u - u
        along = 2 * quadratic * self._u @ u + wander * self._fading[0]
        cross = ripple * ripple_shape((gaps * gaps).sum(axis=1))[1][:, None] * gaps
        explained = self._white @ (cross + along[:, None] * self._u + self._u @ tilts)
        before = tilts + 2 * quadratic * np.outer(u, u)
        before += (ripple + wander + 2 * quadratic * u @ u) * np.eye(len(u))
        return np.asarray(metric @ (before - explained.T @ explained) @ metric.T)

    def left_out(self) -> tuple[Array, Array]:
        """Each shot's height as the others predict it, and the variance of that, noise included."""
        precision = (self._white**2).sum(axis=0)
        return self.heights - self._weights / precision, 1 / precision


def _inliers(white: Array, residual: Array, noise: Array) -> Array:
    """Drop the shot that most exceeds what the others predict, until none does so by much.

    A surprisingly good shot may be a discovery, so it goes only if close neighbours deny it.
    """
    kept = np.ones(len(residual), dtype=bool)
    weights, precision = white.T @ (white @ residual), (white**2).sum(axis=0)
    removed: list[Array] = []
    for _ in range(int(_MOST_OUTLIERS * len(kept)) if len(kept) > 10 else 0):
        excess = np.where(kept, weights / np.sqrt(np.maximum(precision, 1e-300)), 0)
        lucky = np.where(precision * noise > 0.3, -excess * (_OUTLIER / _LUCKY), 0)
        oddness = np.maximum(excess, lucky)
        if oddness[worst := oddness.argmax()] < _OUTLIER:
            break
        column = white.T @ white[:, worst] - sum(other * other[worst] for other in removed)
        removed.append(column / np.sqrt(precision[worst]))
        weights = weights - excess[worst] * removed[-1]
        precision = precision - removed[-1] ** 2
        kept[worst] = False
    return kept
