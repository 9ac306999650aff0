"""Every figure of a run, by name. The report, the dashboard and notebooks all draw these."""

from collections.abc import Iterator

import numpy as np

from shotloop.daemon.views.analysis.diagnostics import Accuracy, Diagnostics, Drift
from shotloop.daemon.views.analysis.landscape import Coupling, Slice
from shotloop.daemon.views.analysis.run import Analysis, Estimate
from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.amounts import scale_for
from shotloop.daemon.views.common.cost_figure import cost_figure
from shotloop.daemon.views.common.shots import evenly
from shotloop.daemon.views.common.theme import (
    BLUE,
    GREY,
    Figure,
    axis,
    band,
    dots,
    figure,
    line,
    titled,
)
from shotloop.daemon.views.common.traces import Trace
from shotloop.optimizer import Waveform
from shotloop.optimizer.columns import Column

MOST_BARS = 12
MOST_SLICES = 100
MOST_DOTS = 400
_SIDES = {"start": GREY, "best": BLUE}
_VALLEY = [[0, "#f4e36b"], [0.08, "#6cc98a"], [0.3, "#2f93a8"], [0.6, "#33598f"], [1, "#2d2f5e"]]


def figures_of(run: Analysis, diagnostics: Diagnostics) -> dict[str, Figure]:
    """A figure that the log has nothing for is left out."""
    return dict(_figures(run, diagnostics))


def _figures(run: Analysis, diagnostics: Diagnostics) -> Iterator[tuple[str, Figure]]:
    if len(run.shots):
        yield "cost", cost_figure(run.shots, run.objective, run.running_estimate, run.discarded)
    if (best := run.best) is None:
        return
    if run.gain:
        yield "answer", _answer(run, best)
    if run.landscape and (slices := list(run.landscape.slices.values())[:MOST_SLICES]):
        yield "importance", _importance(slices[:MOST_BARS])
        costs = _shared_range(slices)
        for cut in slices:
            yield f"slice/{cut.label}", _slice(run, best, cut, costs)
        if run.landscape.coupling:
            yield "coupling", _coupling(run, best, run.landscape.coupling)
    for item in run.space.parameters:
        if isinstance(item, Waveform):
            yield f"waveform/{item.name}", _waveform(run, best, item)
    for name, traces in run.traces.items():
        yield f"trace/{name}", _traces(name, traces)
    if diagnostics.drift:
        yield "drift", _drift(run, diagnostics.drift)
    if diagnostics.accuracy:
        yield "accuracy", _accuracy(run, diagnostics.accuracy)


def _answer(run: Analysis, best: Estimate) -> Figure:
    traces = [
        dots([side.cost], [name], _SIDES[name], size=11)
        | {
            "error_x": {"array": [side.uncertainty or 0], "color": _SIDES[name], "width": 9},
            "hovertemplate": "%{x}<extra></extra>",
        }
        for name, side in (("start", run.start), ("best", best))
    ]
    return figure(traces, axis(run.objective.title), axis(range=[1.6, -0.6], fixedrange=True))


def _importance(slices: list[Slice]) -> Figure:
    shares = [cut.importance for cut in slices]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": shares,
        "y": [theme.text(cut.label) for cut in slices],
        "marker": {"color": BLUE, "cornerradius": 3},
        "width": min(0.65, 0.08 * len(slices)),
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "hovertemplate": "%{y}: %{x:.1%}<extra></extra>",
    }
    across = axis("share of the effect on the cost", tickformat=".0%", range=[0, 1.13 * shares[0]])
    names = axis(type="category", autorange="reversed")
    return figure([bars], across, names)


def _shared_range(slices: list[Slice]) -> list[float]:
    """One scale for all slices, so that a parameter that does not matter looks flat."""
    costs = np.concatenate([cut.cost[~cut.bad] for cut in slices] + [slices[0].cost])
    margin = 0.12 * np.ptp(costs) + 2 * min(cut.deviation.min() for cut in slices)
    return [float(costs.min() - margin), float(costs.max() + margin)]


def _column_axis(run: Analysis, index: int) -> tuple[float, Figure]:
    """What to divide a column's values by, and the axis that shows them."""
    column = run.space.columns[index]
    if column.log:
        return 1.0, axis(titled(column.label, column.units), type="log", dtick=_log_ticks(column))
    scale, units = scale_for(max(abs(column.min), abs(column.max)), column.units)
    return scale, axis(titled(column.label, units), exponentformat="none", hoverformat=".10~g")


def _log_ticks(column: Column) -> int | None:
    return 1 if column.max >= 100 * column.min else None


