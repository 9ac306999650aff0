"""The three kinds of parameter. Each checks its own arguments when it is made."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Values = dict[str, float | int | str | list[float]]

MAX_KNOTS = 1000


def is_number(value: object) -> bool:
    """True for a real number that a float can hold. A bool is not a number here."""
    if type(value) is float:
        return math.isfinite(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return bool(abs(value) < 1.7e308) if isinstance(value, int) else math.isfinite(value)


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _require(name: str, holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(f"{name}: {rule}")


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise ValueError(f"a parameter's name must be text that is not empty, not {name!r}")


def _check_positive(name: str, **limits: float | None) -> None:
    for key, value in limits.items():
        if value is not None:
            holds = is_number(value) and value > 0
            _require(name, holds, f"{key} must be a number above 0, not {value!r}")


def _check_range(name: str, low: float, high: float, start: float | None) -> None:
    for key, value in {"min": low, "max": high, "start": low if start is None else start}.items():
        _require(name, is_number(value), f"{key} must be a finite number, not {value!r}")
    _require(name, low < high, f"min ({low}) must be below max ({high})")
    _require(name, is_number(high - low), "the range from min to max is too wide for a float")
    inside = start is None or low <= start <= high
    _require(name, inside, f"start ({start}) must lie between min ({low}) and max ({high})")


@dataclass(frozen=True)
class Parameter:
    """One number. With `step` it takes the values min, min + step, and so on.

    `max_step` is the largest change between consecutive shots, in the parameter's units.
    """

    name: str
    min: float
    max: float
    start: float | None = None
    _: KW_ONLY
    log: bool = False
    integer: bool = False
    step: float | None = None
    max_step: float | None = None
    units: str = ""

    def __post_init__(self) -> None:
        name = self.name
        _check_name(name)
        _check_range(name, self.min, self.max, self.start)
        _check_positive(name, step=self.step, max_step=self.max_step)
        _require(name, not self.log or self.min > 0, f"log needs min above 0, not {self.min}")
        if self.integer:
            for key in ("min", "max", "start", "step"):
                value = getattr(self, key)
                whole = value is None or value == int(value)
                _require(name, whole, f"{key} of an integer must be a whole number, not {value}")
        if spacing := self.spacing:
            fits = spacing <= (self.max - self.min) * (1 + 1e-9)
            _require(name, fits, f"step ({spacing}) must not exceed the range from min to max")
            moves = self.max_step is None or self.max_step >= spacing
            _require(name, moves, f"max_step ({self.max_step}) must be a step ({spacing}) or more")

    @property
    def spacing(self) -> float:
        """The gap between allowed values; 0 for a continuous parameter."""
        return self.step or float(self.integer)


@dataclass(frozen=True)
class Choice:
    """One of several strings or numbers, in no order."""

    name: str
    choices: Sequence[str | float]
    start: str | float | None = None
    _: KW_ONLY
    units: str = ""

    def __post_init__(self) -> None:
        name = self.name
        _check_name(name)
        enough = is_list(self.choices) and len(self.choices) >= 2
        _require(name, enough, f"choices must be a list of two or more, not {self.choices!r}")
        choices = tuple(c.item() if isinstance(c, np.generic) else c for c in self.choices)
        object.__setattr__(self, "choices", choices)
        for choice in choices:
            plain = isinstance(choice, str) or is_number(choice)
            _require(name, plain, f"a choice must be text or a finite number, not {choice!r}")
        _require(name, len(set(choices)) == len(choices), "each choice may be listed only once")
        listed = self.start is None or self.start in choices
        _require(name, listed, f"start ({self.start!r}) must be one of {list(choices)}")


@dataclass(frozen=True)
class Waveform:
    """Values at knots in time. `min`, `max` and `start` are one number, or one for each knot.

    Knots listed in `pinned` stay at their start. `max_slope` is per unit of `times`.
    """

    name: str
    min: float | Sequence[float]
    max: float | Sequence[float]
    knots: int
    start: float | Sequence[float] | None = None
    _: KW_ONLY
    times: Sequence[float] | None = None
    pinned: Sequence[int] = ()
    max_step: float | None = None
    max_slope: float | None = None
    units: str = ""

    def __post_init__(self) -> None:
        name, knots = self.name, self.knots
        _check_name(name)
        counted = isinstance(knots, Integral) and 2 <= knots <= MAX_KNOTS
        _require(name, counted, f"knots must be a whole number, 2 to {MAX_KNOTS}, not {knots!r}")
        for key in ("min", "max", "start", "times", "pinned"):
            if is_list(value := getattr(self, key)):
                object.__setattr__(self, key, tuple(value))
                fits = key == "pinned" or len(value) == knots
                _require(name, fits, f"{key} has {len(value)} values for {knots} knots")
        for i, limits in enumerate(zip(*map(self.per_knot, ("min", "max", "start")), strict=True)):
            _check_range(f"{name}[{i}]", *limits)
        _check_positive(name, max_step=self.max_step, max_slope=self.max_slope)
        if self.times is not None:
            numbers = is_list(self.times) and all(map(is_number, self.times))
            rising = numbers and all(a < b for a, b in pairwise(self.times))
            _require(name, rising, f"times must be a list of rising numbers, not {self.times!r}")
        indices = is_list(self.pinned) and all(
            isinstance(i, Integral) and 0 <= i < knots for i in self.pinned
        )
        _require(name, indices, f"pinned must list knots 0 to {knots - 1}, not {self.pinned!r}")
        _require(name, not self.pinned or self.start is not None, "pinned knots need a start")

    def per_knot(self, key: str) -> tuple[Any, ...]:
        """The `min`, `max` or `start` of each knot."""
        value = getattr(self, key)
        return value if isinstance(value, tuple) else (value,) * self.knots

    @property
    def knot_times(self) -> tuple[float, ...]:
        times = np.linspace(0, 1, self.knots) if self.times is None else self.times
        return tuple(map(float, times))


AnyParameter = Parameter | Choice | Waveform
