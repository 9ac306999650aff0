"""The worth of a shot, from the mean and deviation of a reward (minus the cost). More is better."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from ..space import Array

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _z(mean: Array, deviation: Array, best: float, epsilon: float) -> Array:
    gain = mean - best - epsilon
    return np.clip(gain / np.maximum(deviation, 1e-150), -1e100, 1e100)


def log_probability_of_improvement(
    mean: Array, deviation: Array, best: float, epsilon: float = 0.0
) -> Array:
    return np.asarray(log_ndtr(_z(mean, deviation, best, epsilon)))


def log_expected_improvement(
    mean: Array, deviation: Array, best: float, epsilon: float = 0.0
) -> Array:
    """ln of σ (z Φ(z) + φ(z)), accurate where that underflows; minus infinity where σ = 0."""
    z = _z(mean, deviation, best, epsilon)
    log_density = -z * z / 2 - _LOG_ROOT_TWO_PI
    with np.errstate(all="ignore"):
        direct = np.log(z * ndtr(z) + np.exp(log_density))
        mills = math.sqrt(math.pi / 2) * erfcx(-z / math.sqrt(2))  # Φ(z) / φ(z)
        tail = log_density + np.where(z > -1e4, np.log1p(z * mills), -2 * np.log(-z))
        return np.asarray(np.log(deviation) + np.where(z > -1, direct, tail))


def log_combined_improvement(
    mean: Array, deviation: Array, best: float, epsilon: float, weight: float
) -> Array:
    """ln of PI + λ EI."""
    probability = log_probability_of_improvement(mean, deviation, best, epsilon)
    if not weight:
        return probability
    expected = log_expected_improvement(mean, deviation, best, epsilon)
    return np.asarray(np.logaddexp(probability, math.log(weight) + expected))


def upper_confidence_bound(mean: Array, deviation: Array, weight: float) -> Array:
    return np.asarray(mean + weight * deviation)


def srinivas_weight(shot: int, dim: int, failure: float = 0.1) -> float:
    """√β at a shot counted from 1: 2 ln(t^(d/2 + 2) π² / 3δ), for a continuous domain."""
    return math.sqrt(2 * ((dim / 2 + 2) * math.log(shot) + math.log(math.pi**2 / (3 * failure))))
