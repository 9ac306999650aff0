"""Numerical pieces that the Gaussian processes share."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from ..space import Array, Smooth

# glibc maps each block above 128 kB afresh, which is slow, until a larger one has been freed.
np.empty(30_000_000, np.uint8)


def matern(squares: Array) -> tuple[Array, Array]:
    """The Matérn 5/2 correlation at these squared distances, and its slope with respect to them."""
    r = np.sqrt(5 * squares)
    decay = np.exp(-r)
    first = (1 + r) * decay
    return first + (5 / 3) * squares * decay, (-5 / 6) * first


def inverse_cholesky(covariance: Array) -> Array:
    """The inverse W of the Cholesky factor: W.T @ W inverts the covariance."""
    jitter = 1e-12 * covariance.diagonal().max()
    factor, failed = lapack.dpotrf(covariance, lower=1)
    for _ in range(6):
        if not failed:
            return np.asarray(lapack.dtrtri(factor, lower=1, overwrite_c=1)[0])
        jitter *= 100
        factor, failed = lapack.dpotrf(covariance + jitter * np.eye(len(covariance)), lower=1)
    raise np.linalg.LinAlgError("the covariance is not positive definite")


def neg_log_likelihood(covariance: Array, residual: Array) -> tuple[float, Array, Array]:
    """A Gaussian's negative log likelihood, and its slopes: `weights` and `by_covariance`.

    It changes by weights @ d(residual) + sum(by_covariance * d(covariance)) / 2.
    """
    inverse = inverse_cholesky(covariance)
    by_covariance = inverse.T @ inverse
    weights = by_covariance @ residual
    by_covariance -= weights[:, None] * weights
    return float(residual @ weights / 2 - np.log(inverse.diagonal()).sum()), weights, by_covariance


def lbfgs(function: Smooth, starts: list[Array], steps: int) -> tuple[Array, float]:
    """A few cautious steps of L-BFGS, from the best start, for variables of order one."""
    (value, gradient), x = min(((function(x), x) for x in starts), key=lambda found: found[0][0])
    memory: list[tuple[Array, Array]] = []
    for _ in range(steps):
        move = _direction(gradient, memory)
        move *= 2 / max(np.abs(move).max(), 2)
        for _ in range(5):
            new_value, new_gradient = function(x + move)
            if new_value <= value + 1e-4 * gradient @ move:
                break
            move /= 4
        else:
            break
        if (change := new_gradient - gradient) @ move > 1e-10:
            memory.append((move, change))
        x, gain, value, gradient = x + move, value - new_value, new_value, new_gradient
        if gain < 0.003 and len(memory) > 2:
            break
    return x, value


def _direction(gradient: Array, memory: list[tuple[Array, Array]]) -> Array:
    if not memory:
        return np.asarray(-0.3 * gradient / max(1.0, float(np.linalg.norm(gradient))))
    direction, shares = -gradient, []
    for move, change in reversed(memory):
        shares.append(move @ direction / (move @ change))
        direction = direction - shares[-1] * change
    move, change = memory[-1]
    direction *= (move @ change) / (change @ change)
    for (move, change), share in zip(memory, reversed(shares), strict=True):
        direction += move * (share - change @ direction / (move @ change))
    return direction
