"""A Gaussian process for many readings at once, which expects them to be nearly linear.

With u = (x - centre) * metric, the kernel is the sum of a constant, u·u', (u·u')², a Matérn term,
a level that drifts in time, and a misfit that grows as |u|⁴, so that far shots count for less.
The outputs share it, so one eigendecomposition serves all. Each has its own size and noise.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..space import Array
from ..tuning import READINGS
from .distances import squared_distances
from .linalg import lbfgs, matern

_CONSTANT = 10.0
# The variances to choose from, relative to the kernel's. A reading that looks like mere noise may
# still have a slope as large as that noise, so the model is not sure of it far from the shots.
_NOISES = np.logspace(-6, 0.5, 20)
_MEMORY = 200.0  # the drift's time scale, in shot periods


class Samples(NamedTuple):
    """Inputs, outputs (one column each, with no NaN) and times."""

    x: Array
    y: Array
    time: Array

    def rows(self, rows: Array | slice) -> Samples:
        return Samples(self.x[rows], self.y[rows], self.time[rows])


@dataclass(frozen=True)
class Kernel:
    """`vector` holds the hyperparameters, in deviations from their prior's median."""

    centre: Array
    scales: Array  # for each column, the step that the prior counts as typical
    vector: Array

    @classmethod
    def expected(cls, centre: Array, scales: Array) -> Kernel:
        return cls(centre, scales, np.zeros(len(READINGS.medians) + len(scales)))

    @cached_property
    def spreads(self) -> Array:
        return np.append(READINGS.spreads, np.full(len(self.scales), READINGS.relevance))

    @cached_property
    def terms(self) -> Array:
        """The quadratic and Matérn terms' variances, 1 / length², the drift and the misfit."""
        return np.asarray(READINGS.medians * np.exp(self.spreads * self.vector)[:5])

    @cached_property
    def metric(self) -> Array:
        return np.asarray(np.exp(self.spreads * self.vector)[5:] / self.scales)

    def place(self, x: Array) -> Array:
        return np.asarray((x - self.centre) * self.metric)

    def covariance(self, a: Array, b: Array, lag: Array | float = 0.0) -> Array:
        quadratic, smooth, sharpness, drift, _ = self.terms
        inner = a @ b.T
        total = smooth * matern(sharpness * squared_distances(a, b))[0]
        total += inner * (1 + quadratic * inner) + _CONSTANT
        return np.asarray(total + drift * np.exp(-np.abs(lag) / _MEMORY))

    def misfit(self, u: Array) -> Array:
        return np.asarray(self.terms[4] * (u * u).sum(axis=1) ** 2)

    def variance(self, u: Array) -> Array:
        quadratic, smooth, _, drift, misfit = self.terms
        square = (u * u).sum(axis=1)
        return np.asarray(square * (1 + (quadratic + misfit) * square) + smooth + drift + _CONSTANT)

    def fitted(self, samples: Samples, steps: int) -> Kernel:
        """The same frame, with hyperparameters that make the samples more probable."""

        def loss(vector: Array) -> tuple[float, Array]:
            return replace(self, vector=np.clip(vector, -4, 4))._loss(samples)

        starts = [self.vector, 0 * self.vector] if self.vector.any() else [self.vector]
        return replace(self, vector=np.clip(lbfgs(loss, starts, steps)[0], -4, 4))

    def _loss(self, samples: Samples) -> tuple[float, Array]:
        """Minus the log posterior, and its gradient."""
        gp = MultiOutputGP(self, samples, 0.0)
        quadratic, smooth, sharpness, drift, misfit = self.terms
        u, live = gp.u, gp.variances > 0
        # Outputs seldom are independent, so many count for less than their number.
        share = max(live.sum(), 1) ** -READINGS.dependence
        scaled = gp.weights[:, live] / np.sqrt(gp.variances[live])
        by = (gp.axes * gp.precisions[:, live].sum(axis=1)) @ gp.axes.T - scaled @ scaled.T
        by *= share / 2
        inner, squares = u @ u.T, squared_distances(u, u)
        correlation, slope = matern(sharpness * squares)
        slope *= smooth * sharpness * by
        fading = np.exp(-np.abs(samples.time[:, None] - samples.time) / _MEMORY)
        by_terms = [
            quadratic * np.vdot(by, inner * inner),
            smooth * np.vdot(by, correlation),
            np.vdot(slope, squares),
            drift * np.vdot(by, fading),
            by.diagonal() @ self.misfit(u),
        ]
        by_u = (2 * by * (1 + 2 * quadratic * inner) - 4 * slope) @ u
        by_u += 4 * (slope.sum(axis=1) + misfit * by.diagonal() * inner.diagonal())[:, None] * u
        gradient = self.spreads * np.r_[by_terms, (by_u * u).sum(axis=0)] + self.vector
        return float(share * gp.losses[live].sum() + self.vector @ self.vector / 2), gradient


