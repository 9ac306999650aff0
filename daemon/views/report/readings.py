"""Any reading against the shot, the time, the cost, a knob or another reading."""

import numpy as np

from shotloop.daemon.log.reader import Columns, Log
from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.amounts import scale_for
from shotloop.daemon.views.common.markup import Html, card, plot, select, tag
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.common.shot_details import picked
from shotloop.daemon.views.common.theme import Array, Figure

MOST_KNOBS = 30


def readings_figure(log: Log, rows: Array, objective: Objective, names: list[str]) -> Figure:
    """It carries every column in `layout.meta`, and figures.js draws the two that are chosen."""
    numbers, times = (picked(log.shots, name, rows) for name in ("number", "finished"))
    columns = {"shot": numbers}
    if np.isfinite(times).any():
        seconds = times - np.nanmin(times)
        scale, units = (3600, "h") if np.nanmax(seconds) > 3 * 3600 else (60, "min")
        columns[f"time ({units})"] = seconds / scale
    columns[objective.title()] = objective.plotted(picked(log.shots, "cost", rows))
    readings = _numeric(log.readings, [name for name in names if name != objective.name], rows)
    scalars = [name for name in log.parameters if not log.parameters.is_array(name)]
    knobs = _numeric(log.parameters, scalars[:MOST_KNOBS], rows)
    first = next(iter(knobs), "shot"), objective.title()
    if varying := [name for name, y in readings.items() if np.nanmin(y) < np.nanmax(y)]:
        first = "shot", varying[0]
    for title, values in (*readings.items(), *knobs.items()):
        columns[f"{title}, as logged" if title in columns else title] = values
    trace = theme.dots(columns[first[0]], columns[first[1]], theme.faint(theme.BLUE, 0.7))
    trace |= {
        "customdata": numbers,
        "meta": {"shot": "customdata"},
        "hovertemplate": "shot %{customdata}<br>%{x}, %{y}<extra></extra>",
    }
    listed = [
        {"name": title, "title": theme.text(title), "values": values}
        for title, values in columns.items()
    ]
    meta = {"columns": listed, "chosen": first}
    return theme.figure([trace], *map(theme.axis, first), meta=meta)


def readings_card(figure: Figure) -> Html:
    meta = figure["layout"]["meta"]
    options = {column["name"]: column["name"] for column in meta["columns"]}
    across, up = meta["chosen"]
    choosers = select("up", "Plot", options, up), select("across", "against", options, across)
    return card("Readings and knobs", "", tag("div.tools", *choosers), plot("readings"))


def _numeric(columns: Columns, names: list[str], rows: Array) -> dict[str, Array]:
    found = {}
    for name in names:
        values = picked(columns, name, rows)
        if values.dtype.kind == "f" and (finite := np.isfinite(values)).any():
            scale, units = scale_for(np.abs(values[finite]).max(), columns.units(name))
            found[theme.titled(name, units)] = values / scale
    return found
