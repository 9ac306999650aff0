"""The shots of a log that may be learned from, and the models that are fitted to them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import Values
from shotloop.daemon.core.stretches import stretches
from shotloop.daemon.log.reader import Log
from shotloop.daemon.run.health.offline import outdated_spans
from shotloop.daemon.views.analysis.drift import Drift, drift_of
from shotloop.daemon.views.analysis.findings import examine, is_held
from shotloop.daemon.views.analysis.model import Model, Sample, unit_context
from shotloop.daemon.views.analysis.noise import Noise, NoiseEstimator
from shotloop.daemon.views.analysis.validation import CrossValidation
from shotloop.daemon.views.common.series import readings_of
from shotloop.daemon.views.common.shots import FEWEST_TO_FIT, Shots, ceiling_of, evenly
from shotloop.daemon.views.common.theme import Array
from shotloop.optimizer import Choice

MOST_TO_FIT, MOST_FOR_A_LIMIT = 900, 300
_HUGE = 1e100  # so that squares stay finite


class Evidence:
    """Each array has one entry for each row of the log, which may be closed afterwards."""

    def __init__(self, log: Log) -> None:
        self.header, self.space, self.goal = log.header, log.space, RunGoal.of(log.header)
        self.readings = readings_of(log)
        self.shots = Shots.of_log(log, self.readings.values())
        self.is_held = is_held(self.shots)
        self.cost, self.stated = self.shots.cost, log.shots["uncertainty"]
        self.points = self.space.to_unit(_vectors(log))
        placed = np.isfinite(self.points).all(axis=1)
        self.findings, sick = examine(log, self.shots, self.points, log.informative & placed)
        healthy = log.trainable(sick) & placed
        self.outdated = outdated_spans(log.header, log.shots, self.points, healthy)
        self.informative = healthy & log.trainable((s.first, s.last) for s in self.outdated)
        self.good = self.informative & np.isfinite(self.cost)
        within = [self.readings[text].excess <= 0 for text in self.goal.limits]
        self.allowed = np.all([self.good, *within], axis=0)
        self.usual = self.good & (self.cost <= ceiling_of(self.cost[self.good]))
        self.fitted = rows = self._rows_to_fit()
        columns = self.shots.number, self.points, self.cost, self.stated, self.usual
        context = [self.readings[name].low for name in self.goal.context]
        self._context = unit_context(context, len(log))
        given = (column[rows] for column in (*columns, self._context))
        self._sample = Sample(self.space, self._context[-1:].ravel(), *given)
        costs = self.cost[rows[self.usual[rows]]]
        # A held optimum moves, so no one landscape describes the run.
        enough = len(costs) >= FEWEST_TO_FIT and np.ptp(costs) > 0 and not self.is_held
        self.model = self._sample.fit() if enough else None
        self.validation = CrossValidation(self._sample) if enough else None

    @cached_property
    def lowest(self) -> int | None:
        """The row of the good shot with the lowest cost, among those that met the limits."""
        costs = np.where(self.allowed, self.cost, np.inf)
        return int(np.argmin(costs)) if self.allowed.any() else None

    @property
    def has_context(self) -> bool:
        """Whether any context changed during the run."""
        return bool(self._context.size)

    @cached_property
    def limit_models(self) -> list[Model]:
        """Of how far each limit is exceeded. One whose reading never changed has none."""
        rows, models = self.fitted, []
        some = evenly(np.arange(len(rows)), MOST_FOR_A_LIMIT)
        for text in self.goal.limits:
            excess = np.where(self.good[rows], self.readings[text].excess[rows], np.nan)
            excess = excess.clip(-_HUGE, _HUGE)
            read = excess[some][np.isfinite(excess[some])]
            if len(read) >= FEWEST_TO_FIT and np.ptp(read):
                sample = replace(self._sample, cost=excess, stated=np.zeros(len(rows)))
                models.append(sample.fit(some))
        return models

    @cached_property
    def leading(self) -> Array:
        """The rows of the good shots with the lowest costs: a fifth of them, within limits."""
        rows = np.flatnonzero(self.good)
        return rows[np.argsort(self.cost[rows])[: np.clip(len(rows) // 5, 10, 100)]]

    @cached_property
    def drift(self) -> Drift | None:
        return drift_of(self._sample, self.validation) if self.validation else None

    @cached_property
    def left_out(self) -> list[tuple[int, int]]:
        """The spans of shot numbers that had a result and are not learned from."""
        out = (~self.informative)[counted := self.shots.status != "failed"]
        numbers = self.shots.number[counted]
        return [(int(each.min()), int(each.max())) for each in stretches(numbers, out)]

    def noise_at(self, values: Values, cost: float) -> Noise | None:
        return self._noise.at(self.space.encode(values), cost)

    def setting(self, row: int) -> Values:
        return self.space.values(self.space.from_unit(self.points[row]))

    def rows_at(self, values: Values) -> Array:
        return np.asarray(np.abs(self.points - self.space.encode(values)).max(axis=1) < 1e-9)

    def nearest(self, values: Values) -> int | None:
        """The row of the latest good shot at this setting, or else of the nearest one."""
        if not len(rows := np.flatnonzero(self.good)[::-1]):
            return None
        distances = np.abs(self.points - self.space.encode(values)).sum(axis=1)
        return int(rows[np.argmin(distances[rows])])

    @cached_property
    def _noise(self) -> NoiseEstimator:
        columns = self.shots.number, np.hstack([self.points, self._context]), self.cost
        numbers, points, costs = (column[self.usual] for column in columns)
        return NoiseEstimator(numbers, points, costs, self.validation)

    def _rows_to_fit(self) -> Array:
        """A long run is thinned by place and time. Choosing by cost would bias the model."""
        rows = np.flatnonzero(self.informative)
        if len(rows) <= MOST_TO_FIT or not self.good.any():
            return rows
        good = np.flatnonzero(self.good)
        centre = np.median(self.points[good[np.argsort(self.cost[good])[:20]]], axis=0)
        near = rows[np.argsort(np.abs(self.points[rows] - centre).sum(axis=1))]
        sixth = MOST_TO_FIT // 6
        opening = rows[np.geomspace(1, len(rows), 2 * sixth).astype(int) - 1]
        return np.unique(np.r_[opening, evenly(rows, 3 * sixth), near[:sixth]])


def _vectors(log: Log) -> Array:
    """Every setting as `Space.vector` would give it, a column at a time."""
    vectors = np.empty((len(log), log.space.dim))
    for item in log.space.parameters:
        stored = log.parameters[item.name]
        if isinstance(item, Choice):
            stored = stored[:, None] == np.array(item.choices, object).astype(stored.dtype.kind)
        vectors[:, log.space.spans[item.name]] = stored if stored.ndim == 2 else stored[:, None]
    return vectors
