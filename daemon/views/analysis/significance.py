"""The statistical tests that the report's claims must pass."""

import numpy as np
from scipy.special import stdtr

from shotloop.daemon.views.common.theme import Array

# Strict, since the folds of a cross-validation share shots, which makes its tests too bold.
FALSE_DISCOVERY_RATE = 0.004


def p_value(estimate: float, error: float, freedom: float) -> float:
    """One-sided, by Student's t: the chance of so large an estimate if the truth is 0."""
    if not error or freedom < 1:
        return float(estimate <= 0 or freedom < 1)
    return float(stdtr(freedom, -estimate / error))


def standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0


def discoveries(p_values: list[float]) -> list[bool]:
    """Which tests pass, by Benjamini and Hochberg's rule."""
    ranked = enumerate(sorted(p_values), 1)
    passing = [p for rank, p in ranked if p <= FALSE_DISCOVERY_RATE * rank / len(p_values)]
    return [p <= max(passing, default=-1.0) for p in p_values]


def regress(features: Array, target: Array) -> tuple[Array, Array]:
    """Least-squares coefficients, and their covariance under uneven noise (HC3)."""
    sizes = np.abs(features).max(axis=0)
    sizes[sizes == 0] = 1
    solver = np.linalg.pinv(features / sizes, rcond=1e-9) / sizes[:, None]
    coefficients = solver @ target
    leverage = np.minimum(np.einsum("ij,ji->i", features, solver), 0.999)
    influence = solver * ((target - features @ coefficients) / (1 - leverage))
    return coefficients, influence @ influence.T


def jackknife_error(estimates: Array) -> Array:
    """The standard error of an estimate, from one row for each fit that left out a fold."""
    return np.asarray(np.sqrt((len(estimates) - 1) * estimates.var(axis=0)))
