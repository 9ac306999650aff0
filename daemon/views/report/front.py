"""A trade-off's front: its figures, and the table from which a point is picked."""

import json
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.amounts import count
from shotloop.daemon.views.common.markup import Html, button, card, join, plot, table, tag
from shotloop.daemon.views.common.theme import GREEN, GREY, RED, Array, Figure
from shotloop.daemon.views.report.readings import limit_lines, shot_dots


def front_figures(run: Analysis, rows: Array) -> Iterator[tuple[str, Figure]]:
    """One for each pair of objectives."""
    rows, objectives = rows[run.good[rows]], [run.readings[name] for name in run.goal.trade_off]
    colours = [RED if point.unmet else GREEN for point in run.front]
    for rank, pair in enumerate(combinations(objectives, 2)):
        up, across = pair
        traces = []
        for name, colour, past in (("shot", GREY, False), ("past a limit", RED, True)):
            if len(mine := rows[run.shots.crossed[rows] == past]):
                x, y = (series.plotted(series.low[mine]) for series in (across, up))
                traces.append(shot_dots(x, y, run.shots.number[mine], colour, name))
        x, y = (s.plotted([run.ends_at(s, point)[0] for point in run.front]) for s in (across, up))
        points = theme.dots(x, y, colours, "front", 10) | {
            "mode": "markers+lines" if len(objectives) == 2 else "markers",
            "line": {"color": theme.faint(GREEN, 0.5), "width": 1.5},
            "customdata": np.arange(len(run.front)),
            "meta": {"point": True},
            "hovertemplate": "point %{customdata}<br>%{x}, %{y}<extra></extra>",
        }
        titles = (f"{s.title}, to {run.goal.trade_off[s.name]}" for s in (across, up))
        shapes = [*limit_lines(across, "x"), *limit_lines(up, "y")]
        figure = theme.figure([*traces, points], *map(theme.axis, titles), shapes=shapes)
        yield f"front/{rank + 1}" if rank else "front", figure


def front_card(run: Analysis, figures: dict[str, Figure]) -> Html:
    plots = [plot(name, "large") for name in figures if name.partition("/")[0] == "front"]
    note = (
        f"The front has {count(len(run.front), 'setting')} that no other beats in every objective. "
        "Click one to find it in the table. The setting further down is the daemon's own choice."
    )
    if not run.front:
        note = "The daemon has given no front for this log, so there are only the shots."
    series = [run.readings[text] for text in run.goal.measured]
    rows = []
    for index, point in enumerate(run.front):
        cells = [each.written(*run.ends_at(each, point)) for each in series]
        label = tag("span", str(index), id=f"point-{index}")
        past = tag("span.past", "limits not met", title=point.unmet)
        rows.append([label, *cells, past if point.unmet else _buttons(index, point.values)])
    headings = ["Point", *run.goal.measured, ""]
    listed = tag("div.front", table("pareto", headings, rows)) if rows else None
    return card("Trade-off", note, tag("div.grid", *plots, listed))


def _buttons(index: int, values: dict[str, object]) -> Html:
    """A command names the point by its setting, since a live front is renumbered as it changes."""
    about = {"data_setting": json.dumps(values), "data_point": index}
    go, tune = (
        button(label, name=name, data_action="ask", data_dialog=dialog, **about)
        for label, name, dialog in (
            ("Go there", "go_to_best", "go_to_point"),
            ("Tune on", "start", "tune_from_point"),
        )
    )
    return join(
        button("Values", data_action="show-point", **about), tag("span.dashboard-only", go, tune)
    )
