"""Reads a log, fits the model to it, and settles what the start and the best setting gave."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shotloop.daemon.core.records import Values
from shotloop.daemon.log.reader import Log
from shotloop.daemon.views.analysis.findings import examine
from shotloop.daemon.views.analysis.landscape import Landscape
from shotloop.daemon.views.common.shots import Objective, Shots, ceiling_of, evenly
from shotloop.daemon.views.common.theme import Array
from shotloop.daemon.views.common.traces import read_traces
from shotloop.optimizer import Choice, Surrogate

FEWEST_TO_FIT = 10
MOST_TO_FIT = 1200
_MODELLED = "the model's estimate"


@dataclass(frozen=True)
class Estimate:
    """What a setting gives. With no cost, its shots were bad or it has had none."""

    values: Values
    cost: float | None
    uncertainty: float | None
    basis: str


class Analysis:
    """`best` is the daemon's word on a run that has not ended. The log may be closed afterwards."""

    def __init__(self, log: Log, best: dict[str, Any] | None = None) -> None:
        self.path, self.header, self.space = log.path, log.header, log.space
        self.events, self.attempts, self.result = log.events, log.attempts, log.result
        self.shots, self.objective = Shots.of_log(log), Objective.of_header(log.header)
        self.started, self.finished = log.shots["started"], log.shots["finished"]
        self.stated = log.shots["uncertainty"]
        self.points = self.space.to_unit(_vectors(log))
        self.informative = log.informative & np.isfinite(self.points).all(axis=1)
        self.findings, self.discarded = examine(log, self.shots, self.points, self.informative)
        for first, last in self.discarded:
            self.informative &= (self.shots.number < first) | (self.shots.number > last)
        self.good = self.informative & np.isfinite(self.shots.cost)
        self.usual = self.good & (self.shots.cost <= ceiling_of(self.shots.cost[self.good]))
        self.fitted = self._rows_to_fit()
        self.model = self._fit()
        self.confirmation = (self.result or {}).get("confirmation")
        self.start = self._start()
        self.best = self._best((self.result or {}).get("best") or best)
        self.traces = read_traces(log, self._nearest(self.start), self._nearest(self.best))

    @cached_property
    def gain(self) -> tuple[float, float] | None:
        """How much lower the best's cost is than the start's, and the error in that."""
        if self.best is None or self.best.cost is None or self.start.cost is None:
            return None
        error = math.hypot(self.start.uncertainty or 0, self.best.uncertainty or 0)
        return self.start.cost - self.best.cost, error

    @property
    def has_gained(self) -> bool:
        if self.confirmation and self.confirmation["verdict"] != "better":
            return False
        return self.gain is not None and self.gain[0] > 2 * self.gain[1]

    @cached_property
    def scale(self) -> float:
        """What tolerances are a share of: the gain, or with none the range of the usual costs."""
        if self.gain and self.has_gained:
            return self.gain[0]
        costs = self.shots.cost[self.good]
        return float(np.quantile(costs, 0.95) - costs.min() or np.ptp(costs))

    @cached_property
    def landscape(self) -> Landscape | None:
        if self.model is None or self.best is None:
            return None
        centre = self.space.encode(self.best.values)
        good, bad = self.points[self.good], self.points[self.informative & ~self.good]
        return Landscape(self.model, self.space, centre, good, bad, self.scale)

    @cached_property
    def running_estimate(self) -> tuple[Array, Array] | None:
        """By shot number, the lowest cost that the model grants any setting tried until then."""
        if self.model is None:
            return None
        rows = self.fitted[when := np.flatnonzero(self.good[self.fitted])]
        lowest = np.minimum.accumulate(self.model.predict(self.points[rows], when)[0])
        corners = np.r_[True, np.diff(lowest)[:-1] < 0, True]
        return self.shots.number[rows][corners], lowest[corners]

    @cached_property
    def repeats(self) -> Array:
        """The change in cost from each good shot to the next one at the very same setting."""
        keys = (self.points * np.random.default_rng(0).random(self.space.dim)).sum(axis=1)
        order = np.argsort(keys := keys[self.usual], kind="stable")
        return np.asarray(np.diff(self.shots.cost[self.usual][order])[np.diff(keys[order]) == 0])

    @cached_property
    def noise(self) -> float | None:
        """One shot's standard deviation: measured if there are enough repeats, else modelled."""
        if self.noise_is_measured:
            return float(np.sqrt(np.mean(self.repeats**2) / 2))
        return float(self.model.noise) if self.model else None

    @property
    def noise_is_measured(self) -> bool:
        return len(self.repeats) >= 6

    def setting(self, row: int) -> Values:
        return self.space.values(self.space.from_unit(self.points[row]))

    def _rows_to_fit(self) -> Array:
        """A long run is thinned by place and time. Choosing by cost would bias the model."""
        rows = np.flatnonzero(self.informative)
        if len(rows) <= MOST_TO_FIT or not self.good.any():
            return rows
        good = np.flatnonzero(self.good)
        centre = np.median(self.points[good[np.argsort(self.shots.cost[good])[:20]]], axis=0)
        near = rows[np.argsort(np.abs(self.points[rows] - centre).sum(axis=1))]
        sixth = MOST_TO_FIT // 6
        opening = rows[np.geomspace(1, len(rows), 2 * sixth).astype(int) - 1]
        return np.unique(np.r_[opening, evenly(rows, 3 * sixth), near[:sixth]])

    def _fit(self) -> Surrogate | None:
        rows = self.fitted
        costs = self.shots.cost[rows[self.good[rows]]]
        if len(costs) < FEWEST_TO_FIT or not np.ptp(costs):
            return None
        values = [self.setting(row) for row in rows]
        return Surrogate(self.space, values, self.shots.cost[rows], self.stated[rows])

    def _start(self) -> Estimate:
        if self.confirmation and (side := self.confirmation["start"])["repeats"]:
            basis = f"mean of {side['repeats']} repeats"
            return Estimate(side["values"], side["cost"], side["uncertainty"], basis)
        declared = all("start" in keys for keys in self.header.parameters.values())
        if declared or not self.informative.any():
            return self._measured(self.space.start)
        # With no start on record, as in an imported log, the first shot stands for it.
        return self._measured(self.setting(int(np.argmax(self.informative))))

    def _best(self, known: dict[str, Any] | None) -> Estimate | None:
        if known:
            if known.get("basis") == "measured":
                return self._measured(known["values"])
            basis = self._modelled(known["values"])
            if known.get("basis") == "confirmed" and self.confirmation:
                side = "start" if self.confirmation["verdict"] == "worse" else "best"
                basis = f"mean of {self.confirmation[side]['repeats']} repeats"
            return Estimate(known["values"], known["cost"], known["uncertainty"], basis)
        if self.model:
            # Among settings that were tried: nothing would check the model's word on another.
            rows = self.fitted[self.good[self.fitted]]
            costs, deviations = self.model.predict(self.points[rows])
            values = self.setting(rows[lowest := int(np.argmin(costs))])
            return Estimate(values, float(costs[lowest]), float(deviations[lowest]), _MODELLED)
        if self.good.any():
            lowest = int(np.argmin(np.where(self.good, self.shots.cost, np.inf)))
            return self._measured(self.setting(lowest))
        return None

    def _rows_at(self, values: Values) -> Array:
        return np.asarray(np.abs(self.points - self.space.encode(values)).max(axis=1) < 1e-9)

    def _modelled(self, values: Values) -> str:
        tried = self._rows_at(values).any()
        return _MODELLED if tried else "predicted; no shot was taken there"

    def _measured(self, values: Values) -> Estimate:
        there = self._rows_at(values)
        if len(rows := np.flatnonzero(there & self.good)):
            stated = self.stated[rows[0]]
            noise = float(stated) if stated > 0 else self.noise
            error = noise / math.sqrt(len(rows)) if noise else None
            basis = "one shot" if len(rows) == 1 else f"mean of {len(rows):,} shots"
            return Estimate(values, float(self.shots.cost[rows].mean()), error, basis)
        if (there & self.informative).any():
            return Estimate(values, None, None, "its shots were bad")
        if self.model is None:
            return Estimate(values, None, None, "not measured")
        cost, deviation = self.model.predict(self.space.encode(values)[None])
        return Estimate(values, float(cost[0]), float(deviation[0]), self._modelled(values))

    def _nearest(self, estimate: Estimate | None) -> int | None:
        """The row of the latest good shot at this setting, or else of the nearest one."""
        if estimate is None or not len(rows := np.flatnonzero(self.good)[::-1]):
            return None
        distances = np.abs(self.points - self.space.encode(estimate.values)).sum(axis=1)
        return int(rows[np.argmin(distances[rows])])


def _vectors(log: Log) -> Array:
    """Every setting as `Space.vector` would give it, a column at a time."""
    vectors = np.empty((len(log), log.space.dim))
    for item in log.space.parameters:
        stored = log.parameters[item.name]
        if isinstance(item, Choice):
            stored = stored[:, None] == np.array(item.choices, object).astype(stored.dtype.kind)
        vectors[:, log.space.spans[item.name]] = stored if stored.ndim == 2 else stored[:, None]
    return vectors
