"""What each reading, and each formula of a limit or a trade-off, came to in every shot."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shotloop.daemon.core.formula import names_in
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import LONGEST_ROW, TRACE_PARTS
from shotloop.daemon.log.columns import Columns
from shotloop.daemon.log.reader import Log
from shotloop.daemon.views.common.amounts import amount, scale_for
from shotloop.daemon.views.common.theme import Array, titled
from shotloop.optimizer import Limit

MOST_READINGS = 40
_SHOTS_AT_ONCE, _IMAGES_AT_ONCE = 2000, 8


@dataclass(frozen=True)
class Series:
    """One number for each shot, or the extremes of its row. NaN where it was not read."""

    name: str
    units: str
    low: Array
    high: Array
    limit: Limit | None = None

    @cached_property
    def is_row(self) -> bool:
        return bool((self.low < self.high).any())

    @cached_property
    def excess(self) -> Array:
        """How far each shot lay beyond the limit; negative within it."""
        low, high = self.bounds
        with np.errstate(invalid="ignore"):
            return np.asarray(np.fmax(low - self.low, self.high - high))

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = (self.limit.min, self.limit.max) if self.limit else (None, None)
        return -np.inf if low is None else low, np.inf if high is None else high

    @cached_property
    def size(self) -> float:
        """A usual magnitude, which sets one SI prefix for its axes and tables."""
        sizes = np.fmax(np.abs(self.low), np.abs(self.high))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 0.0

    @property
    def title(self) -> str:
        return titled(self.name, scale_for(self.size, self.units)[1])

    def plotted(self, numbers: Array | Iterable[float] | float) -> Array:
        return np.asarray(np.asarray(numbers, dtype=float) / scale_for(self.size, self.units)[0])

    def written(self, *ends: float) -> str:
        """A number, or the lowest and the highest of a row."""
        if not np.isfinite(ends).all():
            return "–"
        usual = {end: 1e-3 * self.size < abs(end) < 1e3 * self.size for end in ends}
        return " … ".join(
            amount(end, self.units, like=self.size * near) for end, near in usual.items()
        )


def series_of(log: Log, texts: Iterable[str]) -> dict[str, Series]:
    """Each text is a reading, a parameter or a formula of them."""
    goal = RunGoal.of(log.header)
    limits = {limit.name: limit for limit in goal.all_limits}
    found = {}
    for text in texts:
        columns = _group_of(log, text)
        low, high = _extremes(log, goal, text)
        found[text] = Series(
            text, columns.units(text) if columns else "", low, high, limits.get(text)
        )
    return found


def readings_of(log: Log) -> dict[str, Series]:
    """Those that the run is about, and then the other numbers and short rows."""
    goal = RunGoal.of(log.header)
    traces = [name for name in log.readings if f"{name}.interval" in log.readings]
    parts = {
        f"{name}{end}" for name in traces for end in ("", *(f".{part}" for part in TRACE_PARTS))
    }
    others = [
        name
        for name in log.readings
        if name not in parts and name != goal.objectives[0].name and _is_short(log.readings, name)
    ]
    others.sort(key=lambda name: name not in goal.needs)
    found = series_of(log, others[:MOST_READINGS])
    known = {name: each for name, each in found.items() if np.isfinite(each.low).any()}
    return series_of(log, [*goal.measured, *goal.context]) | known


def _is_short(readings: Columns, name: str) -> bool:
    shape = readings.read(name, 0, 0).shape
    return len(shape) == 1 or (len(shape) == 2 and shape[1] <= LONGEST_ROW)


def _group_of(log: Log, name: str) -> Columns | None:
    return next((group for group in (log.readings, log.parameters) if name in group), None)


def _extremes(log: Log, goal: RunGoal, text: str) -> Array:
    names = [text] if _group_of(log, text) else names_in(text)
    groups = {name: group for name in names if (group := _group_of(log, name))}
    has_image = any(group.is_image(name) for name, group in groups.items())
    step = _IMAGES_AT_ONCE if has_image else _SHOTS_AT_ONCE
    ends = np.full((2, len(log)), np.nan)
    for first in range(0, len(log), step):
        part, end = ends[:, first : first + step], first + step
        if has_image or text not in groups:
            # The log's padding must not count in a formula, nor as an image's lowest number.
            given = {name: group.as_given(name, first, end) for name, group in groups.items()}
            for row in range(part.shape[1]):
                scope = {name: each[row] for name, each in given.items() if each[row] is not None}
                with contextlib.suppress(ValueError):
                    numbers = goal.measure(text, scope)
                    part[:, row] = np.min(numbers), np.max(numbers)
        elif (block := groups[text].read(text, first, end)).dtype.kind != "U" and block.size:
            block = block.reshape(len(block), -1)
            part[:] = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    return ends
