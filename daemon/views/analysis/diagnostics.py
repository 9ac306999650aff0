"""How well the apparatus and the model behaved: drift, duty cycle, retries and prediction."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common.theme import Array


@dataclass(frozen=True)
class Drift:
    """Each shot's cost, less what the model expects of its setting at the end of the run."""

    numbers: Array
    residuals: Array
    trend_numbers: Array
    trend: Array
    """The mean residual of each stretch of the run."""
    size: float
    """From the lowest stretch to the highest; 0 if chance would explain it."""


@dataclass(frozen=True)
class Accuracy:
    """The model's predictions of shots that it had not seen."""

    numbers: Array
    measured: Array
    predicted: Array
    explained: float
    """The share of the variance in their costs that it foresaw."""


class Retries(NamedTuple):
    culprit: str
    attempts: int
    latest: str


class Duty(NamedTuple):
    share: float
    seconds: float
    seconds_per_shot: float


@dataclass(frozen=True)
class Diagnostics:
    drift: Drift | None
    accuracy: Accuracy | None
    duty: Duty | None
    retries: list[Retries]


def diagnostics_of(run: Analysis) -> Diagnostics:
    return Diagnostics(_drift(run), _accuracy(run), _duty(run.started, run.finished), _retries(run))


def _drift(run: Analysis) -> Drift | None:
    rows = run.fitted[run.usual[run.fitted]]
    if run.model is None or len(rows) < 20:
        return None
    numbers = run.shots.number[rows]
    residuals = run.shots.cost[rows] - run.model.predict(run.points[rows])[0]
    stretches = np.array_split(np.arange(len(rows)), min(len(rows) // 10, 10))
    trend = np.array([residuals[stretch].mean() for stretch in stretches])
    errors = np.array([residuals[s].std(ddof=1) / np.sqrt(len(s)) for s in stretches])
    error = np.hypot(errors[trend.argmin()], errors[trend.argmax()])
    # A model that is sure of itself has small residuals, so the noise is a second bar to clear.
    real = np.ptp(trend) > max(5 * error, run.noise or 0, 1e-3 * run.scale)
    middles = np.array([numbers[stretch].mean() for stretch in stretches])
    return Drift(numbers, residuals, middles, trend, float(np.ptp(trend)) if real else 0.0)


def _accuracy(run: Analysis) -> Accuracy | None:
    if run.model is None:
        return None
    indices, predicted, _ = run.model.held_out()
    usual = run.usual[run.fitted[indices]]
    rows, predicted = run.fitted[indices][usual], predicted[usual]
    measured = run.shots.cost[rows]
    if len(rows) < 2 or not np.ptp(measured):
        return None
    explained = 1 - np.mean((measured - predicted) ** 2) / measured.var()
    return Accuracy(run.shots.number[rows], measured, predicted, float(explained))


def _duty(started: Array, finished: Array) -> Duty | None:
    """The share of the time in which at least one shot was under way."""
    timed = np.flatnonzero(finished >= started)
    if len(timed) < 2:
        return None
    order = timed[np.argsort(started[timed])]
    starts, ends = started[order], np.maximum.accumulate(finished[order])
    if not (seconds := float(ends[-1] - starts[0])):
        return None
    idle = np.maximum(starts[1:] - ends[:-1], 0).sum()
    return Duty(float(1 - idle / seconds), seconds, seconds / len(timed))


def _retries(run: Analysis) -> list[Retries]:
    counts, latest = Counter(dict.fromkeys(run.header.instruments, 0)), {}
    for attempt in run.attempts:
        culprit = attempt.instrument or f"({attempt.stage.replace('_', ' ')})"
        counts[culprit] += 1
        latest[culprit] = attempt.message
    return [Retries(name, total, latest.get(name, "")) for name, total in counts.most_common()]