def _slice(run: Analysis, best: Estimate, cut: Slice, costs: list[float]) -> Figure:
    up = axis(titled("cost", run.objective.units), range=costs, nticks=5)
    hover = {"hovertemplate": "%{x}<br>cost %{y}<extra></extra>"}
    if run.space.columns[cut.column].choice:
        chosen = cut.positions == str(best.values[cut.label])
        options = dots(list(map(theme.text, cut.positions)), cut.cost, BLUE, size=9)
        options["marker"]["color"] = np.select([chosen, cut.bad], [theme.ORANGE, theme.RED], BLUE)
        options["error_y"] = {"array": 2 * cut.deviation, "color": theme.faint(BLUE, 0.5)}
        return figure([options | hover], axis(cut.label, type="category"), up)
    scale, across = _column_axis(run, cut.column)
    x, here = cut.positions / scale, run.space.vector(best.values)[cut.column] / scale
    traces = [
        band(x, cut.cost - 2 * cut.deviation, cut.cost + 2 * cut.deviation, BLUE),
        line(x, cut.cost, BLUE) | hover,
        dots([here], [np.interp(here, x, cut.cost)], theme.ORANGE, size=9)
        | hover
        | {"cliponaxis": False},
    ]
    if cut.bad.any():
        marks = dots(x[cut.bad], cut.cost[cut.bad], theme.RED, symbol="x")
        traces.append(marks | {"hovertemplate": "%{x}<br>bad shots likely<extra></extra>"})
    return figure(traces, across | {"range": _ends(x, across)}, up)


def _ends(values: theme.Array, on: Figure) -> list[float]:
    ends = np.log10(values[[0, -1]]) if on.get("type") == "log" else values[[0, -1]]
    return [float(end) for end in ends]


def _coupling(run: Analysis, best: Estimate, pair: Coupling) -> Figure:
    (x_scale, across), (y_scale, up) = (_column_axis(run, column) for column in pair.columns)
    x, y = pair.x / x_scale, pair.y / y_scale
    here = run.space.vector(best.values)[list(pair.columns)] / [x_scale, y_scale]
    surface = {
        "type": "contour",
        "x": x,
        "y": y,
        "z": pair.cost,
        "colorscale": _VALLEY,
        "contours": {"coloring": "heatmap"},
        "ncontours": 16,
        "line": {"width": 0.5, "color": "rgba(255,255,255,0.25)"},
        "colorbar": {
            "title": {"text": theme.text(titled("cost", run.objective.units)), "side": "right"},
            "thickness": 10,
            "outlinewidth": 0,
            "exponentformat": "SI",
            "nticks": 6,
        },
        "hovertemplate": "%{x}, %{y}<br>cost %{z:.4~g}<extra></extra>",
    }
    mark = dots(here[:1], here[1:], theme.ORANGE, size=11, line={"color": "#222", "width": 1.5})
    mark |= {"hovertemplate": "best: %{x}, %{y}<extra></extra>", "cliponaxis": False}
    plain = {"showgrid": False}
    across, up = across | plain | {"range": _ends(x, across)}, up | plain | {"range": _ends(y, up)}
    return figure([surface, mark], across, up)


def _waveform(run: Analysis, best: Estimate, item: Waveform) -> Figure:
    keys = run.header.parameters[item.name]
    timed = "duration" in keys or "times" in keys
    scale, units = scale_for(max(map(abs, item.knot_times)), "s")
    x = np.array(item.knot_times) / scale if timed else np.arange(item.knots)
    mode = {"mode": "lines+markers" if item.knots <= 50 else "lines"}
    traces = [
        line(x, run.start.values[item.name], GREY, "start", dash="dot") | mode,
        line(x, best.values[item.name], BLUE, "best", 2.5) | mode,
    ]
    across = axis(titled("time", units) if timed else "knot")
    return figure(traces, across, axis(titled(item.name, item.units)), hovermode="x unified")


def _traces(name: str, traces: dict[str, Trace]) -> Figure:
    last = list(traces.values())[-1]
    scale, units = scale_for(np.abs(last.x).max(), "s") if last.timed else (1.0, "")
    lines = [
        line(trace.x / scale, trace.y, _SIDES[side], f"{side} (shot {trace.shot})", 1.2)
        for side, trace in traces.items()
    ]
    across = axis(titled("time", units) if last.timed else "point")
    return figure(lines, across, axis(titled(name, last.units)))


def _drift(run: Analysis, drift: Drift) -> Figure:
    rows = evenly(np.arange(len(drift.numbers)), MOST_DOTS)
    traces = [
        dots(drift.numbers[rows], drift.residuals[rows], theme.faint(GREY, 0.6), "shot", 4),
        line(drift.trend_numbers, drift.trend, BLUE, "mean of each stretch", 2.5),
    ]
    up = axis(titled("measured − model", run.objective.units))
    return figure(traces, axis("shot", exponentformat="none"), up)


def _accuracy(run: Analysis, accuracy: Accuracy) -> Figure:
    rows = evenly(np.arange(len(accuracy.numbers)), MOST_DOTS)
    ends = [accuracy.measured[rows].min(), accuracy.measured[rows].max()]
    shots = dots(accuracy.predicted[rows], accuracy.measured[rows], BLUE, "shot", 5, opacity=0.6)
    shots |= {
        "customdata": accuracy.numbers[rows],
        "hovertemplate": "shot %{customdata}<br>predicted %{x}<br>measured %{y}<extra></extra>",
    }
    traces = [shots, line(ends, ends, GREY, "perfect prediction", 1, dash="dash")]
    units = run.objective.units
    return figure(traces, axis(titled("predicted cost", units)), axis(titled("measured", units)))
