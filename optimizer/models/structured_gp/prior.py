"""The mean and the kernel of a Gaussian process that expects an optimum.

With u = (x - centre) @ metric, the level of a shot (its warped cost) is the sum of
- a bowl, |u - anchor|² / 2, flattening far away;
- a linear and a quadratic term, for the errors in the bowl's position and shape;
- a smooth and a rough rational quadratic kernel, for all that a bowl cannot say;
- a gradient and a level that drift in time, and vary with the context; and noise.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data import Shots
from ...space import Array
from ...tuning import TUNING
from ..distances import squared_distances
from .frame import Frame
from .hyperprior import Hyperparameters, Hyperprior
from .warp import Warp

_JITTER = 1e-9


class Variances(NamedTuple):
    """Of the kernel's terms. The last two include what goes with the context."""

    smooth: float
    rough: float
    quadratic: float
    gradient_drift: float
    level_drift: float


class Conditions(NamedTuple):
    """The times of some shots, and their rows of context. One of either may stand for all."""

    time: Array
    context: Array

    @classmethod
    def of(cls, shots: Shots) -> Conditions:
        return cls(shots.time, shots.context)


class Linearised(NamedTuple):
    """Shots as the process sees them."""

    level: Array
    noise: Array  # the variance of each level
    terms: tuple[Array, Array, Array]  # of that: constant, going with the signal, and misfit
    slope: Array  # of the level, for a change in cost of one span


def rational_quadratic(squares: Array) -> tuple[Array, Array]:
    """The smooth correlation at these squared distances, and minus twice its slope in them."""
    inverse = 1 / (1 + 2 * squares)
    correlation = np.sqrt(np.sqrt(inverse))
    return correlation, correlation * inverse


def rough_correlation(squares: Array, length: float) -> tuple[Array, Array]:
    """The same for the rough kernel, whose tail is short."""
    inverse = 1 / (1 + squares * (0.25 / length**2))
    correlation = inverse * inverse
    return correlation, correlation * inverse / length**2


