"""The shots so far, as arrays."""

from __future__ import annotations

import copy
import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

import numpy as np

from .space import Array, is_number

LONGEST_GAP = 300  # shot periods; after it drift has forgotten all, and a clock may have jumped
_MOST_RUNS = 64  # earlier runs that are kept


class Observation(NamedTuple):
    """One shot: a point in the unit cube, its cost (NaN if bad), and its clock time (or NaN)."""

    x: Array
    cost: float
    deviation: float = 0.0
    clock: float = math.nan
    context: tuple[float, ...] = ()
    readings: Mapping[str, Array] = {}


def clock_time(time: float | None) -> float:
    """A shot's time as the user gave it, checked; NaN if it is unknown."""
    if time is None or time != time:  # a log holds NaN for "not known"
        return math.nan
    if not is_number(time):
        raise ValueError(f"time must be a number of seconds, or None if unknown, not {time!r}")
    return float(time)


class Estimate(NamedTuple):
    """A point, its expected cost, and the standard deviation of that."""

    x: Array
    cost: float
    uncertainty: float


@dataclass(frozen=True)
class Shots:
    """Rows of the history. `time` counts shot periods, and `row` is the place in the history."""

    x: Array
    cost: Array
    deviation: Array
    time: Array
    row: Array
    denoised: Array  # the cost less the noise that a model sees in it; at first just the cost
    context: Array = field(default_factory=lambda: np.empty(0))  # a column for each name

    def __post_init__(self) -> None:
        if self.context.ndim == 1:
            object.__setattr__(self, "context", np.empty((len(self.cost), 0)))

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, rows: Array | slice) -> Shots:
        return Shots(*(column[rows] for column in vars(self).values()))

    def __add__(self, later: Shots) -> Shots:
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Shots(*map(np.concatenate, pairs))

    @property
    def bad(self) -> Array:
        return np.asarray(np.isnan(self.cost))

    def good(self) -> Shots:
        return self[~self.bad] if self.bad.any() else self

    def thinned(self, count: int) -> Shots:
        """At most `count`: the latest, and as many earlier ones, thickest at the start."""
        if len(self) <= count:
            return self
        half = count // 2
        recent, share = len(self) - half, np.linspace(0, 1, half, endpoint=False)
        earlier = np.arange(half) + share**2 * (recent - half)
        return self[np.unique(np.r_[earlier.astype(int), np.arange(recent, len(self))])]

    def settings(self) -> tuple[Array, Array]:
        """The first shot of each distinct setting, and which of those settings each shot has."""
        keys = np.round(self.x * 1e9).astype(np.int64) @ _odd_multipliers(self.x.shape[1])
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return first, group


def _odd_multipliers(count: int) -> Array:
    """For a hash of a row of integers: the powers of a large odd number, wrapping round."""
    return np.cumprod(np.full(count, 0x5851F42D4C957F2D, dtype=np.int64))


def repeats(x: Array, point: Array) -> Array:
    """The rows of x that equal the point."""
    return np.flatnonzero(np.abs(x - point).max(axis=1, initial=0) < 1e-9)


class History:
    """This run's table, with a row for each shot, and the points that await their results."""

    def __init__(self, dim: int) -> None:
        self.earlier: deque[History] = deque(maxlen=_MOST_RUNS)  # finished runs, the latest last
        self._begin(dim)

    def _begin(self, dim: int) -> None:
        self.pending: dict[int, Array] = {}
        self.good_count = 0
        self.readings: list[Mapping[str, Array]] = []  # of each row
        self._x, self._numbers = np.empty((64, dim)), np.empty((64, 3))  # and then the context
        self._count, self._time, self._clock = 0, -1.0, math.nan
        self._gaps: deque[float] = deque(maxlen=51)

    def new_run(self) -> None:
        """The shots so far become an earlier run, and pending points are withdrawn."""
        if self._count:
            finished = copy.copy(self)
            finished.earlier, finished.pending = deque(), {}
            self.earlier.append(finished)
        self._begin(self._x.shape[1])

    def __len__(self) -> int:
        return self._count

    def append(self, shot: Observation) -> None:
        if not self._count:
            self._numbers = np.empty((len(self._x), 3 + len(shot.context)))
        if self._count == len(self._x):
            self._x, self._numbers = (np.vstack([a, a]) for a in (self._x, self._numbers))
        self._time += self._periods_until(shot.clock)
        self._x[self._count] = shot.x
        self._numbers[self._count] = shot.cost, shot.deviation, self._time, *shot.context
        self.readings.append(shot.readings)
        self._count += 1
        self.good_count += not math.isnan(shot.cost)

    def extend(self, shots: Shots) -> None:
        columns = (shots.x, shots.cost, shots.deviation, shots.context)
        for x, cost, deviation, context in zip(*columns, strict=True):
            self.append(Observation(x, cost, deviation, context=tuple(context)))

    def _periods_until(self, clock: float) -> float:
        """The time since the last shot, in typical gaps. It is 1 if the clock is of no use."""
        gap, self._clock = clock - self._clock, clock
        if not 0 < gap < math.inf:
            return 1.0
        self._gaps.append(gap)
        return min(gap / median_low(self._gaps), LONGEST_GAP)

    @property
    def shots(self) -> Shots:
        x, numbers = self._x[: self._count], self._numbers[: self._count]
        cost, deviation, time = numbers.T[:3]
        return Shots(x, cost, deviation, time, np.arange(self._count), cost, numbers[:, 3:])

    def table(self, name: str, rows: Array) -> Array:
        """A reading's numbers in these rows. NaN where it is missing, or not of its latest size."""
        found = [self.readings[row].get(name) for row in rows.tolist()]
        size = next((each.size for each in reversed(found) if each is not None), 1)
        table = np.full((len(found), size), math.nan)
        for line, each in zip(table, found, strict=True):
            if each is not None and each.size == size:
                line[:] = each.ravel()
        return table

    @property
    def begun(self) -> int:
        """How many shots are finished or pending."""
        return self._count + len(self.pending)

    @property
    def waiting(self) -> Array:
        return np.reshape(list(self.pending.values()), (-1, self._x.shape[1]))
