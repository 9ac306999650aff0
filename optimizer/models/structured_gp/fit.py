"""The most probable hyperparameters, by a few steps of L-BFGS on hand-written gradients."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...data import Shots
from ...space import Array
from ...tuning import TUNING
from ..distances import squared_distances
from ..linalg import lbfgs, neg_log_likelihood
from ..replicates import Replicates
from .prior import GPPrior, rational_quadratic, rough_correlation

_NUDGE = 1e-5
_NO_CONTEXT = np.empty((0, 1, 1))


def fitted(prior: GPPrior, shots: Shots, steps: int) -> GPPrior:
    """The same model with hyperparameters that make these shots more probable."""
    scale = prior.hyperprior.step_sizes
    fading = prior.fading(shots.time[:, None] - shots.time)
    alike = prior.frame.context.correlations(shots.context, shots.context)

    def at(scaled: Array) -> GPPrior:
        return replace(prior, vector=np.clip(scaled * scale, -5, 5))

    def loss(scaled: Array) -> tuple[float, Array]:
        value, gradient = neg_log_posterior(at(scaled), shots, fading, alike)
        return value, gradient * scale

    starts = [prior.vector, *prior.hyperprior.with_more_drift(prior.vector)]
    end, value = lbfgs(loss, [start / scale for start in starts], steps)
    if (start := prior.hyperprior.with_all_context(at(end).vector)) is not None:
        # Once noise has absorbed a reading's effect, no gradient leads to it.
        end, value = min((end, value), lbfgs(loss, [start / scale], steps), key=lambda fit: fit[1])
    if (start := _noise_as_roughness(at(end), shots)) is not None:
        other, other_value = lbfgs(loss, [start / scale], steps)
        # Of two mistakes, taking noise for roughness does the less harm.
        end = other if other_value < value + TUNING.roughness_favour else end
    return at(end)


def _noise_as_roughness(prior: GPPrior, shots: Shots) -> Array | None:
    """A second start, if repeats agree far better than the fitted noise allows."""
    replicates = Replicates(shots)
    if not replicates.freedom:
        return None
    level = float(np.median(prior.warp.level(replicates.means[replicates.counts > 1])))
    excess = prior.noise_in_cost(level) / (replicates.noise + 1e-300)
    logs, noise = prior.hyper.logs, math.sqrt(prior.noise(np.array([level]))[0])
    if excess < 3 or noise < 0.5 * math.sqrt(prior.variances.rough):
        return None
    lower = math.log(min(excess, 30))
    return prior.hyperprior.with_values(
        prior.vector,
        roughness=math.log(noise**2 + prior.variances.rough) / 2 - logs.size,
        **{
            name: getattr(logs, name) - lower
            for name in ("cost_noise", "signal_noise", "level_drift")
        },
    )


def neg_log_posterior(
    prior: GPPrior, shots: Shots, in_time: tuple[Array, Array], alike: Array = _NO_CONTEXT
) -> tuple[float, Array]:
    """Of the hyperparameters, up to a constant, and its gradient with respect to their vector.

    `in_time` and `alike` are the shots' correlations in time and in each reading of the context.
    """
    fading = prior.in_context(in_time, alike)
    hyper, var, frame = prior.hyper, prior.variances, prior.frame
    u = prior.place(shots.x)
    inner, tilted, squares = u @ u.T, u @ hyper.tilts, squared_distances(u, u)
    smooth, slopes = rational_quadratic(squares)
    rough, rough_slopes = rough_correlation(squares, prior.rough_length)
    covariance = inner * (var.quadratic * inner + var.gradient_drift * fading[0])
    covariance += var.smooth * smooth + var.rough * rough
    covariance += tilted @ tilted.T + var.level_drift * fading[1] + 1
    level, noise, terms, slope = prior.linearised(shots, prior.warp)
    covariance.flat[:: len(u) + 1] += noise
    mean, steepness = prior.mean(u)
    value, weights, by_covariance = neg_log_likelihood(covariance, level - mean)
    penalty, by_vector = prior.hyperprior.penalty(prior.vector)

    rough_slopes *= var.rough * by_covariance
    slopes *= var.smooth * by_covariance
    slopes += rough_slopes
    skewed = var.quadratic * by_covariance * inner
    drifted = var.gradient_drift * by_covariance * fading[0]
    by_tilted, by_noise = by_covariance @ tilted, by_covariance.diagonal()
    by_tilts, gaps = u.T @ by_tilted, u - prior.bottom
    by_u = (slopes + 2 * skewed + drifted) @ u - slopes.sum(axis=1)[:, None] * u
    by_metric = (
        (shots.x - frame.centre).T @ (by_u + by_tilted @ hyper.tilts.T)
        - (shots.x - frame.anchor).T @ ((weights * steepness)[:, None] * gaps)
        + hyper.offsets @ by_tilts.T
    )
    by = {
        "offset": np.vdot(by_tilted, tilted),
        "skew": np.vdot(skewed, inner),
        "roughness": var.rough * np.vdot(by_covariance, rough),
        "rough_length": np.vdot(rough_slopes, squares) / 2,
        "gradient_drift": np.vdot(drifted, inner),
        "level_drift": var.level_drift * np.vdot(by_covariance, fading[1]),
        "flattening": weights @ (mean - steepness * (gaps * gaps).sum(axis=1) / 2),
        "cost_noise": by_noise @ terms[0],
        "signal_noise": by_noise @ terms[1],
        "misfit": by_noise @ terms[2],
    }
    by["curvature"] = by["offset"] + by["skew"] - weights @ mean
    by["size"] = var.smooth * np.vdot(smooth, by_covariance) + prior.jitter * by_noise.sum()
    by["size"] += by["curvature"] + by["roughness"] + by["gradient_drift"] + by["level_drift"]
    by_context = np.zeros_like(hyper.context)
    for column, each in enumerate(alike):
        weighted = by_covariance * each
        by_context[column] = hyper.context[column] * (np.vdot(weighted, inner), weighted.sum())
    by["gradient_drift"] -= by_context[:, 0].sum()
    by["level_drift"] -= by_context[:, 1].sum()
    warp = prior.warp
    for name, unit, nudged in (
        ("bend", 1, replace(warp, bend=warp.bend + _NUDGE)),
        ("power", abs(prior.expected_warp.bend), replace(warp, power=warp.power + _NUDGE)),
    ):
        moved, noisier, _, steeper = prior.linearised(shots, nudged)
        change = weights @ (moved - level) + by_noise @ (noisier - noise) / 2
        by[name] = unit * (change - np.log(steeper / slope).sum()) / _NUDGE
    by_offsets = hyper.metric @ by_tilts
    by_vector += prior.hyperprior.gradient(
        prior.vector, hyper, by, by_metric, by_offsets, by_context
    )
    return value + penalty - np.log(slope).sum(), by_vector
