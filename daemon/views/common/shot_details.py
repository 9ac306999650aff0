"""What a click on a shot shows, as text that page.js lays out."""

from collections.abc import Sequence
from typing import Any

from shotloop.daemon.log.columns import Columns
from shotloop.daemon.log.reader import Log
from shotloop.daemon.views.common.amounts import exact, when
from shotloop.daemon.views.common.glossary import SOURCES
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.common.theme import Array


def shot_details(
    log: Log, rows: Array, objective: Objective, readings: Sequence[str]
) -> dict[str, Any]:
    """The names once, and then each shot's texts by its number. `rows` rise."""
    fields = ("number", "cost", "status", "source", "finished", "note")
    facts = zip(*(picked(log.shots, name, rows).tolist() for name in fields), strict=True)
    groups = {
        "Setting": (log.parameters, list(log.parameters)),
        "Readings": (log.readings, readings),
    }
    texts = [[_texts(columns, name, rows) for name in names] for columns, names in groups.values()]
    shots = {}
    for index, (number, cost, status, source, finished, note) in enumerate(facts):
        parts = [f"{objective.name} {objective.written(cost)}" if status == "ok" else status, note]
        parts.append(f"{source}: {SOURCES[source]}" if source in SOURCES else source)
        if 0 < finished < 1e10:
            parts.append(when(finished))
        cells = [[column[index] for column in group] for group in texts]
        shots[str(number)] = [" · ".join(filter(None, parts)), *cells]
    return {"groups": {title: names for title, (_, names) in groups.items()}, "shots": shots}


def single_values(log: Log) -> list[str]:
    """The readings that are no trace, image or time axis of a trace."""
    traces = [name for name in log.readings if log.readings.is_array(name)]
    parts = {f"{name}.{part}" for name in traces for part in ("start", "interval")}
    return [name for name in log.readings if name not in parts and name not in traces]


def picked(columns: Columns, name: str, rows: Array) -> Array:
    first, last = (int(rows[0]), int(rows[-1])) if len(rows) else (0, -1)
    return columns.read(name, first, last + 1).take(rows - first, axis=0)


def _texts(columns: Columns, name: str, rows: Array) -> list[str]:
    units = columns.units(name)
    return [exact(value, units) for value in picked(columns, name, rows).tolist()]
