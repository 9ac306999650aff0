"""The readings: each against the shot, and any against the time, the cost, a knob or another."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.markup import Html, card, plot, plot_grid, select, tag
from shotloop.daemon.views.common.series import Series
from shotloop.daemon.views.common.theme import BLUE, GREEN, GREY, RED, Array, Figure

_BEST = {"size": 14, "symbol": "star", "line": {"color": "#222", "width": 1}}


def series_figure(run: Analysis, series: Series, rows: Array) -> Figure:
    """A reading or a knob against the shot, with its limit."""
    numbers, bad = run.shots.number[rows], run.shots.status[rows] != "ok"
    colours = np.select([series.excess[rows] > 0, bad], [RED, GREY], BLUE)
    traces = [
        shot_dots(numbers, series.plotted(ends[rows]), numbers, colours)
        for ends in (series.low, series.high)[: 1 + series.is_row]
    ]
    is_context = series.name in run.goal.context
    up = theme.axis(f"context: {series.title}" if is_context else series.title, nticks=5)
    return theme.figure(traces, theme.axis("shot"), up, shapes=limit_lines(series, "y"))


def shot_dots(x: Array, y: Array, numbers: Array, colours: Any, name: str = "") -> Figure:
    """A click on one shows its shot."""
    size = 6 if len(numbers) < 300 else 4
    return theme.dots(x, y, colours, name, size, opacity=0.7) | {
        "customdata": numbers,
        "meta": {"shot": "customdata"},
        "hovertemplate": "shot %{customdata}<br>%{x}, %{y}<extra></extra>",
    }


def limit_lines(series: Series, along: str) -> list[Figure]:
    """Shapes for a figure that has the series along "x" or "y"."""
    other = "y" if along == "x" else "x"
    return [
        {
            "type": "line",
            f"{other}ref": "paper",
            f"{other}0": 0,
            f"{other}1": 1,
            f"{along}0": end,
            f"{along}1": end,
            "line": {"color": RED, "width": 1.5, "dash": "dash"},
            "label": {
                "text": word,
                "textposition": "end",
                "textangle": 0,
                "xanchor": "left" if along == "x" else "right",
                "yanchor": "top" if along == "x" else "bottom",
                "font": {"size": 11, "color": RED},
            },
        }
        for word, end in zip(("min", "max"), series.plotted(series.bounds).tolist(), strict=True)
        if np.isfinite(end)
    ]


def readings_figure(run: Analysis, rows: Array) -> Figure:
    """It carries every column in `layout.meta`, and figures.js draws the two that are chosen."""
    columns: dict[str, dict[str, Any]] = {}
    for title, column in _columns(run, rows):
        title = f"{title}, as logged" if title in columns else title
        columns[title] = {"name": title, "title": theme.text(title)} | column
    across, up = chosen = _first_choice(run)
    x, y = columns[across], columns[up]
    colours = np.select([run.shots.crossed[rows], ~run.good[rows]], [RED, GREY], BLUE)
    shots = shot_dots(x["values"], y["values"], run.shots.number[rows], colours)
    shots["meta"]["column"] = "values"
    marks = [
        theme.dots(x.get(key, []), y.get(key, []), colour, name, **style)
        | {"meta": {"column": key}, "hovertemplate": "%{x}, %{y}"}
        for key, colour, name, style, wanted in (
            ("front", GREEN, "front", dict[str, Any](size=9), run.front),
            ("best", theme.ORANGE, run.best_title.lower(), _BEST, run.best),
        )
        if wanted
    ]
    meta = {"columns": list(columns.values()), "chosen": chosen}
    shapes = [*x.get("xlimits", ()), *y.get("ylimits", ())]
    return theme.figure([shots, *marks], *map(theme.axis, chosen), meta=meta, shapes=shapes)


def readings_cards(run: Analysis, figures: dict[str, Figure]) -> Iterator[Html]:
    if plots := [name for name in figures if name.startswith("reading/")]:
        notes = ["Red shots lay past the dashed limit."] if run.goal.limits else []
        if not (run.shots.status == "ok").all():
            notes.append("Grey shots were bad or failed.")
        if any(series.is_row for series in run.readings.values()):
            notes.append("A row of numbers is drawn by its lowest and its highest.")
        yield card("Readings", " ".join(notes), plot_grid("readings", plots))
    if "readings" in figures:
        meta = figures["readings"]["layout"]["meta"]
        options = {column["name"]: column["name"] for column in meta["columns"]}
        across, up = meta["chosen"]
        choosers = select("up", "Plot", options, up), select("across", "against", options, across)
        yield card("One against another", "", tag("div.tools", *choosers), plot("readings"))


def _first_choice(run: Analysis) -> tuple[str, str]:
    """The objective against what it is weighed with, or else any reading that varies."""
    singles = [each for each in run.readings.values() if not each.is_row]
    others = [each for each in singles if each.name != run.objective.name]
    varying = [each for each in others if len(np.unique(each.low[np.isfinite(each.low)])) > 1]
    first = next((each.title for each in [*varying, *run.knobs.values()]), "shot")
    own = run.readings.get(run.objective.name)
    return first, own.title if own else run.objective.title()


def _columns(run: Analysis, rows: Array) -> Iterator[tuple[str, dict[str, Any]]]:
    objective, best = run.objective, [run.best] if run.best else []
    yield "shot", {"values": run.shots.number[rows]}
    if np.isfinite(times := run.finished[rows]).any():
        seconds = times - np.nanmin(times)
        scale, units = (3600, "h") if np.nanmax(seconds) > 3 * 3600 else (60, "min")
        yield f"time ({units})", {"values": seconds / scale}
    costs = {
        key: objective.plotted(np.array([side.cost for side in sides], float))
        for key, sides in (("best", best), ("front", run.front))
    }
    if objective.name not in run.readings:
        yield objective.title(), costs | {"values": objective.plotted(run.cost[rows])}
    for series in (*run.readings.values(), *run.knobs.values()):
        sides = {"best": best, "front": run.front}
        at = {k: np.reshape([run.ends_at(series, s) for s in v], (-1, 2)) for k, v in sides.items()}
        limits = {f"{along}limits": limit_lines(series, along) for along in "xy"}
        names = [f"lowest {series.title}", f"highest {series.title}"]
        for end, name in enumerate(names if series.is_row else [series.title]):
            numbers = {key: ends[:, end] for key, ends in at.items()}
            numbers["values"] = (series.low, series.high)[end][rows]
            yield name, limits | {key: series.plotted(each) for key, each in numbers.items()}
