"""A scan as it was measured: a curve for one knob, a map for two, and each knob for more."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.analysis.validation import setting_labels
from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.cost_figure import MOST_DOTS
from shotloop.daemon.views.common.markup import Html, card, plot, plot_grid
from shotloop.daemon.views.common.shots import evenly
from shotloop.daemon.views.common.theme import BLUE, GREY, RED, Array, Figure
from shotloop.daemon.views.report.axes import colour_scale, column_axis
from shotloop.daemon.views.report.readings import shot_dots
from shotloop.optimizer import Choice

MOST_KNOBS = 24
LARGEST_SPARSE_MAP = 10_000  # cells, of which most have no shot


class _Knob(NamedTuple):
    label: str
    axis: Figure
    levels: Array
    """As the axis shows them."""
    at: Array
    """The index of each shot's level."""


def scan_figures(run: Analysis, drawn: Array) -> Iterator[tuple[str, Figure]]:
    """`drawn` are the rows whose details the page holds."""
    if not (of_grid := run.informative & (run.shots.source == "grid")).any():
        return
    settings = setting_labels(run.points)
    rows = np.flatnonzero(run.informative & np.isin(settings, settings[of_grid]))
    knobs = list(_knobs(run, rows))
    cells = math.prod(len(knob.levels) for knob in knobs)
    if len(knobs) == 2 and cells <= max(LARGEST_SPARSE_MAP, 4 * len(rows)):
        yield "scan", _map(run, rows, *knobs)
        return
    for knob in knobs[:MOST_KNOBS]:
        name = "scan" if len(knobs) == 1 else f"scan/{knob.label}"
        yield name, _curve(run, rows, knob, np.isin(rows, drawn))


def scan_card(run: Analysis, figures: dict[str, Figure]) -> Html | None:
    if plots := [name for name in figures if name.startswith("scan/")]:
        note = "The line is the mean of the good shots at each value, over all the other knobs."
        body = plot_grid("scan", plots)
    elif "scan" in figures:
        note, body = "The mean of the good shots at each point.", plot("scan", "large")
    else:
        return None
    if run.goal.limits:
        note += " Red marks lay past a limit."
    return card("Scan", note, body)


def _knobs(run: Analysis, rows: Array) -> Iterator[_Knob]:
    """Those that moved."""
    space, vectors = run.space, run.space.from_unit(run.points[rows])
    for item in space.parameters:
        span = space.spans[item.name]
        if isinstance(item, Choice):
            tried, index = np.unique(vectors[:, span].argmax(axis=1), return_inverse=True)
            options = np.array([theme.text(item.choices[option]) for option in tried])
            if len(options) > 1:
                yield _Knob(item.name, theme.axis(item.name, type="category"), options, index)
            continue
        for column in range(space.dim)[span]:
            levels, index = np.unique(vectors[:, column], return_inverse=True)
            if len(levels) > 1:
                scale, axis = column_axis(space.columns[column])
                yield _Knob(space.labels[column], axis, levels / scale, index)


def _means(run: Analysis, rows: Array, index: Array, count: int) -> Array:
    """NaN for an index with no good shot."""
    good = run.good[rows]
    shots = np.bincount(index[good], minlength=count)
    sums = np.bincount(index[good], run.cost[rows[good]], count)
    return run.objective.plotted(sums / np.where(shots, shots, np.nan))


def _curve(run: Analysis, rows: Array, knob: _Knob, drawn: Array) -> Figure:
    shown, x = rows[drawn], knob.levels[knob.at[drawn]]
    colours = np.where(run.shots.crossed[shown], RED, GREY)
    shots = shot_dots(x, run.objective.plotted(run.cost[shown]), run.shots.number[shown], colours)
    line = theme.line(knob.levels, _means(run, rows, knob.at, len(knob.levels)), BLUE)
    line |= {"hoverinfo": "skip"}
    return theme.figure([line, shots], knob.axis, theme.axis(run.objective.title()))


def _map(run: Analysis, rows: Array, across: _Knob, up: _Knob) -> Figure:
    width, cells = len(across.levels), across.at + len(across.levels) * up.at
    surface = colour_scale(run.objective) | {
        "type": "heatmap",
        "x": across.levels,
        "y": up.levels,
        "z": _means(run, rows, cells, width * len(up.levels)).reshape(-1, width),
        "hoverongaps": False,
    }
    traces = [surface]
    for name, colour, symbol, marked in (
        ("bad", GREY, "x", ~run.good[rows]),
        ("past a limit", RED, "circle", run.shots.crossed[rows]),
    ):
        if len(at := evenly(np.unique(cells[marked]), MOST_DOTS)):
            x, y = across.levels[at % width], up.levels[at // width]
            traces.append(theme.dots(x, y, colour, name, 8, symbol=symbol) | {"hoverinfo": "skip"})
    plain = {"showgrid": False}
    return theme.figure(traces, across.axis | plain, up.axis | plain)
