"""Every figure of a run, by name. The report, the dashboard and notebooks all draw these."""

from collections.abc import Iterator

import numpy as np

from shotloop.daemon.views.analysis.coupling import Coupling
from shotloop.daemon.views.analysis.drift import Drift
from shotloop.daemon.views.analysis.estimates import Estimate
from shotloop.daemon.views.analysis.landscape import Landscape, Slice
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.analysis.validation import CrossValidation
from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.cost_figure import cost_figure
from shotloop.daemon.views.common.theme import (
    BLUE,
    GREY,
    Figure,
    axis,
    band,
    dots,
    figure,
    line,
)
from shotloop.daemon.views.common.traces import trace_figure
from shotloop.daemon.views.report.axes import colour_scale, column_axis
from shotloop.daemon.views.report.front import front_figures
from shotloop.daemon.views.report.readings import readings_figure, series_figure, shot_dots
from shotloop.daemon.views.report.scan import scan_figures
from shotloop.daemon.views.report.waveforms import waveform_figure
from shotloop.optimizer import Waveform

MOST_BARS = 12
MOST_SLICES = 100
_SIDES = {"start": GREY, "best": BLUE}


def figures_of(run: Analysis, rows: theme.Array) -> dict[str, Figure]:
    """`rows` are the shots to draw. A figure that the log has nothing for is left out."""
    return dict([*_of_shots(run, rows), *_of_the_best(run)])


def coupling_name(rank: int) -> str:
    return f"coupling/{rank + 1}" if rank else "coupling"


def importances(run: Analysis, landscape: Landscape) -> dict[str, float]:
    """By parameter, with a waveform as one, the most important first."""
    cuts = {
        name: cut.importance for name, cut in landscape.slices.items() if name in run.space.names
    }
    return dict(sorted((cuts | landscape.waveforms).items(), key=lambda item: -item[1]))


def _of_shots(run: Analysis, rows: theme.Array) -> Iterator[tuple[str, Figure]]:
    if len(run.shots):
        level = run.best.cost if run.best and run.best_title == "Best" else None
        yield "cost", cost_figure(run.shots, run.objective, level, run.left_out)
    yield from front_figures(run, rows)
    yield from scan_figures(run, rows)
    if len(rows) > 1:
        for name, series in run.readings.items():
            yield f"reading/{name}", series_figure(run, series, rows)
        for name, series in run.knobs.items() if run.is_held else ():
            yield f"knob/{name}", series_figure(run, series, rows)
        yield "readings", readings_figure(run, rows)
    if run.drift:
        yield "drift", _drift(run, run.drift)
    if run.validation:
        yield "accuracy", _accuracy(run, run.validation)


def _of_the_best(run: Analysis) -> Iterator[tuple[str, Figure]]:
    best, landscape = run.best, run.landscape
    if best is None:
        return
    if run.gain:
        yield "answer", _answer(run, best)
    if landscape and (slices := list(landscape.slices.values())[:MOST_SLICES]):
        if shares := [item for item in importances(run, landscape).items() if item[1]]:
            yield "importance", _importance(dict(shares[:MOST_BARS]))
        shared = sorted(run.objective.plotted(_shared_range(slices)).tolist())
        for cut in slices:
            yield f"slice/{cut.label}", _slice(run, best, cut, shared)
    for rank, pair in enumerate(run.couplings):
        yield coupling_name(rank), _coupling(run, best, pair)
    for item in run.space.parameters:
        if isinstance(item, Waveform):
            yield f"waveform/{item.name}", waveform_figure(run, best, item)
    for name, traces in run.traces.items():
        yield f"trace/{name}", trace_figure(name, traces)
    for name, image in run.images.items():
        yield f"image/{name}", image


def _answer(run: Analysis, best: Estimate) -> Figure:
    traces = []
    for name, side in (("start", run.start), ("best", best)):
        x, error = run.objective.plotted([[side.cost], [side.uncertainty or 0]])
        bars = {"array": abs(error), "color": _SIDES[name], "width": 9}
        hover = {"hovertemplate": "%{x}<extra></extra>"}
        traces.append(dots(x, [name], _SIDES[name], size=11) | {"error_x": bars} | hover)
    return figure(traces, axis(run.objective.title()), axis(range=[1.6, -0.6], fixedrange=True))


def _importance(shares: dict[str, float]) -> Figure:
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": list(shares.values()),
        "y": list(map(theme.text, shares)),
        "marker": {"color": BLUE, "cornerradius": 3},
        "width": min(0.65, 0.08 * len(shares)),
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "hovertemplate": "%{y}: %{x:.1%}<extra></extra>",
    }
    across = axis("share of the effect", tickformat=".0%", range=[0, 1.15 * max(shares.values())])
    return figure([bars], across, axis(type="category", autorange="reversed"))


