"""The bowl model: a Gaussian process that expects an optimum.

With u = (x - centre) @ metric, the height of a shot (its warped cost) is the sum of
- a bowl, |u - anchor|² / 2, flattening far away;
- a linear and a quadratic term, for the errors in the bowl's position and shape;
- ripples, of all lengths (a rational quadratic kernel), for all that a bowl cannot say;
- a tilt and a level that drift from shot to shot; and noise.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..history import Shots
from ..parameters import Array
from .algebra import improve, squared_distances, surprise
from .prior import Prior, Settings
from .warp import Warp

_JITTER = 1e-9
_TAIL = 0.3  # the smaller, the wider the range of the ripples' lengths
_ROUGHNESS = 0.05  # of the ripples' size


def ripple_shape(squares: Array) -> tuple[Array, Array]:
    """The correlation at these squared distances, and minus twice its slope in them."""
    spread = 1 + squares / (2 * _TAIL)
    correlation = spread**-_TAIL
    return correlation, correlation / spread


@dataclass(frozen=True)
class Bowl:
    """The model's mean and covariance before it is conditioned on shots."""

    prior: Prior
    vector: Array
    centre: Array
    anchor: Array  # where the bottom is expected
    expected_warp: Warp
    memory: float  # the drift's time scale, in shots

    @cached_property
    def settings(self) -> Settings:
        return self.prior.settings(self.vector)

    @cached_property
    def warp(self) -> Warp:
        return replace(self.expected_warp, bend=self.expected_warp.bend + self.settings.logs.bend)

    @cached_property
    def powers(self) -> tuple[float, float, float, float]:
        """The variances of the ripples, the quadratic term, the drifting tilt and the level."""
        logs = self.settings.logs
        relative = np.array([0, logs.curvature + logs.skew, logs.wander, logs.sway])
        return tuple(np.exp(2 * (logs.size + relative)).tolist())

    @cached_property
    def bottom(self) -> Array:
        return self.place(self.anchor)

    def place(self, x: Array) -> Array:
        return np.asarray((x - self.centre) @ self.settings.metric)

    def mean(self, u: Array) -> tuple[Array, Array]:
        """The bowl's height, and its steepness: the gradient is steepness * (u - bottom)."""
        logs = self.settings.logs
        curvature, flattening = math.exp(logs.size + logs.curvature), math.exp(logs.flattening)
        far = flattening * ((u - self.bottom) ** 2).sum(axis=-1) / 2
        return curvature / flattening * np.log1p(far), curvature / (1 + far)

    def fading(self, lag: Array | float) -> tuple[Array, Array]:
        """The correlations of the tilt (smooth) and of the level (rough) so many shots apart."""
        lag = np.abs(lag) / self.memory
        rough = np.exp(-lag)
        return (1 + lag) * rough, rough

    def covariance(
        self, a: Array, b: Array, fading: tuple[Array | float, Array | float] = (1, 1)
    ) -> Array:
        ripple, quadratic, wander, sway = self.powers
        smooth, rough = fading
        inner, tilts = a @ b.T, self.settings.tilts
        total = ripple * ripple_shape(squared_distances(a, b))[0]
        total += inner * (quadratic * inner + wander * smooth)
        total += a @ tilts @ tilts.T @ b.T
        total += sway * rough + 1
        return np.asarray(total)

    def pull(self, u: Array, others: Array, weights: Array, smooth: Array | float = 1.0) -> Array:
        """The gradient at u of covariance(u, others) @ weights. `smooth` is the tilt's fading."""
        ripple, quadratic, wander, _ = self.powers
        tilts, gaps = self.settings.tilts, others - u
        ripples = ripple * weights * ripple_shape((gaps * gaps).sum(axis=1))[1]
        along = weights * (2 * quadratic * (others @ u) + wander * smooth)
        return np.asarray(ripples @ gaps + along @ others + tilts @ (weights @ others @ tilts))

    def variance(self, u: Array) -> Array:
        ripple, quadratic, wander, sway = self.powers
        square, tilt = (u * u).sum(axis=1), ((u @ self.settings.tilts) ** 2).sum(axis=1)
        return np.asarray(ripple + square * (quadratic * square + wander) + tilt + sway + 1)

    def noise(self, height: Array) -> Array:
        """The variance of a shot at this height."""
        in_cost = math.exp(2 * self.settings.logs.cost_noise) * self.warp.slope(height) ** 2
        in_height = math.exp(2 * self.settings.logs.height_noise)
        return np.asarray(in_cost + in_height + _JITTER * (1 + self.powers[0]))

    def scatter(self, height: Array) -> Array:
        """The noise, and a roughness that keeps the posterior from trusting the fit too far."""
        return np.asarray(self.noise(height) + _ROUGHNESS**2 * self.powers[0])

    def fitted(self, shots: Shots, steps: int) -> Bowl:
        """The same model with settings that make these shots more probable."""
        scale = self.prior.step_sizes
        fading = self.fading(shots.time[:, None] - shots.time)

        def at(scaled: Array) -> Bowl:
            return replace(self, vector=np.clip(scaled * scale, -6, 6))

        def loss(scaled: Array) -> tuple[float, Array]:
            value, gradient = at(scaled).loss(shots, *fading)
            return value, gradient * scale

        starts = [self.vector, *self.prior.with_more_drift(self.vector)]
        return at(improve(loss, [start / scale for start in starts], steps))

    def loss(self, shots: Shots, smooth: Array, rough: Array) -> tuple[float, Array]:
        """Minus the log posterior of the settings, and its gradient with respect to `vector`."""
        settings, logs = self.settings, self.settings.logs
        ripple, quadratic, wander, sway = self.powers
        u, height = self.place(shots.x), self.warp.height(shots.cost)
        inner, tilted = u @ u.T, u @ settings.tilts
        ripples, slopes = ripple_shape(squared_distances(u, u))
        covariance = ripple * ripples + inner * (quadratic * inner + wander * smooth)
        covariance += tilted @ tilted.T + sway * rough + 1
        stated, slope = self.warp.variance(shots.cost, shots.deviation), self.warp.slope(height)
        covariance.flat[:: len(u) + 1] += self.noise(height) + stated
        mean, steepness = self.mean(u)
        value, weights, pull = surprise(covariance, height - mean)
        penalty, by_vector = self.prior.penalty(self.vector)
        value += penalty - np.log(slope).sum()

        slopes *= ripple * pull
        skewed, drifted = quadratic * pull * inner, wander * pull * smooth
        by_tilted, by_noise = pull @ tilted, pull.diagonal()
        by_tilt = (by_tilted * tilted).sum(axis=0)
        by_u = (slopes + 2 * skewed + drifted) @ u - slopes.sum(axis=1)[:, None] * u
        by_metric = (
            (shots.x - self.centre).T @ (by_u + by_tilted @ settings.tilts.T)
            - (shots.x - self.anchor).T @ ((weights * steepness)[:, None] * (u - self.bottom))
            + settings.offsets @ (by_tilted.T @ u)
        )
        by = {
            "offset": by_tilt.sum(),
            "skew": np.vdot(skewed, inner),
            "wander": np.vdot(drifted, inner),
            "sway": sway * np.vdot(pull, rough),
            "flattening": weights @ (mean - steepness * ((u - self.bottom) ** 2).sum(axis=1) / 2),
            "cost_noise": math.exp(2 * logs.cost_noise) * by_noise @ slope**2,
            "height_noise": math.exp(2 * logs.height_noise) * by_noise.sum(),
        }
        by["curvature"] = by["offset"] + by["skew"] - weights @ mean
        by["size"] = by["curvature"] + by["wander"] + by["sway"] + ripple * np.vdot(ripples, pull)
        bent = replace(self.warp, bend=self.warp.bend + 1e-5)
        bent_height = bent.height(shots.cost)
        stretch = np.log(bent.slope(bent_height) / slope)
        noisier = 2 * math.exp(2 * logs.cost_noise) * slope**2 * stretch
        noisier += bent.variance(shots.cost, shots.deviation) - stated
        by["bend"] = 1e5 * (
            weights @ (bent_height - height) + by_noise @ noisier / 2 - stretch.sum()
        )
        return value, by_vector + self.prior.gradient(settings, by, by_metric, by_tilt)
