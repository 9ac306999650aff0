"""A waveform against time: the start, the best with its tolerance, and where it matters."""

from collections.abc import Iterator

import numpy as np

from shotloop.daemon.core.stretches import stretches
from shotloop.daemon.views.analysis.estimates import Estimate
from shotloop.daemon.views.analysis.landscape import Landscape, Slice
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common.amounts import scale_for
from shotloop.daemon.views.common.theme import (
    BLUE,
    GREY,
    ORANGE,
    Array,
    Figure,
    axis,
    band,
    faint,
    figure,
    line,
    titled,
)
from shotloop.daemon.views.report.settings import opening_level
from shotloop.optimizer import Waveform


def waveform_figure(run: Analysis, best: Estimate, item: Waveform) -> Figure:
    keys = run.header.parameters[item.name]
    timed = "duration" in keys or "times" in keys
    scale, units = scale_for(max(map(abs, item.knot_times)), "s")
    x = np.array(item.knot_times) / scale if timed else np.arange(item.knots)
    start, end = (np.array(side.values[item.name]) for side in (run.start, best))
    y_scale, y_units = scale_for(np.abs(np.r_[start, end]).max(), item.units)
    mode = {"mode": "lines+markers" if item.knots <= 50 else "lines"}
    traces = [
        line(x, start / y_scale, GREY, "start", dash="dot") | mode,
        line(x, end / y_scale, BLUE, run.best_title.lower(), 2.5) | mode,
    ]
    across = axis(titled("time", units) if timed else "knot", anchor="free", position=0)
    up = axis(titled(item.name, y_units))
    if not (landscape := run.landscape) or not landscape.waveforms.get(item.name):
        return figure(traces, across, up)
    cuts = [landscape.slices.get(label) for label in run.space.labels[run.space.spans[item.name]]]
    for level in landscape.levels if run.has_tolerances else ():
        shown = {"meta": {"level": str(level)}, "visible": level == opening_level(run, landscape)}
        traces += [trace | shown for trace in _bands(x, end, y_scale, cuts, level)]
    below = axis("matters", domain=[0, 0.2], tickformat=".0%", nticks=3, fixedrange=True)
    traces += _importances(x, landscape, cuts)
    return figure(traces, across, up | {"domain": [0.26, 1]}, yaxis2=below, barmode="overlay")


def _bands(
    x: Array, best: Array, scale: float, cuts: list[Slice | None], level: float
) -> Iterator[Figure]:
    """A band over each stretch of knots whose tolerance is known both ways."""
    reaches = [cut.reaches.get(level, (None, None)) if cut else (None, None) for cut in cuts]
    down, up = np.array([[r.distance if r else np.nan for r in pair] for pair in reaches]).T
    for number, knots in enumerate(stretches(np.arange(len(x)), np.isfinite(down + up))):
        low, high = (best - down)[knots] / scale, (best + up)[knots] / scale
        trace = band(x[knots], low, high, BLUE, "tolerance") | {"showlegend": number == 0}
        # A lone knot's band has no width, so its outline must show.
        yield trace | {"line": {"color": faint(BLUE, 0.25), "width": 8 * (len(knots) == 1)}}


def _importances(x: Array, landscape: Landscape, cuts: list[Slice | None]) -> Iterator[Figure]:
    for seen, name, opacity in ((True, "effect seen", 1.0), (False, "model's guess", 0.3)):
        if mine := {i: cut for i, cut in enumerate(cuts) if cut and cut.seen == seen}:
            yield {
                "type": "bar",
                "name": name,
                "x": x[list(mine)],
                "y": [landscape.share(cut) for cut in mine.values()],
                "width": 0.6 * np.diff(x).min(),
                "yaxis": "y2",
                "marker": {"color": faint(ORANGE, opacity), "line": {"width": 0}},
                "hovertemplate": "%{y:.1%} of the effect",
            }
