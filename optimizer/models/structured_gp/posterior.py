"""The process conditioned on shots, with outliers left out."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data import Shots
from ...space import Array
from ...tuning import TUNING
from ..linalg import inverse_cholesky
from .context import present_context
from .prior import Conditions, GPPrior

_MOST_NEW = 200  # shots that are denoised by prediction
_MOST_OUTLIERS = 0.15  # share of the shots


class Prediction(NamedTuple):
    """Levels at some points, and what their covariances with other points are made from."""

    mean: Array
    variance: Array
    u: Array
    explained: Array


class Posterior:
    """Of the level, at the time `now` and in the present context, unless others are asked for."""

    def __init__(
        self, prior: GPPrior, shots: Shots, now: float, context: tuple[float, ...] = ()
    ) -> None:
        self.prior = prior
        u, level, noise = self._prepared(shots)
        covariance = prior.covariance(
            u, u, prior.between(Conditions.of(shots), Conditions.of(shots))
        )
        covariance.flat[:: len(u) + 1] += noise
        self._inverse = inverse_cholesky(covariance)
        kept = inliers(self._inverse, level - prior.mean(u)[0], noise)
        if not kept.all():
            self._inverse = inverse_cholesky(covariance[np.ix_(kept, kept)])
        self.outliers = shots.row[~kept]
        self._condition(shots[kept], u[kept], level[kept], now, context)

    def _prepared(self, shots: Shots) -> tuple[Array, Array, Array]:
        level, noise, *_ = self.prior.linearised(shots, self.prior.warp)
        return self.prior.place(shots.x), level, noise

    def denoise(self, shots: Shots) -> Shots:
        """The shots with their most probable noise-free costs: one step of Gauss-Newton."""
        prior, denoised = self.prior, shots.cost.copy()
        _, here, there = np.intersect1d(self.shots.row, shots.row, True, return_indices=True)
        level, noise, terms, _ = prior.linearised(self.shots, prior.warp)
        denoised[there] = prior.warp.cost(level - (noise - terms[2]) * self._weights)[here]
        denoised[there] = (denoised[there] + self.shots.denoised[here]) / 2  # damped
        if len(new := shots[later := shots.row > self.shots.row[-1]][-_MOST_NEW:]):
            at = self.predict(new.x, context=new.context)
            level, noise, terms, _ = prior.linearised(new, prior.warp)
            level = level - (noise - terms[2]) / (at.variance + noise) * (level - at.mean)
            denoised[np.flatnonzero(later)[-_MOST_NEW:]] = prior.warp.cost(level)
        return replace(shots, denoised=np.clip(denoised, shots.cost.min(), shots.cost.max()))

    def _condition(
        self, shots: Shots, u: Array, levels: Array, now: float, context: tuple[float, ...]
    ) -> None:
        self.shots, self._u, self.levels, self.now = shots, u, levels, now
        self._weights = self._inverse.T @ (self._inverse @ (levels - self.prior.mean(u)[0]))
        self.present = Conditions(np.array([now]), present_context(context, shots.context)[None])
        gradient, level = self.prior.between(self.present, Conditions.of(shots))
        self._fading = gradient[0], level[0]

    def extended(self, new: Shots, now: float, context: tuple[float, ...] = ()) -> Posterior | None:
        """With later shots, in quadratic time. None if one of them may be an outlier."""
        after, (u, level, noise) = copy.copy(self), self._prepared(new)
        if len(new):
            at = self.predict(new.x, new.time, new.context)
            if (np.abs(level - at.mean) > TUNING.outlier * np.sqrt(at.variance + noise)).any():
                return None
            before = self.prior.covariance(
                u, u, self.prior.between(Conditions.of(new), Conditions.of(new))
            )
            after._inverse = self._bordered(at, before + np.diag(noise))
        u, level = np.vstack([self._u, u]), np.r_[self.levels, level]
        after._condition(self.shots + new, u, level, now, context)
        return after

    def fantasize(self, x: Array) -> Posterior:
        """A view for planning: as if these points had been measured, and came out as expected."""
        if not len(x):
            return self
        new, after = self.predict(x), copy.copy(self)
        before = self.prior.covariance(new.u, new.u) + np.diag(self.prior.noise(new.mean))
        after._inverse = self._bordered(new, before)
        after._u = np.vstack([self._u, new.u])
        after._weights = np.concatenate([self._weights, np.zeros(len(x))])
        after._fading = (
            np.r_[self._fading[0], np.ones(len(x))],
            np.r_[self._fading[1], np.ones(len(x))],
        )
        return after

    def _bordered(self, new: Prediction, covariance: Array) -> Array:
        """The inverse Cholesky factor with rows for more points, of this prior covariance."""
        corner = inverse_cholesky(covariance - new.explained @ new.explained.T)
        old = len(self._inverse)
        inverse = np.zeros((old + len(corner),) * 2)
        inverse[:old, :old], inverse[old:, old:] = self._inverse, corner
        inverse[old:, :old] = -corner @ new.explained @ self._inverse
        return inverse

    def _cross(self, u: Array, time: Array | float | None, context: Array | None = None) -> Array:
        if time is None and context is None:
            return self.prior.covariance(u, self._u, self._fading)
        then = Conditions(
            np.atleast_1d(self.now if time is None else time),
            self.present.context if context is None else context,
        )
        return self.prior.covariance(
            u, self._u, self.prior.between(then, Conditions.of(self.shots))
        )

    def mean(self, x: Array, time: Array | float | None = None) -> Array:
        u = self.prior.place(x)
        return np.asarray(self.prior.mean(u)[0] + self._cross(u, time) @ self._weights)

    def predict(
        self, x: Array, time: Array | float | None = None, context: Array | None = None
    ) -> Prediction:
        u = self.prior.place(x)
        cross = self._cross(u, time, context)
        explained = cross @ self._inverse.T
        variance = np.maximum(self.prior.variance(u) - (explained**2).sum(axis=1), 1e-14)
        return Prediction(self.prior.mean(u)[0] + cross @ self._weights, variance, u, explained)

    def covariance(self, a: Prediction, b: Prediction) -> Array:
        return np.asarray(self.prior.covariance(a.u, b.u) - a.explained @ b.explained.T)

    def upper_bound(self, x: Array, deviations: float) -> tuple[float, Array]:
        """The mean at one point plus so many standard deviations, and its gradient."""
        at = self.predict(x[None])
        deviation = np.sqrt(at.variance[0])
        gradient = self.gradient(at, 1, deviations / (2 * deviation), at, np.zeros(1))
        return float(at.mean[0] + deviations * deviation), gradient

    def gradient(
        self,
        at: Prediction,
        by_mean: float,
        by_variance: float,
        others: Prediction,
        by_covariance: Array,
    ) -> Array:
        """The gradient at one point of a sum of its mean, variance and covariances with others."""
        prior, (u,) = self.prior, at.u
        explained = 2 * by_variance * at.explained[0] + by_covariance @ others.explained
        weights = by_mean * self._weights - explained @ self._inverse
        gradient = by_mean * prior.mean(u)[1] * (u - prior.bottom)
        gradient += prior.covariance_gradient(
            u,
            np.concatenate([self._u, others.u, at.u]),
            np.concatenate([weights, by_covariance, [2 * by_variance]]),
            np.concatenate([self._fading[0], np.ones(len(others.u) + 1)]),
        )
        return np.asarray(prior.hyper.metric @ gradient)

    def smooth_gradient(self, x: Array) -> tuple[Array, Array]:
        """The mean and covariance of the gradient at a point, without the rough kernel's part."""
        prior, u = self.prior, self.prior.place(x)
        metric, cross = prior.hyper.metric, prior.gradient_covariance(u, self._u, self._fading[0])
        mean = prior.mean(u)[1] * (u - prior.bottom) + self._weights @ cross
        explained = self._inverse @ cross
        before = prior.gradient_variance(u, prior.variances.gradient_drift)
        return metric @ mean, metric @ (before - explained.T @ explained) @ metric.T

    def loo_predict(self) -> tuple[Array, Array]:
        """Each shot's level as the others predict it, and the variance of that, noise included."""
        precision = np.einsum("ij,ij->j", self._inverse, self._inverse)
        return self.levels - self._weights / precision, 1 / precision


def inliers(inverse: Array, residual: Array, noise: Array) -> Array:
    """Drop the shot that most exceeds what the others predict, until none does so by much.

    A surprisingly good shot may be a discovery, so it goes only if close neighbours deny it.
    """
    kept = np.ones(len(residual), dtype=bool)
    weights, precision = inverse.T @ (inverse @ residual), (inverse**2).sum(axis=0)
    removed: list[Array] = []
    for _ in range(int(_MOST_OUTLIERS * len(kept)) if len(kept) > 10 else 0):
        excess = np.where(kept, weights / np.sqrt(np.maximum(precision, 1e-300)), 0)
        lucky = np.where(precision * noise > 0.3, -excess / TUNING.lucky_outlier, 0)
        oddness = np.maximum(excess / TUNING.outlier, lucky)
        if oddness[worst := oddness.argmax()] < 1:
            break
        column = inverse.T @ inverse[:, worst] - sum(other * other[worst] for other in removed)
        removed.append(column / np.sqrt(precision[worst]))
        weights = weights - excess[worst] * removed[-1]
        precision = precision - removed[-1] ** 2
        kept[worst] = False
    return kept
