"""The statistics of shots at one setting: their means, and whether they meet the limits."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.records import ConfirmationBegun, Measures, Shot
from shotloop.optimizer import Limit

# A model is not believed beyond this.
SUREST_MODEL = 0.999
# The run's noise is pooled with the repeats' own scatter, at so many degrees of freedom.
FREEDOM_OF_THE_RUN = 8


def confidence_of(
    limits: Sequence[Limit], repeats: Sequence[Measures], plan: ConfirmationBegun
) -> float | None:
    """The probability that the setting meets the limits.

    The model's estimate and the repeats' mean are independent, and are weighted by their
    precisions. The model's deviation is the largest that its confidence allows.
    """
    if not limits or len(repeats) < 2:
        return None
    prior = min(plan.confidence or 0, SUREST_MODEL)
    risk = 0.0
    for limit in limits:
        rows = _stacked([shot[limit.name] for shot in repeats])
        mean, error = rows.mean(axis=0), _error(rows, plan.reading_noise.get(limit.name))
        expected = np.asarray(plan.expected.get(limit.name, math.nan))
        if prior > 0.5 and expected.shape == mean.shape and limit.excess(expected) < 0:
            deviation = _margins(limit, expected).min(axis=0) / NormalDist().inv_cdf(prior)
            share = (error / np.hypot(error, deviation)) ** 2
            mean, error = mean + share * (expected - mean), error * np.sqrt(1 - share)
        with np.errstate(all="ignore"):
            scores = _margins(limit, mean) / error
        # A flag or a count that sat on its limit every time has met it.
        scores = scores[(_margins(limit, rows) != 0).any(axis=1)]
        risk += sum(NormalDist().cdf(-score) for score in scores if not math.isnan(score))
    return max(0.0, 1 - risk)


def mean_readings(shots: list[Shot]) -> Measures:
    """Of each reading, over the shots that have it."""
    found: dict[str, list[Any]] = {}
    for shot in shots:
        for name, value in shot.readings.items():
            is_fit = shot.status is ShotStatus.OK or name in shot.measures
            if is_fit and not np.isnan(value).any():
                found.setdefault(name, []).append(value)
    return {name: _stacked(values).mean(axis=0) for name, values in found.items()}


def _stacked(measures: Sequence[Any]) -> Any:
    """One reading of several shots, a row each. Rows of unlike length give their extremes."""
    if len({np.shape(measure) for measure in measures}) > 1:
        measures = [(np.min(measure), np.max(measure)) for measure in measures]
    return np.clip(measures, -1e150, 1e150)


def student_95(freedom: float) -> float:
    """Student's two-sided 95% point, to 1%. scipy would take the daemon half a second to load."""
    return 1.96 + 2.4 / freedom + 2.4 / freedom**2 + 3 / freedom**3 + 2.95 / freedom**4


def _error(rows: Any, noise: float | None) -> Any:
    """Of their mean, widened as Student's distribution is."""
    own, borrowed = len(rows) - 1, 0 if noise is None else FREEDOM_OF_THE_RUN
    variance = (own * rows.var(axis=0, ddof=1) + borrowed * (noise or 0) ** 2) / (own + borrowed)
    return np.sqrt(variance / len(rows)) * student_95(own + borrowed) / student_95(math.inf)


def _margins(limit: Limit, numbers: Any) -> Any:
    ends = ((1, limit.min), (-1, limit.max))
    return np.array([sign * (numbers - end) for sign, end in ends if end is not None])
