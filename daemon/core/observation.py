"""The one rule for which shots a model learns from."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from shotloop.daemon.core.enums import PAUSE_SOURCES, ShotStatus
from shotloop.daemon.core.records import Event

Spans = Iterable[Sequence[int]]  # of shot numbers, ends included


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
