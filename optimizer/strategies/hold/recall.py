"""Which of the earlier shots give the peak's shape."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...space import Array
from .backlog import TimedShot
from .scale import CostScale
from .shape import fitted_curvatures
from .survey import Survey


def recalled_curvatures(
    survey: Survey, knobs: Array, scale: CostScale
) -> tuple[Array, Array] | None:
    """Their mean and covariance, by the latest tuning that a quadratic explains."""
    for shots in _tunings(survey, knobs):
        costs = np.array([scale.scaled(shot.cost) for shot in shots])
        top = min(costs.min(), 0) + 2 if scale.logarithmic else np.quantile(costs, 0.7)
        points = np.array([shot.x[knobs] for shot in shots])
        if fit := fitted_curvatures(points[costs < top], costs[costs < top], scale.first_noise):
            return fit
    return None


def _tunings(survey: Survey, knobs: Array) -> Iterator[list[TimedShot]]:
    """The latest first. Runs are pooled only as stages, until together they moved every knob.

    The peak's place and height change between days, so their pooled shots give a wrong shape.
    """
    rest = survey.calm[0].x
    others = np.delete(np.arange(len(rest)), knobs)
    pooled: list[TimedShot] = []
    unmoved = np.ones(len(knobs), bool)
    for run in survey.earlier_runs():
        if not (alike := [shot for shot in run if np.allclose(shot.x[others], rest[others])]):
            continue
        moved = np.ptp([shot.x[knobs] for shot in alike], axis=0) > 0
        if (moved & unmoved).any():
            pooled, unmoved = alike + pooled, unmoved & ~moved
            if not unmoved.any():
                yield pooled
                pooled, unmoved = [], np.ones(len(knobs), bool)
