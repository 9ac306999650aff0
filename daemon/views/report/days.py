"""The report of several logs: the best signal and each knob from day to day."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shotloop.daemon.core.results import Best
from shotloop.daemon.log.summary import RunSummary
from shotloop.daemon.views.common import theme
from shotloop.daemon.views.common.amounts import count, scale_for, when
from shotloop.daemon.views.common.markup import (
    Html,
    card,
    fold,
    join,
    plot,
    plot_grid,
    prose,
    table,
    tag,
)
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.common.theme import BLUE, GREY, ORANGE, RED, Figure
from shotloop.daemon.views.report.page import page

MOST_PLOTS = 100  # of knobs, and of readings, for each experiment
MOST_KNOTS = 32
RUNS_IN_VIEW = 10

# How a run's best is drawn: its name in the legend, its colour and its symbol.
_KINDS = {
    "confirmed": ("best, confirmed", BLUE, "circle"),
    "model": ("best, by the model", BLUE, "circle-open"),
    "measured": ("best single shot", ORANGE, "diamond-open"),
    "unmet": ("limits not met", RED, "x"),
}

Found = list[tuple[RunSummary, Best]]


def day_to_day(runs: Sequence[RunSummary], passed_over: Sequence[str] = ()) -> str:
    """The HTML file. Only runs of one experiment, stage and objective are drawn together."""
    groups: dict[tuple[str, str, str], list[RunSummary]] = defaultdict(list)
    for run in (runs := sorted(runs, key=lambda run: run.created)):
        groups[run.name, run.stage, repr(run.objective)].append(run)
    figures: dict[str, Figure] = {}
    cards = [tag("p.caution", tag("strong", "Passed over"), " ", prose(why)) for why in passed_over]
    for number, group in enumerate(groups.values()):
        drawn = {f"{number}/{name}": figure for name, figure in _figures(group)}
        figures |= drawn
        cards.append(_card(group, list(drawn)))
    days = " to ".join(dict.fromkeys(when(run.created, "%Y-%m-%d") for run in (runs[0], runs[-1])))
    names = {run.name for run in runs}
    title = f"{names.pop()}, day to day" if len(names) == 1 else "Day to day"
    return page(title, [count(len(runs), "run"), days], join(*cards), figures)


def _card(runs: list[RunSummary], figures: list[str]) -> Html:
    def named(kind: str) -> list[str]:
        return [name for name in figures if name.split("/")[1] == kind]

    last, objective = runs[-1], _objective(runs)
    title = ", ".join(filter(None, [last.name, last.stage and f"stage {last.stage}"]))
    parts = [plot(name, "large") for name in named("signal")]
    for kind, heading in (("knob", "Each knob's best value"), ("reading", "Readings there")):
        if plots := named(kind):
            parts += [tag("h3", heading), plot_grid(f"{kind}s", plots)]
    note = f"{objective.better.capitalize()} is better. Bars are one standard deviation."
    if last.best and any(isinstance(value, list) for value in last.best.values.values()):
        note += " A waveform has a line for each knot, from blue for the first to orange."
    headings = ["Began", f"Best {objective.name}", "Shots", "Ending", "Log"]
    rows = [
        [
            when(run.created),
            objective.best_of(run),
            f"{run.shots:,}",
            run.cause or "not ended",
            Path(run.log).name,
        ]
        for run in reversed(runs)
    ]
    parts.append(table("days", headings, rows[:RUNS_IN_VIEW]))
    if earlier := rows[RUNS_IN_VIEW:]:
        parts.append(fold("runs", f"{len(earlier):,} earlier", table("days", headings, earlier)))
    return card(f"{title}: {objective.name}", note, *parts)


def _objective(runs: list[RunSummary]) -> Objective:
    costs = np.array([run.best.cost for run in runs if run.best], float)
    return Objective.of_summary(*runs).scaled_to(costs)


def _figures(runs: list[RunSummary]) -> Iterator[tuple[str, Figure]]:
    if not (found := [(run, run.best) for run in runs if run.best]):
        return
    yield "signal", _signal(found, objective := _objective(runs))
    usable = [(run, best) for run, best in found if not best.unmet]
    yield from _each("knob", usable, lambda run, best: (best.values, run.units))
    for name, figure in _each("reading", usable, lambda _, best: (best.readings, best.units)):
        if not name.startswith(f"reading/{objective.name}/"):
            yield name, figure


def _signal(found: Found, objective: Objective) -> Figure:
    def marks(sides: list[tuple[RunSummary, Any]], name: str, colour: str, symbol: str) -> Figure:
        costs, errors = np.array([(side.cost, side.uncertainty) for _, side in sides], float).T
        runs = [run for run, _ in sides]
        bars = {
            "array": abs(objective.plotted(errors)),
            "color": colour,
            "thickness": 1,
            "width": 0,
        }
        size = 8 if len(found) < 100 else 5
        trace = theme.dots(_times(runs), objective.plotted(costs), colour, name, size)
        trace["marker"]["symbol"] = symbol
        return trace | {"error_y": bars} | _hover(runs)

    starts = [(run, run.confirmation.start) for run, _ in found if run.confirmation]
    traces = [marks(starts, "start", GREY, "circle")] if starts else []
    for kind, style in _KINDS.items():
        if sides := [
            (r, best) for r, best in found if kind == ("unmet" if best.unmet else best.basis)
        ]:
            traces.append(marks(sides, *style))
    return theme.figure(
        traces, _dates([run for run, _ in found]), theme.axis(objective.title()), showlegend=True
    )


def _each(
    kind: str,
    found: Found,
    of: Callable[[RunSummary, Best], tuple[dict[str, Any], dict[str, str]]],
) -> Iterator[tuple[str, Figure]]:
    """A figure for each name that `of` gives values and units for. Other units are another."""
    histories: dict[tuple[str, str], list[tuple[RunSummary, Any]]] = defaultdict(list)
    for run, best in found:
        values, units = of(run, best)
        for name, value in values.items():
            histories[name, units.get(name, "")].append((run, value))
    for (name, unit), history in list(histories.items())[:MOST_PLOTS]:
        yield f"{kind}/{name}/{unit}", _history(name, unit, *zip(*history, strict=True))


def _history(name: str, units: str, runs: Sequence[RunSummary], values: Sequence[Any]) -> Figure:
    x, hover = _times(runs), _hover(runs)
    if any(isinstance(value, str) for value in values):
        options = theme.dots(x, list(map(theme.text, values)), BLUE) | hover
        return theme.figure([options], _dates(runs), theme.axis(name, type="category"))
    knots = np.full((len(runs), max(map(np.size, values))), np.nan)
    for row, value in zip(knots, values, strict=True):
        row[: np.size(value)] = np.array(value, float)
    scale, units = scale_for(np.abs(knots[np.isfinite(knots)]).max(initial=0), units)
    traces, last = [], knots.shape[1] - 1
    for knot in np.unique(np.linspace(0, last, MOST_KNOTS).astype(int)).tolist():
        colour = theme.between(BLUE, ORANGE, knot / (last or 1))
        trace = theme.line(x, knots[:, knot] / scale, colour, width=1)
        trace |= {"mode": "lines+markers", "marker": {"size": 5}} if len(runs) < 60 else {}
        said = {"hovertemplate": f"%{{x}}<br>[{knot}] %{{y}}<extra></extra>"} if last else hover
        traces.append(trace | said)
    return theme.figure(
        traces, _dates(runs, nticks=4), theme.axis(theme.titled(name, units), nticks=5)
    )


def _times(runs: Sequence[RunSummary]) -> list[str]:
    return [when(run.created) for run in runs]


def _dates(runs: Sequence[RunSummary], **settings: Any) -> Figure:
    # Round a single time, plotly would mark milliseconds.
    if len(set(_times(runs))) == 1:
        settings["range"] = [when(runs[0].created + 86400 * days) for days in (-2, 2)]
    return theme.axis(type="date", hoverformat="%Y-%m-%d %H:%M", **settings)


def _hover(runs: Sequence[RunSummary]) -> Figure:
    logs = [theme.text(Path(run.log).name) for run in runs]
    return {"customdata": logs, "hovertemplate": "%{customdata}<br>%{x}<br>%{y}<extra></extra>"}