class MultiOutputGP:
    """The outputs at the time `now`, given the samples."""

    def __init__(self, kernel: Kernel, samples: Samples, now: float) -> None:
        self.kernel, self.now, self.level = kernel, now, samples.y.mean(axis=0)
        projected = self._decompose(samples) @ (samples.y - self.level)
        # Each output takes its most probable noise, with its size profiled out.
        totals, freedom = self._eigenvalues[:, None] + _NOISES, max(len(projected) - 1, 1)
        squares = (1 / totals).T @ projected**2
        surprise = np.log(_NOISES / READINGS.noise) / READINGS.noise_spread
        losses = freedom * np.log(squares + 1e-300).T + np.log(totals).sum(axis=0) + surprise**2
        chosen, outputs = losses.argmin(axis=1), np.arange(len(self.level))
        self.losses, self.noises = losses[outputs, chosen] / 2, _NOISES[chosen]
        self.variances = squares[chosen, outputs] / freedom * (np.ptp(samples.y, axis=0) > 0)
        self._weigh(projected)

    def _decompose(self, samples: Samples) -> Array:
        self.samples, self.u = samples, self.kernel.place(samples.x)
        covariance = self.kernel.covariance(self.u, self.u, samples.time[:, None] - samples.time)
        covariance.flat[:: len(self.u) + 1] += self.kernel.misfit(self.u)
        eigenvalues, self.axes = np.linalg.eigh(covariance)
        self._eigenvalues = np.maximum(eigenvalues, 1e-13 * eigenvalues[-1])
        return np.asarray(self.axes.T)

    def _weigh(self, projected: Array) -> None:
        self.precisions = 1 / (self._eigenvalues[:, None] + self.noises)
        self.weights = self.axes @ (self.precisions * projected)

    @property
    def noise_deviations(self) -> Array:
        return np.asarray(np.sqrt(self.noises * self.variances))

    def fantasize(self, x: Array) -> MultiOutputGP:
        """A view for planning: as if these points had been measured, and came out as expected."""
        if not len(x):
            return self
        new = Samples(x, self.predict(x)[0], np.full(len(x), self.now))
        samples = Samples(*map(np.concatenate, zip(self.samples, new, strict=True)))
        after = copy.copy(self)
        after._weigh(after._decompose(samples) @ (samples.y - self.level))
        return after

    def _cross(self, u: Array) -> Array:
        return self.kernel.covariance(u, self.u, self.now - self.samples.time)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The noise-free outputs and their variances, a row for each point."""
        u = self.kernel.place(x)
        cross = self._cross(u)
        left = self.kernel.variance(u)[:, None] - (cross @ self.axes) ** 2 @ self.precisions
        return self.level + cross @ self.weights, np.maximum(left, 1e-12) * self.variances

    def gradient(self, x: Array, by_mean: Array, by_variance: Array) -> Array:
        """At each point, of a sum of the outputs' means and variances, with its row of weights."""
        kernel, u = self.kernel, self.kernel.place(x)
        quadratic, smooth, sharpness, _, misfit = kernel.terms
        by_left = by_variance * self.variances
        explained = (self._cross(u) @ self.axes) * (by_left @ self.precisions.T)
        by_cross = by_mean @ self.weights.T - 2 * explained @ self.axes.T
        slope = 2 * smooth * sharpness * matern(sharpness * squared_distances(u, self.u))[1]
        by_u = (by_cross * (1 + 2 * quadratic * u @ self.u.T - slope)) @ self.u
        own = by_left.sum(axis=1) * (2 + 4 * (quadratic + misfit) * (u * u).sum(axis=1))
        return np.asarray(
            (by_u + ((by_cross * slope).sum(axis=1) + own)[:, None] * u) * kernel.metric
        )

    def covariance(self, a: Array, b: Array, noise: float) -> Array:
        """Between two sets of points, for an output of size 1 with this noise; without misfit."""
        u, v = self.kernel.place(a), self.kernel.place(b)
        left, right = self._cross(u) @ self.axes, self._cross(v) @ self.axes
        return np.asarray(
            self.kernel.covariance(u, v) - left / (self._eigenvalues + noise) @ right.T
        )

    def loo_predict(self) -> tuple[Array, Array]:
        """Each sample as the others predict it, and the variance of that, noise included."""
        precision = self.axes**2 @ self.precisions
        return self.samples.y - self.weights / precision, self.variances / precision
