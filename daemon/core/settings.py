"""The record of how a run is steered."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from shotloop.daemon.core.results import Values

if TYPE_CHECKING:
    from shotloop.optimizer import Space


@dataclass(frozen=True)
class Campaign:
    """What a stage passes on to the next."""

    plan: dict[str, Any]
    """The choices of `start` that hold for every stage."""
    logs: dict[str, str] = field(default_factory=dict)
    """Of the stages that are done, by name."""


@dataclass(frozen=True)
class RunSettings:
    """The choices in force within the experiment file's limits. The latest one holds."""

    strategy: str
    options: dict[str, Any]
    stop: dict[str, Any]
    bounds: dict[str, list[Any]] = field(default_factory=dict)
    frozen: Values = field(default_factory=dict)
    discarded: list[list[int]] = field(default_factory=list)
    """Spans of shot numbers, ends included, that the model must not learn from."""
    warm_start: list[str] = field(default_factory=list)
    """Logs that the user named, and those of earlier stages."""
    epoch: int = 0
    """Rises whenever the model must be rebuilt, which voids the proposals that are waiting."""
    history: list[str] = field(default_factory=list)
    """Patterns of further logs, or "recent". The trainer picks the latest that suit."""
    last_tuned: float | None = None
    """The cost that the last whole search came to."""
    campaign: Campaign | None = None

    @property
    def holds(self) -> bool:
        """The run keeps an optimum while data are taken, so no shot may be spent on exploring."""
        return self.strategy == "hold"

    def narrow(self, space: "Space") -> "Space":
        """Raises ValueError if the choices go beyond the space's own limits."""
        return space.narrowed({name: (a, b) for name, (a, b) in self.bounds.items()}, self.frozen)
