"""Shots that another program took, on their way into a log."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.log.summary import drop_summary
from shotloop.daemon.log.writer import write_log

MAX_BYTES = 200_000_000


@dataclass
class ImportedRun:
    """What an importer has read, in the terms of a log."""

    parameters: dict[str, dict[str, Any]]
    """Each parameter's keys, as in an experiment file."""
    shots: list[Shot]
    notes: list[str] = field(default_factory=list)
    """What the user should know of how the file was read."""
    created: float | None = None
    objective: dict[str, str] = field(default_factory=dict)
    reading_units: dict[str, str] = field(default_factory=dict)
    discarded: set[int] = field(default_factory=set)
    """The numbers of the shots that no model should learn from."""

    def save(self, path: Path, origin: Path) -> None:
        header = Header(
            name=origin.stem,
            parameters=self.parameters,
            created=self.created or origin.stat().st_mtime,
            objective=self.objective,
            reading_units=self.reading_units,
            origin=origin.name,
        )
        events = []
        for discarded, span in groupby(self.shots, lambda shot: shot.number in self.discarded):
            if discarded:
                numbers = [shot.number for shot in span]
                ends = {"first": numbers[0], "last": numbers[-1]}
                message = "the model will not learn from shots {first} to {last}".format(**ends)
                events.append(Event(header.created, "discarded", message, ends))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_log(path, header, [*self.shots, *events])
        drop_summary(path)

    @property
    def lowest(self) -> Shot | None:
        good = (s for s in self.shots if s.status == "ok" and s.number not in self.discarded)
        return min(good, key=lambda shot: shot.cost, default=None)


def spanning(values: Iterable[float]) -> dict[str, Any]:
    """Bounds that hold the values. A range cannot be empty, so a lone value gets some room."""
    numbers = list(values) or [0.0]
    low, high = float(min(numbers)), float(max(numbers))
    if not math.isfinite(high - low):
        raise InputError(f"a parameter's range must be finite, not {low} to {high}")
    room = 0 if low < high else abs(low) / 2 or 0.5
    return {"min": low - room, "max": high + room}
