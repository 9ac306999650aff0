"""How a knob, in the user's units, reaches the quantities that it drives."""

import bisect
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field

from shotloop.daemon.core.schema import Model, Number
from shotloop.drivers import Quantity

Pair = Annotated[list[Number], Field(min_length=2, max_length=2)]
Calibration = Annotated[list[Pair], Field(min_length=2, max_length=10_000)]


class OutputSpec(Model):
    """One of the quantities that a knob drives, with a conversion of its own."""

    to: str
    """The quantity, as instrument.quantity."""
    scale: Number | None = None
    """The quantity is scale × knob + offset."""
    offset: Number | None = None
    calibration: Calibration | None = None
    """Or else pairs of [knob, quantity], joined by straight lines."""

    @property
    def converts(self) -> bool:
        return any(key is not None for key in (self.scale, self.offset, self.calibration))

    def check(self) -> None:
        """Raises ValueError unless a read-back can be turned into the knob's value."""
        if self.scale == 0:
            raise ValueError("scale cannot be 0")
        if self.calibration is None:
            return
        if self.scale is not None or self.offset is not None:
            raise ValueError("give a calibration, or scale and offset, not both")
        rows = sorted(self.calibration)
        rises = rows[-1][1] > rows[0][1]
        for a, b in pairwise(rows):
            if a[0] == b[0] or a[1] == b[1] or (b[1] > a[1]) != rises:
                raise ValueError(
                    "a calibration must only rise or only fall, so that a read-back means one "
                    f"value of the knob, and it does not from {a} to {b}"
                )


@dataclass(frozen=True)
class Output:
    """One quantity of one knob. The arithmetic is decimal, so that 3 × 0.1 meets a limit of 0.3."""

    knob: str
    spec: OutputSpec

    @property
    def reference(self) -> str:
        return self.spec.to

    @property
    def instrument(self) -> str:
        return self.spec.to.partition(".")[0]

    def to_quantity(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.to_quantity(each) for each in value]
        return float(f"{_interpolate(self._forward, value):.15g}") if self.spec.converts else value

    def as_sent(self, quantity: Quantity, value: Any) -> Any:
        """`to_quantity`, where counts and steps come whole."""
        sent = self.to_quantity(value)
        return round(sent) if self.spec.converts and quantity.kind == "integer" else sent

    def to_knob(self, value: Any) -> Any:
        """Past the ends of a table its last piece goes on, which gives a way back from there."""
        if isinstance(value, list):
            return [self.to_knob(each) for each in value]
        return _interpolate(self._backward, value) if self.spec.converts else value

    def span(self, value: float, step: float) -> float:
        """How far from `value` the knob is when the quantity is `step` away, at most."""
        if not self.spec.converts:
            return step
        there = self.to_quantity(value)
        return float(max(abs(self.to_knob(there + way) - value) for way in (step, -step)))

    @cached_property
    def _forward(self) -> list[tuple[Decimal, Decimal]]:
        if self.spec.calibration:
            return sorted((_decimal(x), _decimal(y)) for x, y in self.spec.calibration)
        offset = _decimal(self.spec.offset or 0)
        return [(Decimal(0), offset), (Decimal(1), offset + _decimal(self.spec.scale or 1))]

    @cached_property
    def _backward(self) -> list[tuple[Decimal, Decimal]]:
        return sorted((y, x) for x, y in self._forward)


def _decimal(number: float) -> Decimal:
    return Decimal(repr(float(number)))


def _interpolate(points: list[tuple[Decimal, Decimal]], value: float) -> float:
    x = _decimal(value)
    after = bisect.bisect(points, x, 1, len(points) - 1, key=lambda point: point[0])
    (x0, y0), (x1, y1) = points[after - 1], points[after]
    return float(y0 + (x - x0) * (y1 - y0) / (x1 - x0))
