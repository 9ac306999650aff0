"""The bowl model: a Gaussian process that expects an optimum.

With u = (x - centre) @ metric, the height of a shot (its warped cost) is the sum of
- a bowl, |u - anchor|² / 2, flattening far away;
- a linear and a quadratic term, for the errors in the bowl's position and shape;
- ripples, with a squared-exponential kernel, for all that a bowl cannot say;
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


@dataclass(frozen=True)
class Bowl:
    """The model's mean and covariance before it is conditioned on shots."""

    prior: Prior
    vector: Array
    centre: Array
    anchor: Array  # where the bottom is expected
    cost_range: tuple[float, float]  # the lowest cost and the span
    memory: float  # the drift's time scale, in shots

    @cached_property
    def settings(self) -> Settings:
        return self.prior.settings(self.vector)

    @cached_property
    def warp(self) -> Warp:
        return Warp(*self.cost_range, self.settings.logs.bend)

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

    def covariance(self, a: Array, b: Array, lag: Array | float = 0.0) -> Array:
        ripple, quadratic, wander, sway = self.powers
        smooth, rough = self.fading(lag)
        inner, tilts = a @ b.T, self.settings.tilts
        total = ripple * np.exp(-0.5 * squared_distances(a, b))
        total += inner * (quadratic * inner + wander * smooth)
        total += (a @ tilts) @ (b @ tilts).T
        total += sway * rough + 1
        return np.asarray(total)

    def variance(self, u: Array) -> Array:
        ripple, quadratic, wander, sway = self.powers
        square, tilt = (u * u).sum(axis=1), ((u @ self.settings.tilts) ** 2).sum(axis=1)
        return np.asarray(ripple + square * (quadratic * square + wander) + tilt + sway + 1)

    def noise(self, height: Array, stated: Array | float = 0.0) -> Array:
        """The variance of a shot at this height, given its stated deviation in cost."""
        logs = self.settings.logs
        in_cost = math.exp(2 * logs.cost_noise) + np.minimum(stated / self.warp.span, 1e3) ** 2
        floor = math.exp(2 * logs.height_noise) + _JITTER * (1 + self.powers[0])
        return np.asarray(in_cost * self.warp.slope(height) ** 2 + floor)

    def fitted(self, shots: Shots, steps: int) -> Bowl:
        """The same model with settings that make these shots more probable."""
        scale = self.prior.step_sizes
        fading = self.fading(shots.time[:, None] - shots.time)

        def at(scaled: Array) -> Bowl:
            return replace(self, vector=np.clip(scaled * scale, -6, 6))

        def loss(scaled: Array) -> tuple[float, Array]:
            value, gradient = at(scaled).loss(shots, *fading)
            return value, gradient * scale

        return at(improve(loss, self.vector / scale, steps))

    def loss(self, shots: Shots, smooth: Array, rough: Array) -> tuple[float, Array]:
        """Minus the log posterior of the settings, and its gradient with respect to `vector`."""
        settings, logs = self.settings, self.settings.logs
        ripple, quadratic, wander, sway = self.powers
        u, height = self.place(shots.x), self.warp.height(shots.cost)
        inner, tilted = u @ u.T, u @ settings.tilts
        ripples = ripple * np.exp(-0.5 * squared_distances(u, u))
        covariance = ripples + inner * (quadratic * inner + wander * smooth)
        covariance += tilted @ tilted.T + sway * rough + 1
        noise, slope = self.noise(height, shots.deviation), self.warp.slope(height)
        covariance.flat[:: len(u) + 1] += noise
        mean, steepness = self.mean(u)
        value, weights, pull = surprise(covariance, height - mean)
        value += self.vector @ self.vector / 2 - np.log(slope).sum()

        ripples *= pull
        skewed, drifted = quadratic * pull * inner, wander * pull * smooth
        by_tilted, by_noise = pull @ tilted, pull.diagonal()
        by_tilt = (by_tilted * tilted).sum(axis=0)
        by_u = (ripples + 2 * skewed + drifted) @ u - ripples.sum(axis=1)[:, None] * u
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
        by["size"] = by["curvature"] + by["wander"] + by["sway"] + ripples.sum()
        bent = replace(self.warp, bend=logs.bend + 1e-5)
        bent_height = bent.height(shots.cost)
        stretch = np.log(bent.slope(bent_height) / slope)
        warped_noise = noise - math.exp(2 * logs.height_noise) - _JITTER * (1 + ripple)
        by["bend"] = 1e5 * (
            weights @ (bent_height - height) + (by_noise * warped_noise - 1) @ stretch
        )
        return value, self.vector + self.prior.gradient(settings, by, by_metric, by_tilt)
