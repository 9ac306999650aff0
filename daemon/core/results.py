"""What a run comes to: its best setting, the confirmation, and how the apparatus was left."""

from dataclasses import dataclass, field
from typing import Any

from shotloop.daemon.core.enums import Basis, EndCause, Verdict

Values = dict[str, Any]
# Numbers and rows of numbers, by the reading's name or the formula's text.
Measures = dict[str, Any]


@dataclass(frozen=True)
class Objective:
    """What a cost stands for. A maximised signal is minus the cost."""

    name: str = "cost"
    units: str = ""
    maximized: bool = False

    def value(self, cost: float) -> float:
        return 0.0 - cost if self.maximized else cost

    def amount(self, cost: float, digits: int = 4, error: float | None = None) -> str:
        spread = "" if error is None else f" ± {error:.2g}"
        return f"{self.value(cost):.{digits}g}{spread} {self.units}".rstrip()

    @property
    def noun(self) -> str:
        """As in "the shot gave a cost of 3"."""
        return "a cost" if self.name == "cost" else self.name


@dataclass(frozen=True)
class Best:
    """The setting to keep. None stands for a figure that is not known."""

    values: Values
    cost: float | None
    uncertainty: float | None
    basis: Basis
    readings: Measures = field(default_factory=dict)
    """As expected or measured there, with the value of each limit's and trade-off's formula."""
    confidence: float | None = None
    """The probability that it meets all the limits."""
    unmet: str = ""
    """Why it must not be taken to meet the limits."""
    objective: Objective = Objective()
    units: dict[str, str] = field(default_factory=dict)
    """Of the readings that have any."""


@dataclass(frozen=True)
class Repeats:
    """The confirmation's shots at one setting: their mean cost and its standard error."""

    values: Values
    cost: float | None
    uncertainty: float | None
    repeats: int
    bad: int
    readings: Measures = field(default_factory=dict)
    """Their means."""


@dataclass(frozen=True)
class Comparison:
    """The confirmation's judgement of the best setting against the start."""

    best: Repeats
    start: Repeats
    verdict: Verdict
    message: str


@dataclass(frozen=True)
class FinalState:
    """How the apparatus was left."""

    safe: bool
    """Safe values are declared, and every one was applied and, if it can be, read back."""
    read_back: dict[str, Any] = field(default_factory=dict)
    """By instrument.quantity."""
    failures: dict[str, str] = field(default_factory=dict)
    """By instrument."""
    message: str = ""
    missed: str = ""
    """Why the knobs are not at the best setting, where the run was to leave them."""


@dataclass(frozen=True)
class RunResult:
    """The last word on a run: the `ended` event."""

    cause: EndCause
    reason: str
    shots: int
    best: Best | None
    start: Values
    confirmation: Comparison | None
    parked: FinalState | None
    front: list[Best] = field(default_factory=list)
    """Of a trade-off: the settings that no other beats in every objective, lowest cost first."""
    unmet: str = ""
    """Why the run has no setting that meets its limits."""
