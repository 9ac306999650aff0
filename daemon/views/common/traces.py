"""The traces of the best shot and of the start, thinned for drawing."""

from dataclasses import dataclass

import numpy as np

from shotloop.daemon.log.reader import Log
from shotloop.daemon.views.common.shots import extremes
from shotloop.daemon.views.common.theme import Array

MOST_TRACES = 24
STRETCHES = 750


@dataclass(frozen=True)
class Trace:
    shot: int
    x: Array
    """Seconds if `timed`, or else the index of each point."""
    y: Array
    timed: bool
    units: str


def read_traces(log: Log, start: int | None, best: int | None) -> dict[str, dict[str, Trace]]:
    """For each reading that is a trace, that of the "start" row and that of the "best" row."""
    rows = {"best": best} if start == best else {"start": start, "best": best}
    found = {}
    for name in [name for name in log.readings if log.readings.is_array(name)][:MOST_TRACES]:
        read = {side: _read(log, name, row) for side, row in rows.items() if row is not None}
        if traces := {side: trace for side, trace in read.items() if np.isfinite(trace.y).any()}:
            found[name] = traces
    return found


def _read(log: Log, name: str, row: int) -> Trace:
    def cell(reading: str) -> float:
        known = reading in log.readings and not log.readings.is_array(reading)
        value = log.readings.read(reading, row, row + 1)[0] if known else None
        return value if isinstance(value, float) else np.nan

    y = log.readings.read(name, row, row + 1)[0]
    kept = extremes(y, STRETCHES)
    times = cell(f"{name}.start") + cell(f"{name}.interval") * kept
    timed = bool(np.isfinite(times).all())
    number = int(log.shots.read("number", row, row + 1)[0])
    return Trace(number, times if timed else kept, y[kept], timed, log.readings.units(name))
