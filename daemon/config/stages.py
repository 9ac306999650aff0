"""A [[stages]] table: one run of a campaign. What it leaves out is as in the rest of the file."""

from collections.abc import Container
from typing import Annotated, Any

from pydantic import Field

from shotloop.daemon.config.objective import LimitSpec, ObjectiveSpec
from shotloop.daemon.config.search import NO_SEARCH, OptimizerSpec, StopSpec
from shotloop.daemon.core.schema import Model, Name, Positive

MAX_STAGES = 50


def in_order(stages: Any) -> Any:
    if isinstance(stages, dict):
        raise ValueError(
            "should each begin with [[stages]], in double brackets, and have a name key"
        )
    return stages


class ScanSpec(Model):
    points: Annotated[int, Field(ge=2, le=10_000)] = 11
    span: Positive | None = None
    """The whole width, in the knob's units, round its best value. By default its whole range."""


class StageSpec(StopSpec):
    name: Name | None = None
    """By default tune, scan or hold."""
    knobs: Annotated[list[str], Field(min_length=1)] | None = None
    """The parameters that move; by default all. The others stay at the best so far."""
    scan: Annotated[dict[str, ScanSpec], Field(min_length=1)] = {}
    """Makes the stage a scan of these knobs, on a grid in shuffled order."""
    objective: ObjectiveSpec | None = None
    limits: dict[str, LimitSpec] = {}
    """They add to the file's, and take the place of any on the same reading."""
    repeats: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Shots at each setting."""
    strategy: str | None = None
    options: dict[str, Any] | None = None
    warm_start: str | list[str] | None = None

    @property
    def label(self) -> str:
        return self.name or ("scan" if self.scan else "hold" if self.strategy == "hold" else "tune")

    @property
    def moving(self) -> list[str] | None:
        """None for every knob."""
        return list(self.scan) if self.scan else self.knobs

    def optimizer(self, shared: OptimizerSpec, numeric: Container[str]) -> OptimizerSpec:
        """`numeric` are the parameters that are no choice."""
        strategy = "grid" if self.scan else self.strategy or shared.strategy
        options = shared.options if strategy == shared.strategy else {}
        history = shared.warm_start if self.warm_start is None else self.warm_start
        if self.scan:
            points = {knob: axis.points for knob, axis in self.scan.items() if knob in numeric}
            # A grid leaves out the points that it has seen, and these were another day's.
            options, history = {"points": points}, []
        chosen = options if self.options is None else self.options
        return shared.model_copy(
            update={"strategy": strategy, "options": chosen, "warm_start": history}
        )

    def stop(self, shared: StopSpec) -> StopSpec:
        """The file's budget is one for searching, so a scan or a hold has only its own."""
        searches = not self.scan and self.strategy != "hold"
        unlimited = {} if searches else NO_SEARCH | {"shots": None, "duration": None}
        own = self.model_dump(include=set(StopSpec.model_fields), exclude_unset=True)
        return shared.model_copy(update=unlimited | own)
