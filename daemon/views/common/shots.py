"""A run's shots as the cost figure needs them, from a log or from the bus."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from shotloop.daemon.core.goal import crossed
from shotloop.daemon.log.reader import Log
from shotloop.daemon.views.common.series import Series
from shotloop.daemon.views.common.theme import Array
from shotloop.optimizer import Limit

# A model of fewer good shots cannot tell noise from shape.
FEWEST_TO_FIT = 10
_LOGGED = ("number", "cost", "status", "source")


@dataclass(frozen=True)
class Shots:
    """One entry for each row of the log. The cost of a bad or failed shot is NaN."""

    number: Array = field(default_factory=lambda: np.zeros(0, int))
    cost: Array = field(default_factory=lambda: np.zeros(0))
    status: Array = field(default_factory=lambda: np.zeros(0, str))
    source: Array = field(default_factory=lambda: np.zeros(0, str))
    crossed: Array = field(default_factory=lambda: np.zeros(0, bool))
    """Whether it lay past a limit."""

    @classmethod
    def of_log(cls, log: Log, readings: Iterable[Series]) -> Self:
        """The readings must include those that have a limit."""
        past = np.any([np.zeros(len(log), bool), *(each.excess > 0 for each in readings)], axis=0)
        return cls(**{name: log.shots[name] for name in _LOGGED}, crossed=past)

    def __len__(self) -> int:
        return len(self.number)

    def count(self, status: str) -> int:
        return int((self.status == status).sum())

    def extended(self, rows: Sequence[Mapping[str, Any]], limits: Sequence[Limit]) -> Self:
        """With more shots, as the bus gives them."""
        if not rows:
            return self
        rows = [{**row, "crossed": bool(crossed(limits, row["measures"]))} for row in rows]
        columns = {}
        for name, column in vars(self).items():
            new = np.array([row[name] for row in rows], float if name == "cost" else None)
            columns[name] = np.concatenate([column, new])
        return type(self)(**columns)


def ceiling_of(cost: Array) -> float:
    """Above this, a few terrible shots would swamp all the others."""
    if len(cost) < 20:
        return np.inf
    usual = max(np.quantile(cost, 0.95, method="lower"), np.median(cost[:5]))
    return float(usual + 3 * (usual - cost.min())) if usual > cost.min() else np.inf


def evenly(rows: Array, most: int) -> Array:
    """At most so many of the rows, with the first and the last."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def extremes(values: Array, bins: int) -> Array:
    """Where each stretch is lowest and highest, so that thinning a curve loses no spike."""
    if len(values) <= 2 * bins:
        return np.arange(len(values))
    width = -(-len(values) // bins)
    padded = np.pad(values, (0, -len(values) % width), mode="edge").reshape(-1, width)
    missing, first = np.isnan(padded), width * np.arange(len(padded))
    lowest = np.where(missing, np.inf, padded).argmin(axis=1)
    highest = np.where(missing, -np.inf, padded).argmax(axis=1)
    return np.union1d(first + lowest, first + highest)
