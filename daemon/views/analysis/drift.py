"""Whether the cost of a given setting changed during a run."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from shotloop.daemon.views.analysis.model import Sample
from shotloop.daemon.views.analysis.significance import regress
from shotloop.daemon.views.analysis.validation import CrossValidation
from shotloop.daemon.views.common.theme import Array

FEWEST_SHOTS = 30
CHANCE = 1e-4  # low, since each shot is in several of the differences that are tested
SMALLEST = 0.01  # of the range of the costs


@dataclass(frozen=True)
class Drift:
    numbers: Array
    residuals: Array
    """Each shot's cost, less what a fit that never saw it expects of its setting."""
    trend: Array | None
    """The drift at each of those shots; None if none is seen."""
    detectable: float
    """A steady drift smaller than this would not have been seen."""

    @property
    def size(self) -> float:
        return 0.0 if self.trend is None else float(np.ptp(self.trend))


def drift_of(sample: Sample, validation: CrossValidation) -> Drift | None:
    """A model may mistake the knobs' progress for drift, so one that knows no time must agree."""
    if len(validation) < FEWEST_SHOTS:
        return None
    drift = _test(validation, at_end=True)
    if drift.size and not (
        _fits(drift) and _test(CrossValidation(sample, shuffled=True), at_end=False).size
    ):
        return replace(drift, trend=None, detectable=max(drift.detectable, drift.size))
    return drift


def _fits(drift: Drift) -> bool:
    """Whether the residuals themselves follow the trend, which was fitted to their differences.

    Along a search's path neighbours are close in time too, so a slight misfit adds up to a trend.
    """
    about_trend = np.abs(drift.residuals - drift.trend).mean()
    return bool(about_trend < np.abs(drift.residuals - np.median(drift.residuals)).mean())


def _test(validation: CrossValidation, *, at_end: bool) -> Drift:
    """Compares each shot with those nearest in setting, which share the model's misfit."""
    numbers, neighbours = validation.numbers, validation.neighbours()
    predicted = validation.predict(validation.points, at_end=at_end)
    residuals = validation.measured - predicted
    time = 2 * (numbers - numbers.min()) / np.ptp(numbers) - 1

    def contrast(values: Array) -> Array:
        return np.asarray(values - values[neighbours].mean(axis=1))

    differences = contrast(residuals)
    limit = 3 * np.quantile(np.abs(differences), 0.8)
    smallest, detectable = SMALLEST * float(np.ptp(validation.measured)), 0.0
    for degree in (1, 3):
        shapes = np.polynomial.legendre.legvander(time, degree)[:, 1:]
        features = np.c_[contrast(shapes), contrast(predicted)]
        fitted, covariance = regress(features, differences.clip(-limit, limit))
        fitted, covariance = fitted[:degree], covariance[:degree, :degree]
        detectable = detectable or max(8 * float(np.sqrt(covariance[0, 0])), smallest)
        trend = shapes @ fitted
        wald = fitted @ np.linalg.pinv(covariance) @ fitted
        if chdtrc(degree, wald) < CHANCE and np.ptp(trend) > smallest:
            return Drift(numbers, residuals, trend + np.median(residuals - trend), detectable)
    return Drift(numbers, residuals, None, detectable)