def _shared_range(slices: list[Slice]) -> list[float]:
    """One scale for all slices, so that a parameter that does not matter looks flat."""
    costs = np.concatenate([cut.cost[~cut.bad] for cut in slices] + [slices[0].cost])
    margin = 0.12 * np.ptp(costs) + 2 * min(cut.deviation.min() for cut in slices)
    return [float(costs.min() - margin), float(costs.max() + margin)]


def _slice(run: Analysis, best: Estimate, cut: Slice, shared: list[float]) -> Figure:
    up = axis(run.objective.title(), range=shared, nticks=5)
    hover = {"hovertemplate": "%{x}<br>%{y}<extra></extra>"}
    y, spread = run.objective.plotted(cut.cost), abs(run.objective.plotted(2 * cut.deviation))
    colour = BLUE if cut.seen else GREY
    if run.space.columns[cut.column].choice:
        chosen = cut.positions == str(best.values[cut.label])
        options = dots(list(map(theme.text, cut.positions)), y, colour, size=9)
        options["marker"]["color"] = np.select(
            [chosen, cut.bad | cut.crossing], [theme.ORANGE, theme.RED], colour
        )
        options["error_y"] = {"array": spread, "color": theme.faint(colour, 0.5)}
        return figure([options | hover], axis(cut.label, type="category"), up)
    scale, across = column_axis(run.space.columns[cut.column])
    x, here = cut.positions / scale, run.space.vector(best.values)[cut.column] / scale
    traces = [
        band(x, y - spread, y + spread, colour),
        line(x, y, colour) | hover,
        dots([here], [np.interp(here, x, y)], theme.ORANGE, size=9) | hover | {"cliponaxis": False},
    ]
    if cut.bad.any():
        marks = dots(x[cut.bad], y[cut.bad], theme.RED, symbol="x")
        traces.append(marks | {"hovertemplate": "%{x}<br>bad shots likely<extra></extra>"})
    if cut.crossing.any():
        past = line(x, np.where(cut.crossing, y, np.nan), theme.RED, width=3)
        traces.insert(2, past | {"hovertemplate": "%{x}<br>may cross a limit<extra></extra>"})
    return figure(traces, across | {"range": _ends(x, across)}, up)


def _ends(values: theme.Array, on: Figure) -> list[float]:
    ends = np.log10(values[[0, -1]]) if on.get("type") == "log" else values[[0, -1]]
    return [float(end) for end in ends]


def _coupling(run: Analysis, best: Estimate, pair: Coupling) -> Figure:
    (x_scale, across), (y_scale, up) = (column_axis(run.space.columns[c]) for c in pair.columns)
    x, y = pair.x / x_scale, pair.y / y_scale
    here = run.space.vector(best.values)[list(pair.columns)] / [x_scale, y_scale]
    surface = colour_scale(run.objective) | {
        "type": "contour",
        "x": x,
        "y": y,
        "z": run.objective.plotted(pair.cost),
        "contours": {"coloring": "heatmap"},
        "ncontours": 16,
        "line": {"width": 0.5, "color": "rgba(255,255,255,0.25)"},
    }
    mark = dots(here[:1], here[1:], theme.ORANGE, size=11, line={"color": "#222", "width": 1.5})
    mark |= {"hovertemplate": "best: %{x}, %{y}<extra></extra>", "cliponaxis": False}
    plain = {"showgrid": False}
    across, up = across | plain | {"range": _ends(x, across)}, up | plain | {"range": _ends(y, up)}
    return figure([surface, mark], across, up)


def _drift(run: Analysis, drift: Drift) -> Figure:
    plotted = run.objective.plotted
    shots = dots(drift.numbers, plotted(drift.residuals), theme.faint(GREY, 0.6), size=4)
    traces = [shots | {"meta": {"shot": "x"}, "hovertemplate": "shot %{x}<br>%{y}<extra></extra>"}]
    if drift.trend is not None:
        traces.append(line(drift.numbers, plotted(drift.trend), BLUE, "drift", 2.5))
    return figure(traces, axis("shot"), axis(run.objective.title("{} − model")))


def _accuracy(run: Analysis, checked: CrossValidation) -> Figure:
    predicted, measured = run.objective.plotted([checked.predicted, checked.measured])
    ends = [measured.min(), measured.max()]
    shots = shot_dots(predicted, measured, checked.numbers, BLUE, "shot") | {
        "hovertemplate": "shot %{customdata}<br>predicted %{x}<br>measured %{y}<extra></extra>",
    }
    traces = [shots, line(ends, ends, GREY, "perfect prediction", 1, dash="dash")]
    titles = map(run.objective.title, ("predicted {}", "measured {}"))
    return figure(traces, *map(axis, titles))
