"""The tables that say how a run searches, and when it stops."""

from typing import Annotated, Any, Literal

from pydantic import Field

from shotloop.daemon.core.schema import Count, Index, Model, Number, Positive

# As a `warm_start`, the experiment's latest runs in its data folder.
RECENT = "recent"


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
    warm_start: str | list[str] = []
    """Earlier logs to learn from: names or patterns relative to this file, or "recent"."""
    from_best: bool = False
    """Start at the last run's best setting, if there is one."""

    @property
    def history(self) -> list[str]:
        return [self.warm_start] if isinstance(self.warm_start, str) else self.warm_start


class StopSpec(Model):
    shots: Count | None = None
    """The budget, confirmation included."""
    duration: Positive | None = None
    """Seconds from the start of the run."""
    target_cost: Number | None = None
    """Stop once a shot's cost is at or below this."""
    shots_without_improvement: Count | None = None
    when_settled: bool = False
    """Stop once the model sees nothing left to gain."""
    start_within: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Stop at once if the start falls short of the last tuning's best by less than this share."""
    confirm: Annotated[int, Field(ge=0, le=1000)] = 5
    """Repeats of the best setting, and of the start, that end the run."""
    at_end: Literal["safe", "best"] = "safe"
    """Where the knobs go when a run finishes or is stopped."""

    @property
    def has_end(self) -> bool:
        searches = self.shots_without_improvement or self.when_settled
        return bool(self.shots or self.duration or searches or self.target_cost is not None)


# The rules that end a search. They would end a hold or a scan too early.
NO_SEARCH = {
    "target_cost": None,
    "shots_without_improvement": None,
    "when_settled": False,
    "start_within": None,
    "confirm": 0,
}
