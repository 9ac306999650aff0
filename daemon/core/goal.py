"""What a run is after: its objectives, limits and context, and what a shot gives for each."""

import contextlib
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from shotloop.daemon.core.enums import Basis
from shotloop.daemon.core.formula import names_in, value_of
from shotloop.daemon.core.records import LONGEST_ROW, Header, Measures, Readings, Values
from shotloop.daemon.core.results import Best, Objective
from shotloop.optimizer import Limit

# Of the numbers that are given with a best setting, which every status and pause repeats.
MOST_QUOTED = 300
# The model aims at 0.95. A setting of which it is less sure than this does not count as within.
LEAST_CONFIDENCE = 0.9
CLEAR_OF_NOISE = 2.5  # standard deviations of one shot


@dataclass(frozen=True)
class RunGoal:
    """The fields of a `Header` that have these names."""

    objective: dict[str, str] = field(default_factory=dict)
    trade_off: dict[str, str] = field(default_factory=dict)
    limits: dict[str, dict[str, Any]] = field(default_factory=dict)
    context: list[str] = field(default_factory=list)
    reading_units: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, header: Header) -> "RunGoal":
        return cls(*(getattr(header, name) for name in cls.__dataclass_fields__))

    @cached_property
    def objectives(self) -> list[Objective]:
        """The first is the cost's."""
        maximized = self.objective.get("maximize")
        first = maximized or self.objective.get("minimize", "cost")
        senses = self.trade_off or {first: "maximize" if maximized else "minimize"}
        return [
            Objective(text, self.reading_units.get(text, ""), sense == "maximize")
            for text, sense in senses.items()
        ]

    @cached_property
    def all_limits(self) -> list[Limit]:
        return [Limit(text, **keys) for text, keys in self.limits.items()]

    @cached_property
    def hard_limits(self) -> list[Limit]:
        """Those that bind every shot, and not only the result."""
        return [limit for limit in self.all_limits if not limit.may_cross]

    @cached_property
    def measured(self) -> list[str]:
        """The readings and formulas that the trade-off and the limits are about."""
        return list(dict.fromkeys([*self.trade_off, *self.limits]))

    @cached_property
    def needs(self) -> set[str]:
        """Every name that it may look up among a shot's readings and parameters."""
        texts = [self.objectives[0].name, *self.measured]
        return {*texts, *self.context, *(name for text in texts for name in names_in(text))}

    def measure(self, text: str, scope: Mapping[str, Any]) -> float | list[float]:
        """One of `measured`, from a shot's parameters and readings. Raises ValueError."""
        what = "the objective" if text in self.trade_off else "the limit on"
        value, numbers = value_of(text, scope, what), np.empty(0)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, str) and not np.iscomplexobj(value):
                numbers = np.asarray(value, dtype=float).ravel()
        if not numbers.size:
            raise ValueError(f"{what} {text!r} needs numbers, not {reprlib.repr(value)}")
        if numbers.size == 1:
            return float(numbers[0])
        if text in self.trade_off:
            advice = "reduce them to one, as with rms() or mean()"
            raise ValueError(f"{what} {text!r} gives {numbers.size} numbers; {advice}")
        # Only its extremes can cross a limit.
        row = numbers if numbers.size <= LONGEST_ROW else (numbers.min(), numbers.max())
        return list(map(float, row))

    def measures(self, values: Values, readings: Readings) -> Measures:
        """Those of `measured` that a shot gives."""
        found, scope = {}, values | readings
        for text in self.measured:
            with contextlib.suppress(ValueError):
                found[text] = self.measure(text, scope)
        return found

    def context_in(self, readings: Readings) -> dict[str, float]:
        """The context among a shot's readings, less what could not be read."""
        if not self.context:
            return {}
        found = ((name, readings.get(name)) for name in self.context)
        return {name: v for name, v in found if isinstance(v, float) and abs(v) < 1e30}

    def quoted(self, readings: Readings) -> Measures:
        """The numbers to give with a best setting, those that the run is about first."""
        quoted, room = {}, MOST_QUOTED
        for name in sorted(readings, key=lambda name: name not in self.needs):
            value = np.asarray(readings[name])
            fits = value.ndim < 2 and (value.size <= room or name in self.measured)
            if fits and value.dtype.kind == "f" and np.isfinite(value).all():
                quoted[name], room = value.tolist(), room - value.size
        return quoted

    def best(
        self,
        values: Values,
        cost: float | None,
        uncertainty: float | None,
        basis: Basis,
        readings: Readings,
        confidence: float | None = None,
    ) -> Best:
        """A best setting, with what people need to read it."""
        quoted, confidence = self.quoted(readings), confidence if self.limits else None
        unmet = self.breaches(self.all_limits, quoted)
        if not unmet and confidence is not None and confidence < LEAST_CONFIDENCE:
            unmet = f"it is only {confidence:.0%} sure to meet those on {', '.join(self.limits)}"
        unmet = unmet and outside(unmet)
        units = {name: units for name in quoted if (units := self.reading_units.get(name))}
        objective = self.objectives[0]
        return Best(values, cost, uncertainty, basis, quoted, confidence, unmet, objective, units)

    def breaches(self, limits: Iterable[Limit], measures: Measures) -> str:
        """In words, those of the limits that the measures lie beyond."""
        found = []
        for limit in crossed(limits, measures):
            numbers, units = np.ravel(measures[limit.name]), self.reading_units.get(limit.name, "")
            if limit.max is not None and numbers.max() > limit.max:
                worst, side, end = numbers.max(), "above", limit.max
            else:
                worst, side, end = numbers.min(), "below", limit.min or 0
            amount, bound = (f"{number:.5g} {units}".rstrip() for number in (worst, end))
            found.append(f"{limit.name} is {amount}, {side} its limit of {bound}")
        return "; ".join(found)


def outside(why: str) -> str:
    return f"the best setting is not within the limits: {why}"


def crossed(limits: Iterable[Limit], measures: Measures) -> list[Limit]:
    return [each for each in limits if each.excess(measures.get(each.name, np.nan)) > 0]


def clearly_crossed(
    limits: Iterable[Limit], measures: Measures, noise: Mapping[str, float]
) -> list[Limit]:
    """At a limit that binds, many shots read a little past it by noise alone."""
    return [
        limit
        for limit in limits
        if limit.excess(measures.get(limit.name)) > CLEAR_OF_NOISE * noise.get(limit.name, 0)
    ]


def without_traces(readings: Readings) -> Readings:
    """Numbers, texts and rows, which is all that a model may use."""
    return {name: value for name, value in readings.items() if not is_trace(value)}


def is_trace(value: Any) -> bool:
    """A long row, or an image."""
    return isinstance(value, np.ndarray) and (value.ndim > 1 or value.size > LONGEST_ROW)
