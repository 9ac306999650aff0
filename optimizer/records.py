"""What an optimiser hands to its user."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .space import Values


@dataclass(frozen=True)
class Proposal:
    """A setting to measure, and the part of the strategy that chose it."""

    values: Values
    source: str
    number: int  # counts this optimiser's proposals
    context: tuple[float, ...] = ()  # the readings that it was made for


@dataclass(frozen=True)
class Best:
    """The setting to keep, the model's estimate of its cost now, and that estimate's deviation.

    The deviation is `math.inf` while it is unknown, and never NaN.
    """

    values: Values
    cost: float
    uncertainty: float
    readings: dict[str, Any] = field(default_factory=dict)  # as expected there
    confidence: float = 1.0  # the probability that it meets all the limits


@dataclass(frozen=True)
class Shot:
    """A shot as it was told. A bad one has no cost."""

    values: Values
    cost: float | None
    uncertainty: float | None = None
    readings: dict[str, Any] = field(default_factory=dict)  # those that could be modelled
    context: dict[str, float | None] = field(default_factory=dict)
    time: float | None = None
    source: str = ""  # of its proposal
    run: int = 0  # how often `new_run` had been called


@dataclass(frozen=True)
class Result(Best):
    """What `minimize` found, and all its shots."""

    shots: list[Shot] = field(default_factory=list, repr=False)
