"""A few shots' traces, thinned for drawing."""

from dataclasses import dataclass

import numpy as np

from shotloop.daemon.log.reader import Log
from shotloop.daemon.views.common.amounts import scale_for
from shotloop.daemon.views.common.shots import extremes
from shotloop.daemon.views.common.theme import BLUE, GREY, Array, Figure, axis, figure, line, titled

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


def read_traces(log: Log, rows: dict[str, int]) -> dict[str, dict[str, Trace]]:
    """For each reading that is a trace, those of the rows, under the rows' names."""
    found = {}
    arrays = filter(log.readings.is_array, log.readings)
    for name in [name for name in arrays if not log.readings.is_image(name)][:MOST_TRACES]:
        read = {side: _read(log, name, row) for side, row in rows.items()}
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


def trace_figure(name: str, traces: dict[str, Trace]) -> Figure:
    last = list(traces.values())[-1]
    scale, units = scale_for(np.abs(last.x).max(), "s") if last.timed else (1.0, "")
    y_scale, y_units = scale_for(np.abs(last.y[np.isfinite(last.y)]).max(), last.units)
    lines = []
    for side, trace in traces.items():
        label = side and f"{side} (shot {trace.shot})"
        colour = GREY if side == "start" else BLUE
        lines.append(line(trace.x / scale, trace.y / y_scale, colour, label, 1.2))
    across = axis(titled("time", units) if last.timed else "point")
    return figure(lines, across, axis(titled(name, y_units)))
