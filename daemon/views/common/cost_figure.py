"""Cost against shot. The dashboard redraws it at every shot, so it must stay cheap."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.shots import Objective, Shots, ceiling_of, evenly, extremes
from shotloop.daemon.views.common.theme import Array, Figure, axis, dots, figure

# Each dot costs the browser time at every new shot.
MOST_DOTS = 1200
MOST_MARKS = 100
STRETCHES = 100
LATEST = 100  # these shots are drawn however long the run is
MOST_SOURCES = 12

# Shots at a setting that was chosen before, which check the apparatus or the result.
_REFERENCES = {
    "start": theme.GREY,
    "confirm-start": theme.GREY,
    "confirm-best": theme.GREEN,
    "reference": theme.PURPLE,
    "recovery": theme.RED,
    "keep-warm": theme.ORANGE,
}
_PROPOSERS = {"gp": theme.BLUE, "design": theme.ORANGE, "fallback": theme.GREY}
_OTHERS = (theme.BLUE, theme.ORANGE, theme.PURPLE, theme.GREEN, theme.SKY, "#a8763e", "#8f7ee7")
_HOVER = "shot %{x:d}<br>cost %{y}"


def cost_figure(
    shots: Shots,
    objective: Objective,
    estimate: Sequence[Any] | None = None,
    discarded: Sequence[Sequence[int]] = (),
) -> Figure:
    """`estimate` is the model's line, as shot numbers and costs. `discarded` spans are shaded."""
    good = np.isfinite(shots.cost)
    rows = _drawn(shots.cost, np.flatnonzero(good))
    logarithmic = bool(good.any()) and _spans_decades(shots.cost[rows])
    ceiling = np.inf if logarithmic else ceiling_of(shots.cost[good])
    references = np.flatnonzero(good & np.isin(shots.source, list(_REFERENCES)))
    rows = np.union1d(rows, evenly(references, MOST_MARKS))
    traces = list(_by_source(shots, rows[shots.cost[rows] <= ceiling]))
    marks = list(_without_a_place(shots, np.flatnonzero(shots.cost > ceiling)))
    if estimate:
        traces.append(_estimate(*estimate))
    top = 0.92 if marks else 1.0
    return figure(
        traces + marks,
        axis("shot", exponentformat="none", **_whole_ticks(shots.number)),
        axis(objective.title, domain=[0, top], **_scale(logarithmic), visible=bool(good.any())),
        yaxis2={"domain": [0.93, 1], "visible": False, "fixedrange": True, "range": [-1, 1]},
        shapes=[_shade(first, last) for first, last in discarded[-50:]],
        showlegend=True,
    )


def cost_note(shots: Shots) -> str:
    if len(shots) <= MOST_DOTS:
        return "Lower is better. Colours say who proposed each shot; diamonds repeat a setting."
    return (
        f"Lower is better. Of {len(shots):,} shots, this draws an even sample, the extremes of "
        f"each stretch, and the latest {LATEST}."
    )


def _drawn(cost: Array, good: Array) -> Array:
    if len(good) <= MOST_DOTS:
        return good
    # A stride that only doubles keeps the same dots on the screen from one shot to the next.
    stride = 2 ** int(np.ceil(np.log2(len(good) / (MOST_DOTS - 2 * STRETCHES - LATEST))))
    return np.unique(np.r_[good[::stride], good[extremes(cost[good], STRETCHES)], good[-LATEST:]])


def _spans_decades(cost: Array) -> bool:
    low, high = np.quantile(cost, [0.1, 0.95])
    return bool(cost.min() > 0 and high > 100 * low)


def _by_source(shots: Shots, rows: Array) -> Iterator[Figure]:
    sources = shots.source[rows]
    names = list(dict.fromkeys(sources.tolist()))
    if len(names) > MOST_SOURCES:
        kept = sorted(names, key=lambda name: name not in _REFERENCES)[: MOST_SOURCES - 1]
        sources = np.where(np.isin(sources, kept), sources, "other")
        names = list(dict.fromkeys(sources.tolist()))
    colours = _REFERENCES | _PROPOSERS
    taken = {_PROPOSERS.get(name) for name in names}
    spare = [colour for colour in _OTHERS if colour not in taken]
    size = 8 if len(rows) < 100 else 6 if len(rows) < 600 else 4
    for name in sorted(names, key=lambda name: name in _REFERENCES):
        if name not in colours:
            colours[name] = spare[0]
            spare = [*spare[1:], spare[0]]
        mine = rows[sources == name]
        colour = theme.faint(colours[name], 0.8)
        style: dict[str, Any] = {"size": size}
        if name in _REFERENCES:
            style = {"size": 9, "symbol": "diamond-open", "line": {"width": 2}}
        trace = dots(shots.number[mine], shots.cost[mine], colour, name or "shot", **style)
        yield trace | {"hovertemplate": _HOVER, "uid": name.encode().hex()}


def _without_a_place(shots: Shots, too_high: Array) -> Iterator[Figure]:
    """Shots with no cost, or one far off the scale, go in a strip above the rest."""
    kinds = (
        ("bad", np.flatnonzero(shots.status == "bad"), theme.RED, "x"),
        ("failed", np.flatnonzero(shots.status == "failed"), theme.GREY, "square-open"),
        ("off scale", too_high, theme.GREY, "triangle-up"),
    )
    for name, every, colour, symbol in kinds:
        if len(rows := evenly(every, MOST_MARKS)):
            trace = dots(shots.number[rows], np.zeros(len(rows)), colour, name, 7, symbol=symbol)
            cost = "<br>cost %{customdata:.6~g}" if every is too_high else ""
            hover = {"customdata": shots.cost[rows], "hovertemplate": "shot %{x:d}" + cost}
            yield trace | hover | {"yaxis": "y2"}


def _estimate(numbers: Any, costs: Any) -> Figure:
    trace = theme.line(numbers, costs, "#39424e", "model's best so far", shape="hv")
    # figures.js gives this line the colour of the page's text.
    return trace | {"meta": "ink", "hovertemplate": _HOVER}


def _whole_ticks(numbers: Array) -> dict[str, Any]:
    if len(numbers) >= 10:
        return {}
    first = int(numbers.min()) if len(numbers) else 0
    return {"range": [first - 0.5, max(first + 10, numbers.max(initial=0)) + 0.5]}


def _scale(logarithmic: bool) -> dict[str, Any]:
    return {"type": "log", "exponentformat": "power", "dtick": 1} if logarithmic else {}


def _shade(first: int, last: int) -> dict[str, Any]:
    return {
        "type": "rect",
        "yref": "paper",
        "x0": first - 0.5,
        "x1": last + 0.5,
        "y0": 0,
        "y1": 1,
        "fillcolor": theme.faint(theme.GREY),
        "line": {"width": 0},
        "layer": "below",
        "label": {"text": "discarded", "textposition": "bottom center", "font": {"size": 11}},
    }
