"""The settings that a run may use, and their coordinates in the unit cube. It needs only numpy."""

from __future__ import annotations

import copy
import math
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .columns import Column, columns_of, polytope_of, slope_limits, suggestion
from .constraints import Constraint
from .parameters import AnyParameter, Array, Choice, Values, Waveform, is_list, is_number
from .polytope import ROUNDING

Setting = Mapping[str, Any]


class Space:
    """Parameters and constraints. A number or a knot is one column; a choice has one an option.

    A narrowed space keeps the `parameters` and coordinates of the `whole` space that it came from.
    """

    def __init__(
        self, parameters: Iterable[AnyParameter], constraints: Iterable[Constraint | str] = ()
    ) -> None:
        self.parameters = tuple(parameters)
        if not self.parameters or not all(isinstance(p, AnyParameter) for p in self.parameters):
            raise ValueError("a space needs a list of one or more Parameter, Choice or Waveform")
        self.names = tuple(item.name for item in self.parameters)
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise ValueError(f"two parameters are named {twice[0]!r}")
        if isinstance(constraints, str | Constraint):
            constraints = [constraints]
        self.constraints = tuple(
            c if isinstance(c, Constraint) else Constraint.parse(c) for c in constraints
        )
        self.columns: list[Column] = []
        self.spans: dict[str, slice] = {}
        for item in self.parameters:
            first = len(self.columns)
            self.columns += columns_of(item)
            self.spans[item.name] = slice(first, len(self.columns))
        self.dim = len(self.columns)
        self.labels = tuple(column.label for column in self.columns)
        self.max_step = np.array([column.max_step for column in self.columns], dtype=float)
        self._rules = [*self.constraints, *(r for p in self.parameters for r in slope_limits(p))]
        self.region = polytope_of(self.columns, self._rules)
        self.whole = self
        self.narrowings: list[tuple[dict[str, Any], dict[str, Any]]] = []  # of the whole
        self._log = np.array([column.log for column in self.columns])
        self._numeric = np.array([not column.choice for column in self.columns])
        self._ends = np.array([(column.min, column.max) for column in self.columns], float).T
        self._zero, one = self._stretch(self._ends)
        self._unit = one - self._zero
        self._all_real = not any(
            isinstance(item, Waveform | Choice) or item.integer for item in self.parameters
        )
        self._start = self._find_start()

    def _find_start(self) -> Array:
        given = np.array([column.start for column in self.columns], dtype=float)
        free = np.isnan(given)
        wanted = np.where(free, self.region.snap(self.from_unit(np.full(self.dim, 0.5))), given)
        problems = self._outside(wanted) or ([] if free.any() else self._broken(wanted))
        if problems:
            raise ValueError("the start is not allowed: " + "; ".join(problems))
        low, high = np.where(free, -np.inf, wanted), np.where(free, np.inf, wanted)
        if (start := self.region.within(low, high).solve(wanted)) is None:
            raise ValueError(
                "no setting meets the constraints within the bounds and the given starts: "
                + "; ".join(self._broken(wanted))
            )
        return start

    @property
    def waveforms(self) -> list[Waveform]:
        return [item for item in self.parameters if isinstance(item, Waveform)]

    @property
    def start(self) -> Values:
        return self.values(self._start)

    @property
    def has_given_start(self) -> bool:
        """Whether the user gave a working point, for any parameter."""
        return any(item.start is not None for item in self.parameters)

    def vector(self, values: Setting) -> Array:
        """A well-formed setting as one number a column, in real units."""
        if self._all_real:
            return np.array([values[name] for name in self.names], dtype=float)
        flat: list[float] = []
        for item in self.parameters:
            value = values[item.name]
            if isinstance(item, Waveform):
                flat.extend(value)
            elif isinstance(item, Choice):
                flat.extend(choice == value for choice in item.choices)
            else:
                flat.append(value)
        return np.array(flat, dtype=float)

    def values(self, vector: Array) -> Values:
        values: Values = {}
        flat = vector.tolist()
        if self._all_real:
            return dict(zip(self.names, flat, strict=True))
        for item in self.parameters:
            part = flat[self.spans[item.name]]
            if isinstance(item, Waveform):
                values[item.name] = part
            elif isinstance(item, Choice):
                values[item.name] = item.choices[part.index(max(part))]
            else:
                values[item.name] = round(part[0]) if item.integer else part[0]
        return values

    def _stretch(self, vector: Array) -> Array:
        if not self._log.any():
            return vector
        return np.where(self._log, np.log(np.maximum(vector, 1e-300)), vector)

    def to_unit(self, vector: Array) -> Array:
        return np.asarray((self._stretch(vector) - self._zero) / self._unit)

    def from_unit(self, x: Array) -> Array:
        vector = self._zero + x * self._unit
        vector[..., self._log] = np.exp(vector[..., self._log])
        low, high = self._ends
        return np.asarray(np.where(x <= 0, low, np.where(x >= 1, high, vector)))

    def rates(self, x: Array) -> Array:
        """The slope of `from_unit` in each column."""
        below, above = np.maximum(x - 1e-6, 0), np.minimum(x + 1e-6, 1)
        return np.asarray((self.from_unit(above) - self.from_unit(below)) / (above - below))

    def encode(self, values: Setting) -> Array:
        return self.to_unit(self.vector(values))

    def decode(self, x: Array) -> Values:
        """The setting at x, within bounds and on the grid. `nearest` also meets the constraints."""
        return self.values(self.region.snap(self.from_unit(np.asarray(x, dtype=float))))

    def snap(self, values: Setting) -> Values:
        """The same setting in plain types, without the rounding that `violations` forgives."""
        return self.values(self.region.snap(self.vector(values)))

    def malformed(self, values: object) -> list[str]:
        """What is wrong with a setting's names and types, whatever its numbers are."""
        if not isinstance(values, Mapping):
            return [f"a setting must map names to values, not be {reprlib.repr(values)}"]
        if self._all_real and values.keys() == self.spans.keys():
            # The usual case, which every shot waits for.
            numbers = values.values()
            if set(map(type, numbers)) == {float} and math.isfinite(sum(numbers)):
                return []
        unknown = [name for name in values if name not in self.spans][:10]
        problems = [
            f"there is no parameter {reprlib.repr(name)}{suggestion(name, self.names)}"
            for name in unknown
        ]
        for item in self.parameters:
            if item.name not in values:
                problems.append(f"{item.name} is missing")
            elif rule := _wrong_type(item, values[item.name]):
                problems.append(f"{item.name} = {reprlib.repr(values[item.name])} must be {rule}")
        return problems

    def violations(self, values: object, previous: Setting | None = None) -> list[str]:
        """A sentence for each rule that a setting breaks, as the next shot after `previous`."""
        if problems := self.malformed(values):
            return problems
        assert isinstance(values, Mapping)
        vector = self.vector(values)
        with np.errstate(over="ignore", invalid="ignore"):
            problems = self._outside(vector) or self._broken(vector)
            if previous is not None:
                before = self.vector(previous)
                problems += [
                    f"{self._quote(i, vector)} is too far from {self._amount(i, before[i])} at the"
                    f" previous shot: max_step is {self._amount(i, self.max_step[i])}"
                    for i in np.flatnonzero(self._too_far(before, vector))
                ]
        return problems

    def _too_far(self, before: Array, after: Array) -> Array:
        return np.asarray(
            np.abs(after - before) > self.max_step + ROUNDING * (np.abs(before) + self.max_step)
        )

    def _outside(self, vector: Array) -> list[str]:
        low, high = self.region.low, self.region.high
        snapped = self.region.snap(vector)
        forgiven = ROUNDING * (np.abs(snapped) + np.where(self._log, 0, self.region.width))
        problems = []
        for i in np.flatnonzero(np.abs(vector - snapped) > forgiven):
            column = self.columns[i]
            if column.choice and not vector[i]:
                continue
            if column.choice:
                problems.append(f"{column.label} is not allowed: it is frozen at another choice")
                continue
            if low[i] == high[i]:
                rule = f"is {'pinned' if column.pinned else 'held'} at {self._amount(i, low[i])}"
                rule = "is not allowed: it " + rule
            elif vector[i] < low[i]:
                rule = f"is below its minimum of {self._amount(i, low[i])}"
            elif vector[i] > high[i]:
                rule = f"is above its maximum of {self._amount(i, high[i])}"
            else:
                rule = f"is not a whole number of steps of {self._amount(i, column.step)}"
                rule += f" from {self._amount(i, column.min)}"
            problems.append(f"{self._quote(i, vector)} {rule}")
        return problems

    def _broken(self, vector: Array) -> list[str]:
        return [
            " with ".join(self._quote(i, vector) for i in np.flatnonzero(self.region.rows[row]))
            + f" breaks the rule {self._rules[row]}"
            for row in np.flatnonzero(self.region.excess(vector))
        ]

    def _amount(self, column: int | np.intp, number: float) -> str:
        return f"{number:.15g} {self.columns[column].units}".strip()

    def _quote(self, column: int | np.intp, vector: Array) -> str:
        return f"{self.labels[column]} = {self._amount(column, vector[column])}"

    def nearest(self, values: Setting) -> Values:
        """A feasible setting near one that may lie outside this space."""
        return self.values(self.region.repair_towards(self.vector(values), self._start))

    def setting_near(self, x: Array) -> Values:
        """A feasible setting near a point of the unit cube."""
        return self.nearest(self.decode(x))

    def near(
        self, values: Setting, rng: np.random.Generator, scale: Array | float = 0.02
    ) -> Values:
        """A random feasible setting about `scale` of each range away, and within `max_step`."""
        here = self.region.repair_towards(self.vector(values), self._start)
        x = self.to_unit(here) + scale * rng.standard_normal(self.dim) * self._numeric
        # Dither, so that a coarse grid is sometimes left too.
        moved = self.from_unit(x) + self.region.step * rng.uniform(-0.5, 0.5, self.dim)
        reach = self.region.within(here - self.max_step, here + self.max_step)
        return self.values(reach.repair_towards(moved, here, attempts=12))

    def toward(self, previous: Setting, target: Setting) -> Values:
        """The target if `max_step` allows, or else the furthest setting on the way to it.

        The way into a narrowed space may lie outside it, but never outside the whole space.
        """
        here, there = self.vector(previous), self.vector(target)
        if not (far := self._too_far(here, there)).any():
            return self.values(there)
        region = self.whole.region
        here = region.repair_towards(here, there)
        way = there - here
        share = np.min(self.max_step[far] / np.maximum(np.abs(way[far]), self.max_step[far]))
        reach = region.within(
            np.maximum(here - self.max_step, np.minimum(here, there)),
            np.minimum(here + self.max_step, np.maximum(here, there)),
        )
        aim = np.where(self._numeric, here + share * way, there)
        step = reach.repair(np.clip(aim, self.region.low, self.region.high))
        if step is None or np.array_equal(step, here):
            step = reach.furthest(np.sign(way))
        return self.values(here if step is None else step)

    def narrowed(
        self, bounds: Mapping[str, tuple[Any, Any]] | None = None, frozen: Setting | None = None
    ) -> Space:
        """This space with tighter bounds, and with the frozen parameters held at their values."""
        bounds, frozen = bounds or {}, frozen or {}
        low, high = self.region.low.copy(), self.region.high.copy()
        for name, ends in bounds.items():
            span = self._span(name)
            low[span], high[span] = self._checked_bounds(name, ends)
        if problems := self.malformed({**self.start, **frozen}):
            raise ValueError("cannot freeze: " + "; ".join(problems))
        held = self.vector({**self.start, **frozen})
        if problems := self._outside(held):
            raise ValueError("cannot freeze: " + "; ".join(problems))
        for name in frozen:
            span = self.spans[name]
            low[span] = high[span] = self.region.snap(held)[span]
        space = copy.copy(self)
        space.region = self.region.within(low, high)
        if (start := space.region.solve(held)) is None:
            raise ValueError(
                f"with {', '.join({**bounds, **frozen})} limited like this, no setting is left that"
                " meets the constraints, steps and pins"
            )
        space._start, space.narrowings = start, [*self.narrowings, (dict(bounds), dict(frozen))]
        return space

    def _span(self, name: str) -> slice:
        if name not in self.spans:
            raise ValueError(f"there is no parameter {name!r}{suggestion(name, self.names)}")
        return self.spans[name]

    def _checked_bounds(self, name: str, ends: tuple[Any, Any]) -> tuple[Array, Array]:
        span, item = self.spans[name], self.parameters[self.names.index(name)]
        if isinstance(item, Choice):
            raise ValueError(f"{name} is a choice, which has no bounds; freeze it instead")
        paired = is_list(ends) and len(ends) == 2
        if not paired or any(not is_number(end) and _wrong_type(item, end) for end in ends):
            raise ValueError(f"{name}: bounds must be (min, max), not {reprlib.repr(ends)}")
        low, high = (np.asarray(end, dtype=float) for end in ends)
        if (low >= high).any():
            raise ValueError(f"{name}: min ({ends[0]}) must be below max ({ends[1]})")
        if (low < self._ends[0, span]).any() or (high > self._ends[1, span]).any():
            raise ValueError(
                f"{name}: bounds of {ends[0]} to {ends[1]} must lie within its limits of"
                f" {item.min} to {item.max} {item.units}".strip()
            )
        return low, high


def _wrong_type(item: AnyParameter, value: Any) -> str | None:
    if isinstance(item, Waveform):
        fits = is_list(value) and len(value) == item.knots and all(map(is_number, value))
        return None if fits else f"a list of {item.knots} finite numbers"
    if isinstance(item, Choice):
        fits = (isinstance(value, str) or is_number(value)) and value in item.choices
        return None if fits else f"one of {list(item.choices)}"
    return None if is_number(value) else "a finite number"
