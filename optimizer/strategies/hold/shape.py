"""The peak's shape: from an earlier run's shots, and as a Hessian that is safe to step by."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...space import Array
from .quadratic import COUPLING, DriftingQuadratic
from .survey import WIDEST


def positive(means: Array, deviations: Array) -> Array:
    """About the mean of a normal distribution that is cut off below 0."""
    return np.asarray(np.maximum(means + np.sqrt(means**2 + 2.5 * deviations**2), deviations) / 2)


@dataclass(frozen=True)
class Shape:
    """A positive definite Hessian, in which each curvature is raised by what is unsure about it."""

    curvatures: Array  # along each knob, and then each reading of the context
    hessian: Array  # of the knobs
    inverse: Array
    pull: Array  # the Hessian's columns for the knobs, with rows for the context too
    drift: Array  # a covariance of the optimum that costs 1/2 a knob

    @classmethod
    def of(cls, model: DriftingQuadratic, noise: float, moves: Array) -> Shape:
        knobs, diagonal = model.knobs, model.diagonal
        doubts = np.sqrt(np.abs(model.covariance[diagonal, diagonal]))
        curvatures = positive(model.mean[diagonal], doubts)
        curvatures[:knobs] = np.maximum(curvatures[:knobs], noise / WIDEST**2 / 4)
        widths, pull = curvatures[:knobs] ** -0.5, model.hessian()[:, :knobs]
        values, vectors = np.linalg.eigh(pull[:knobs] * np.outer(widths, widths))
        axes = np.zeros((knobs, len(curvatures)))
        axes[:, :knobs] = vectors.T * widths
        products = 2 * model.products(axes)
        spread = products @ model.covariance[model.curvatures, model.curvatures] * products
        values = np.maximum(positive(values, 0.6 * np.sqrt(np.abs(spread.sum(axis=1)))), 0.02)
        pull[:knobs] = hessian = (vectors * values) @ vectors.T / np.outer(widths, widths)
        inverse = (axes[:, :knobs].T / values) @ axes[:, :knobs]
        # Knobs may drift by like shares of their widths, or by like shares of their ranges.
        drift = np.diag(0.7 * widths**2 + 0.3 / curvatures[:knobs].mean())
        drift = drift / np.sum(drift * hessian) + moves
        return cls(curvatures, hessian, inverse, pull, drift * knobs / np.sum(drift * hessian))

    def loss(self, step: Array) -> float:
        """What it costs to be this far from the optimum."""
        step = step[: len(self.hessian)]
        return float(step @ self.hessian @ step / 2)


def fitted_curvatures(points: Array, costs: Array, noise: float) -> tuple[Array, Array] | None:
    """The mean and covariance of the curvatures, by robust Bayesian regression on a run's shots.

    None if the shots are too few, or if a quadratic does not explain them.
    """
    count, knobs = points.shape
    if count < 2 * knobs + 6 or not (spreads := points.var(axis=0)).all():
        return None
    rises = costs - np.quantile(costs, 0.1)
    size = max(float(np.quantile(rises, 0.9)), noise)
    layout = DriftingQuadratic(knobs, points[np.argsort(costs)[: count // 4]].mean(axis=0))
    features = layout.features(points - layout.reference)
    scales, rows, columns = 4 * size / knobs / spreads, layout.rows, layout.columns
    expected = variances = noise**2 + (0.1 * rises) ** 2
    for _ in range(6):
        prior = np.ones(features.shape[1])
        prior[0], prior[layout.gradient] = 10 * size, np.sqrt(size * scales)
        prior[layout.curvatures] = COUPLING * np.sqrt(scales[rows] * scales[columns])
        prior[layout.diagonal] = 2 * scales
        weighted = features * prior / np.sqrt(variances)[:, None]
        covariance = np.linalg.inv(weighted.T @ weighted + np.eye(len(prior)))
        mean = prior * (covariance @ weighted.T @ (rises / np.sqrt(variances)))
        fitted = np.sum(weighted @ covariance * weighted)
        covariance *= np.outer(prior, prior)
        errors = rises - features @ mean
        misfit = max(1, 2.2 * np.median(errors**2 / expected) * count / max(count - fitted, 1))
        variances = np.maximum(misfit * expected, errors**2 / 4)
        scales = positive(mean[layout.diagonal], np.sqrt(np.diag(covariance)[layout.diagonal]))
    if np.median(np.abs(errors)) > 0.15 * size:
        return None
    return mean[layout.curvatures], covariance[layout.curvatures, layout.curvatures]
