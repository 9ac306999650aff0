"""What a model learns from: one observation a shot, and the one rule for which shots count."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from shotloop.daemon.core.enums import PAUSE_SOURCES, ShotStatus
from shotloop.daemon.core.records import Event, Measures, Readings, Shot, Values

Spans = Iterable[Sequence[int]]  # of shot numbers, ends included


@dataclass(frozen=True)
class Observation:
    """A shot as the trainer sees it, of this run or of an earlier one."""

    values: Values
    readings: Readings
    cost: float | None
    """None for a bad setting."""
    uncertainty: float | None
    time: float | None
    """Unix seconds. An imported shot may have none."""
    run: str
    """The name of its log, without the ending."""
    measures: Measures = field(default_factory=dict)

    @classmethod
    def of(cls, shot: Shot, run: str) -> "Observation":
        figures = map(known, (shot.cost, shot.uncertainty, shot.finished))
        cost, uncertainty, time = figures
        return cls(shot.values, shot.readings, cost, uncertainty, time, run, shot.measures)


def known(number: float) -> float | None:
    return number if math.isfinite(number) else None


def trainable(number: Any, status: Any, source: Any, excluded: Spans) -> Any:
    """Whether a model may learn from a shot: it has not failed, been fired in a pause or been
    discarded. It takes one shot's fields, or whole columns of them.
    """
    keep = status != ShotStatus.FAILED
    for unfit in PAUSE_SOURCES:
        keep = keep & (source != unfit)
    for first, last in excluded:
        keep = keep & ((number < first) | (number > last))
    return keep


def discarded_after(spans: list[list[int]], event: Event) -> list[list[int]]:
    """The spans in force after a `discarded` event."""
    span = [event.data["first"], event.data["last"]]
    return [each for each in spans if each != span] + ([] if event.data.get("undo") else [span])


def is_training_data(shot: Shot, excluded: Spans) -> bool:
    return bool(trainable(shot.number, shot.status, shot.source, excluded))
