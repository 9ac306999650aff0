"""Reads knobs back, and judges where they stand. `actuators` moves them."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

from shotloop.daemon.apparatus.faults import InstrumentFault
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.tolerances import Tolerances
from shotloop.daemon.core.records import Values
from shotloop.drivers import Quantity


class Knobs:
    """The knobs' outputs, by their names in `Experiment.outputs` and in the knobs' own units."""

    def __init__(self, instruments: InstrumentSet) -> None:
        self.instruments, self.experiment = instruments, instruments.experiment
        self.outputs, self.tolerances = self.experiment.outputs, Tolerances(instruments)
        self.specs = {k: self.experiment.parameters[out.knob] for k, out in self.outputs.items()}
        self.references = {name: output.reference for name, output in self.outputs.items()}
        self.read_back: dict[str, Any] = {}
        """The latest read-backs by instrument.quantity, in the quantities' units."""
        self.found: Values = {}
        """Each knob's latest read-back."""
        self.latest: Values = {}
        """What each was last sent, or last credibly read as."""
        self.broken: dict[str, str] = {}
        """Those that the safe ramp must move without their read-back, and what is wrong with it."""

    def quantity(self, name: str) -> Quantity:
        return self.experiment.quantity(self.references[name])

    def readable(self, name: str) -> bool:
        return name not in self.broken and self.instruments.can_read_back(self.references[name])

    def read(self, name: str) -> Any:
        reference = self.references[name]
        self.read_back[reference] = raw = self.instruments.get(reference)
        self.found[name] = present = self.outputs[name].to_knob(raw)
        self._note(name, present)
        return present

    def require_credible(self, name: str) -> None:
        """Raises InstrumentFault if no ramp should start from the latest read-back."""
        if not self._is_credible(name, present := self.found[name]):
            raise InstrumentFault(
                self.outputs[name].instrument,
                f"{self.references[name]} reads {self.show(name, present)}, which is far outside "
                f"its range, so {self.outputs[name].knob} cannot be ramped from there",
            )

    def nearest_in_range(self, name: str, value: float) -> float:
        """The driver's range, which may be wider than the knob's bounds."""
        quantity, output = self.quantity(name), self.outputs[name]
        low = -math.inf if quantity.min is None else quantity.min
        high = math.inf if quantity.max is None else quantity.max
        raw = output.to_quantity(value)
        return value if low <= raw <= high else float(output.to_knob(min(max(raw, low), high)))

    def as_sent(self, name: str, value: Any) -> Any:
        return self.outputs[name].as_sent(self.quantity(name), value)

    def show(self, name: str, value: Any) -> str:
        value = self.as_sent(name, value)
        shown = f"{value:.9g}" if isinstance(value, float) else value
        return f"{shown} {self.quantity(name).units}".rstrip()

    def agrees(self, name: str, wanted: Any, present: Any) -> bool:
        """By the driver's tolerance, where `is_at` goes by the knob's."""
        both = self.as_sent(name, wanted), self.as_sent(name, present)
        return self.instruments.agrees(self.references[name], *both)

    def is_at(self, name: str, wanted: Any, present: Any) -> bool:
        if (tolerance := self.tolerances.of(name, wanted)) is None:
            return self.agrees(name, wanted, present)
        return bool(abs(present - wanted) <= tolerance)

    def is_between(self, name: str, first: Any, second: Any, present: Any) -> bool:
        if self.is_at(name, second, present) or self.is_at(name, first, present):
            return True
        are_numbers = _are_numbers(first, second, present)
        return are_numbers and bool(min(first, second) <= present <= max(first, second))

    def is_within_bounds(self, name: str, present: Any) -> bool:
        """The way to the safe value counts as within."""
        spec = self.specs[name]
        if spec.choices:
            places = [*spec.choices, *([] if spec.safe is None else [spec.safe])]
            return any(self.is_at(name, place, present) for place in places)
        low, high = spec.extent
        is_noise = self._is_near(name, low if present < low else high, present)
        return is_noise or self.is_between(name, low, high, present)

    def first_astray(self, names: Iterable[str], *, from_safe: bool = False) -> str:
        """The first that is beyond its bounds, or off its safe value, in words; or nothing.

        It changes nothing that a move goes by, so the guard's thread may ask.
        """
        for name in filter(self.readable, names):
            output, safe = self.outputs[name], self.specs[name].safe
            if from_safe and safe is None:
                continue
            present = output.to_knob(self.instruments.get(output.reference))
            reads = f"{output.reference} reads {self.show(name, present)}"
            if from_safe and not self._is_near(name, safe, present):
                why = "not the safe value"
            elif not self.is_within_bounds(name, present):
                why = "beyond the bounds"
            else:
                continue
            self._note(name, present)
            return f"{reads}, which is {why} of {output.knob}"
        return ""

    def _note(self, name: str, present: Any) -> None:
        if self._is_credible(name, present):
            self.latest[name] = present

    def _is_credible(self, name: str, present: Any) -> bool:
        """A ramp from a code such as -999 would begin by sending the end of the driver's range."""
        if not self.specs[name].is_ramped:
            return True
        nearest, (low, high) = self.nearest_in_range(name, present), self.specs[name].extent
        return bool(abs(present - nearest) <= max(high - low, 0.1 * abs(nearest)))

    def _is_near(self, name: str, wanted: Any, present: Any) -> bool:
        is_noise = distance(present, wanted) <= self.tolerances.slack(name, wanted)
        return is_noise or self.is_at(name, wanted, present)


def distance(present: Any, wanted: Any) -> float:
    return float(abs(present - wanted)) if _are_numbers(present, wanted) else math.inf


def _are_numbers(*values: Any) -> bool:
    return all(isinstance(value, Real) for value in values)
