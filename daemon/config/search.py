"""The tables that say how a run searches, and when it stops."""

from typing import Annotated, Any, Literal

from pydantic import Field

from shotloop.daemon.core.schema import Count, Index, Model, Number, Positive


class OptimizerSpec(Model):
    strategy: str = "auto"
    options: dict[str, Any] = {}
    """The strategy's own settings."""
    seed: Index | None = None
    """By default each run draws one, and logs it."""
    wait_for_model: bool = False
    """Wait for a proposal that knows every result, instead of firing a fallback."""
    threads: Annotated[int, Field(ge=1, le=256)] = 1
    """How many cores the trainer may use."""
    warm_start: list[str] = []
    """Earlier logs to learn from, relative to this file."""


class StopSpec(Model):
    shots: Count | None = None
    """The budget, confirmation included."""
    duration: Positive | None = None
    """Seconds from the start of the run."""
    target_cost: Number | None = None
    """Stop once a shot's cost is at or below this."""
    shots_without_improvement: Count | None = None
    confirm: Annotated[int, Field(ge=0, le=1000)] = 5
    """Repeats of the best setting, and of the start, that end the run."""
    at_end: Literal["safe", "best"] = "safe"
    """Where the knobs go when a run finishes or is stopped."""
