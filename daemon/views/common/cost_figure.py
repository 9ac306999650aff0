"""Cost against shot. The dashboard redraws it at every shot, so it must stay cheap."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.glossary import glossary
from shotloop.daemon.views.common.markup import Html, join, plot, tag
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.common.shots import Shots, ceiling_of, evenly, extremes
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
    "retreat": theme.SKY,
    "keep-warm": theme.ORANGE,
}
_PROPOSERS = {"gp": theme.BLUE, "design": theme.ORANGE, "fallback": theme.GREY}
_OTHERS = (theme.BLUE, theme.ORANGE, theme.PURPLE, theme.GREEN, theme.SKY, "#a8763e", "#8f7ee7")
_CLICKABLE = {"meta": {"shot": "x"}}


def cost_figure(
    shots: Shots,
    objective: Objective,
    best: float | None = None,
    left_out: Sequence[Sequence[int]] = (),
) -> Figure:
    """`best` is the best setting's cost. The spans of shot numbers in `left_out` are shaded."""
    rows, marked = _placed(shots)
    logarithmic = not objective.maximized and len(rows) > 0 and _spans_decades(shots.cost[rows])
    traces = list(_by_source(shots, rows, objective))
    traces += _past_a_limit(shots, rows, objective)
    marks = list(_without_a_place(shots, marked, objective))
    lines = list(_lines(shots, objective, best, left_out)) if len(rows) else []
    # The strip of shots without a place lies on the side of the worse ones.
    main, strip = ([0.08, 1], [0, 0.07]) if objective.maximized else ([0, 0.92], [0.93, 1])
    up = {"domain": main if marks else [0, 1], "visible": len(rows) > 0} | _scale(logarithmic)
    return figure(
        traces + marks + lines,
        axis("shot", anchor="free", position=0, **_whole_ticks(shots.number)),
        axis(objective.title(), **up),
        yaxis2={"domain": strip, "visible": False, "fixedrange": True, "range": [-1, 1]},
        shapes=[_shade(first, last) for first, last in left_out[-50:]],
        showlegend=True,
        uirevision=f"{shots.number[:1]} {objective.title()}",
    )


def cost_panel(shots: Shots, objective: Objective) -> Html:
    """The figure's place in a page, with the notes that it needs."""
    notes = [f"{objective.better.capitalize()} is better. Click a shot to see it."]
    if len(shots) > MOST_DOTS:
        notes.append(
            f"Of {len(shots):,} shots, this draws an even sample, the extremes of each stretch, "
            f"and the latest {LATEST}."
        )
    if first := shots.number[0]:
        notes.append(f"Numbers begin at {first}, as they run on from earlier runs and attempts.")
    sources = dict.fromkeys(shots.source[drawn_rows(shots)].tolist())
    return join(tag("p.note", " ".join(notes)), plot("cost", "large"), glossary(sources))


def drawn_rows(shots: Shots) -> Array:
    rows, marked = _placed(shots)
    return np.unique(np.concatenate([rows, *marked.values()]))


def _placed(shots: Shots) -> tuple[Array, dict[str, Array]]:
    """The rows to draw at their cost, and by kind those to mark in the strip."""
    good = np.isfinite(shots.cost)
    rows = _drawn(shots.cost, np.flatnonzero(good))
    logarithmic = good.any() and _spans_decades(shots.cost[rows])
    ceiling = np.inf if logarithmic else ceiling_of(shots.cost[good])
    references = np.flatnonzero(good & np.isin(shots.source, list(_REFERENCES)))
    rows = np.union1d(rows, evenly(references, MOST_MARKS))
    rows = np.union1d(rows, evenly(np.flatnonzero(good & shots.crossed), MOST_MARKS))
    kinds = {name: shots.status == name for name in ("bad", "failed")}
    kinds["off scale"] = shots.cost > ceiling
    marked = {name: evenly(np.flatnonzero(mask), MOST_MARKS) for name, mask in kinds.items()}
    return rows[shots.cost[rows] <= ceiling], marked


def _drawn(cost: Array, good: Array) -> Array:
    if len(good) <= MOST_DOTS:
        return good
    # A stride that only doubles keeps the same dots on the screen from one shot to the next.
    stride = 2 ** int(np.ceil(np.log2(len(good) / (MOST_DOTS - 2 * STRETCHES - LATEST))))
    return np.unique(np.r_[good[::stride], good[extremes(cost[good], STRETCHES)], good[-LATEST:]])


def _spans_decades(cost: Array) -> bool:
    low, high = np.quantile(cost, [0.1, 0.95])
    return bool(cost.min() > 0 and high > 100 * low)


def _by_source(shots: Shots, rows: Array, objective: Objective) -> Iterator[Figure]:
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
        y = objective.plotted(shots.cost[mine])
        trace = dots(shots.number[mine], y, colour, name or "shot", **style) | _CLICKABLE
        yield trace | {"hovertemplate": "shot %{x:d}<br>%{y}", "uid": name.encode().hex()}


def _past_a_limit(shots: Shots, rows: Array, objective: Objective) -> Iterator[Figure]:
    if len(rows := rows[shots.crossed[rows]]):
        y, ring = objective.plotted(shots.cost[rows]), {"line": {"width": 1.5}}
        trace = dots(shots.number[rows], y, theme.RED, "past a limit", 12, symbol="circle-open")
        yield trace | {"marker": trace["marker"] | ring, "hoverinfo": "skip"}


def _without_a_place(
    shots: Shots, marked: dict[str, Array], objective: Objective
) -> Iterator[Figure]:
    """Shots with no cost, or one far off the scale, go in a strip beside the rest."""
    beyond = "triangle-down" if objective.maximized else "triangle-up"
    styles = {"bad": (theme.RED, "x"), "failed": (theme.GREY, "square-open")}
    for name, rows in marked.items():
        if len(rows):
            colour, symbol = styles.get(name, (theme.GREY, beyond))
            trace = dots(shots.number[rows], np.zeros(len(rows)), colour, name, 7, symbol=symbol)
            yield trace | _CLICKABLE | {"hovertemplate": "shot %{x:d}", "yaxis": "y2"}


def _lines(
    shots: Shots, objective: Objective, best: float | None, left_out: Sequence[Sequence[int]]
) -> Iterator[Figure]:
    quiet = {"hoverinfo": "skip"}
    searching = np.isfinite(shots.cost) & ~np.isin(shots.source, [*_REFERENCES, "scout"])
    for first, last in left_out:
        searching &= (shots.number < first) | (shots.number > last)
    if len(rows := np.flatnonzero(searching)) >= 20:
        stretches = np.array_split(rows, int(min(len(rows) / 5, len(rows) ** 0.5 * 1.5, 50)))
        x, y = (
            [np.median(column[stretch]) for stretch in stretches]
            for column in (shots.number, shots.cost)
        )
        yield theme.line(x, objective.plotted(y), theme.SLATE, "running median") | quiet
    if best is not None:
        ends, level = shots.number[[0, -1]], objective.plotted([best, best])
        yield theme.line(ends, level, theme.GREEN, "best setting", 1.5, dash="dash") | quiet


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
        "label": {"text": "left out", "textposition": "bottom center", "font": {"size": 11}},
    }