@dataclass(frozen=True)
class GPPrior:
    """The model's mean and covariance before it is conditioned on shots."""

    hyperprior: Hyperprior
    vector: Array
    frame: Frame
    expected_warp: Warp

    @cached_property
    def hyper(self) -> Hyperparameters:
        return self.hyperprior.decode(self.vector, self.frame)

    @cached_property
    def warp(self) -> Warp:
        expected, logs = self.expected_warp, self.hyper.logs
        power = expected.power + logs.power * abs(expected.bend)
        return replace(expected, bend=expected.bend + logs.bend, power=power)

    @cached_property
    def variances(self) -> Variances:
        logs = self.hyper.logs
        skew = logs.curvature + logs.skew
        relative = (0, logs.roughness, skew, logs.gradient_drift, logs.level_drift)
        *others, gradient, level = (math.exp(2 * (logs.size + each)) for each in relative)
        return Variances(*others, *np.add(self.hyper.context.sum(axis=0), (gradient, level)))

    @cached_property
    def context_shares(self) -> Array:
        """Each reading's share in the variance of the gradient (first row) and of the level."""
        return np.asarray((self.hyper.context / self.variances[3:]).T)

    @property
    def rough_length(self) -> float:
        return math.exp(self.hyper.logs.rough_length)

    @cached_property
    def bottom(self) -> Array:
        return self.place(self.frame.anchor)

    def place(self, x: Array) -> Array:
        """Points of the unit cube as u."""
        return np.asarray((x - self.frame.centre) @ self.hyper.metric)

    def mean(self, u: Array) -> tuple[Array, Array]:
        """The bowl's level, and its steepness: the gradient is steepness * (u - bottom)."""
        logs = self.hyper.logs
        curvature, flattening = math.exp(logs.size + logs.curvature), math.exp(logs.flattening)
        far = flattening * ((u - self.bottom) ** 2).sum(axis=-1) / 2
        return curvature / flattening * np.log1p(far), curvature / (1 + far)

    def fading(self, lag: Array | float) -> tuple[Array, Array]:
        """The correlations of the gradient (Matérn 3/2) and of the level (1/2) so long apart."""
        lag = np.abs(lag) / self.frame.memory
        decay = np.exp(-lag)
        return (1 + lag) * decay, decay

    def in_context(self, fading: tuple[Array, Array], correlations: Array) -> tuple[Array, Array]:
        """The correlations in time, mixed with those in each reading of the context."""
        if not len(correlations):
            return fading
        gradient, level = (
            (1 - shares.sum()) * in_time + np.tensordot(shares, correlations, 1)
            for shares, in_time in zip(self.context_shares, fading, strict=True)
        )
        return gradient, level

    def between(self, a: Conditions, b: Conditions) -> tuple[Array, Array]:
        """The correlations of the gradient and of the level, with a row for each of a."""
        fading = self.fading(a.time[:, None] - b.time)
        if not a.context.size:
            return fading
        return self.in_context(fading, self.frame.context.correlations(a.context, b.context))

    def stationary(self, squares: Array) -> tuple[Array, Array]:
        """The smooth and the rough kernel together, and minus twice their slope in the squares."""
        smooth, rough = self.variances[:2]
        broad, fine = rational_quadratic(squares), rough_correlation(squares, self.rough_length)
        return smooth * broad[0] + rough * fine[0], smooth * broad[1] + rough * fine[1]

    def covariance(
        self, a: Array, b: Array, fading: tuple[Array | float, Array | float] = (1, 1)
    ) -> Array:
        var, inner, tilts = self.variances, a @ b.T, self.hyper.tilts
        total = self.stationary(squared_distances(a, b))[0]
        total += inner * (var.quadratic * inner + var.gradient_drift * fading[0])
        total += a @ tilts @ tilts.T @ b.T
        total += var.level_drift * fading[1] + 1
        return total

    def covariance_gradient(
        self, u: Array, others: Array, weights: Array, fading: Array | float = 1.0
    ) -> Array:
        """The gradient at u of covariance(u, others) @ weights."""
        var, tilts, gaps = self.variances, self.hyper.tilts, others - u
        towards = weights * self.stationary((gaps * gaps).sum(axis=1))[1]
        along = weights * (2 * var.quadratic * (others @ u) + var.gradient_drift * fading)
        return np.asarray(towards @ gaps + along @ others + tilts @ (weights @ others @ tilts))

    def smooth_part(self, u: Array, others: Array, weights: Array) -> tuple[Array, Array]:
        """mean + covariance(u, others) @ weights and its gradient, without roughness and drift."""
        var, tilts, inner = self.variances, self.hyper.tilts, u @ others.T
        smooth, slopes = rational_quadratic(squared_distances(u, others))
        towards, tilt = var.smooth * slopes * weights, tilts @ (weights @ others @ tilts)
        bowl, steepness = self.mean(u)
        level = bowl + (var.smooth * smooth + var.quadratic * inner**2 + 1) @ weights + u @ tilt
        gradient = (towards + 2 * var.quadratic * inner * weights) @ others + tilt
        gradient += steepness[:, None] * (u - self.bottom) - towards.sum(axis=1)[:, None] * u
        return level, gradient

    def gradient_covariance(self, u: Array, others: Array, fading: Array | None = None) -> Array:
        """Of the levels at `others` with the gradient at u, without the rough kernel's part.

        The gradient includes its drift only if that has a `fading`.
        """
        var, tilts, gaps = self.variances, self.hyper.tilts @ self.hyper.tilts.T, others - u
        along = 2 * var.quadratic * others @ u + (
            0 if fading is None else var.gradient_drift * fading
        )
        cross = var.smooth * rational_quadratic((gaps * gaps).sum(axis=1))[1][:, None] * gaps
        return np.asarray(cross + (along[:, None] * others + others @ tilts))

    def gradient_variance(self, u: Array, drift: float = 0.0) -> Array:
        """The covariance of that gradient with itself, given the variance of its drift."""
        var = self.variances
        total = self.hyper.tilts @ self.hyper.tilts.T + 2 * var.quadratic * np.outer(u, u)
        return np.asarray(total + (var.smooth + drift + 2 * var.quadratic * u @ u) * np.eye(len(u)))

    def variance(self, u: Array) -> Array:
        var = self.variances
        square, tilt = (u * u).sum(axis=1), ((u @ self.hyper.tilts) ** 2).sum(axis=1)
        constant = var.smooth + var.rough + var.level_drift + 1
        return np.asarray(square * (var.quadratic * square + var.gradient_drift) + tilt + constant)

    def linearised(self, shots: Shots, warp: Warp) -> Linearised:
        """Shots as levels. The warp is taken as straight round each one's denoised cost.

        Noise is added to the cost, so warping it too would bias the levels, and would let a fit
        gain by bending the warp until poor shots count for nothing.
        """
        base = warp.level(shots.denoised)
        slopes = warp.slopes(base)
        slope = slopes[0] / warp.span
        terms = self._noise_terms(base, slopes)
        noise = terms[0] + terms[1] + terms[2] + (slope * shots.deviation) ** 2 + self.jitter
        change = np.clip(slope * (shots.cost - shots.denoised), -100, 100)
        return Linearised(base + change, noise, terms, slopes[0])

    def _noise_terms(self, level: Array, slopes: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        logs, (by_cost, by_logarithm) = self.hyper.logs, slopes
        return (
            (math.exp(logs.cost_noise) * by_cost) ** 2,
            (math.exp(logs.signal_noise) * by_logarithm) ** 2,
            (math.exp(logs.misfit) * level) ** 2,
        )

    def noise(self, level: Array) -> Array:
        """The variance of a shot at this level."""
        constant, relative, misfit = self._noise_terms(level, self.warp.slopes(level))
        return np.asarray(constant + relative + misfit + self.jitter)

    def noise_in_cost(self, level: float) -> float:
        """The standard deviation of a shot at this level, in the cost's units."""
        at = np.array([level])
        return float(np.sqrt(self.noise(at)[0]) / self.warp.slopes(at)[0][0] * self.warp.span)

    @property
    def jitter(self) -> float:
        return _JITTER + (_JITTER + TUNING.nugget**2) * self.variances.smooth
