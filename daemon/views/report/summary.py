"""The top of the report: the start against the best, and the table of settings."""

import json
import math
from collections.abc import Iterator

from shotloop.daemon.views.analysis.landscape import Reach, Slice
from shotloop.daemon.views.analysis.run import Analysis, Estimate
from shotloop.daemon.views.common.amounts import amount, rounded, scale_for
from shotloop.daemon.views.common.markup import Html, card, fold, plot, table, tag, tile
from shotloop.optimizer import Choice
from shotloop.optimizer.columns import Column

ROWS_IN_VIEW = 12


def summary(run: Analysis) -> Html:
    if run.best is None:
        return card("Start against best", "There is no best setting before the first good shot.")
    tiles = [_side(run, "Start", run.start), _side(run, "Best", run.best), _gain(run, run.best)]
    return card(
        "Start against best",
        _verdict(run),
        tag("div.answer", tag("div.tiles", *tiles), plot("answer", "strip") if run.gain else None),
    )


def _verdict(run: Analysis) -> str:
    if not run.confirmation:
        return "This has not been confirmed by repeats. Errors are one standard deviation."
    if run.has_gained:
        return "Confirmed by interleaved repeats of both. Errors are one standard deviation."
    return str(run.confirmation["message"])


def _side(run: Analysis, title: str, side: Estimate) -> Html:
    if side.cost is None:
        return tile(f"{title} cost", "–", side.basis)
    return tile(
        f"{title} cost", amount(side.cost, run.objective.units, side.uncertainty), side.basis
    )


def _gain(run: Analysis, best: Estimate) -> Html:
    if run.gain is None:
        return tile("Gain", "–", "the start has no cost")
    objective, start, end = run.objective, run.start.cost or 0.0, best.cost or 0.0
    detail = "lower than at the start" if run.has_gained else "no clear gain"
    if run.has_gained and objective.maximised and -start > 3 * (run.start.uncertainty or 0):
        detail = f"{amount(end / start, digits=3)} times the start's {objective.reading}"
    return tile("Gain", amount(run.gain[0], objective.units, run.gain[1]), detail)


def settings(run: Analysis) -> Html | None:
    if run.best is None:
        return None
    rows = dict(_rows(run, run.best))
    slices = run.landscape.slices if run.landscape else {}
    headings = ["Parameter", "Start", "Best", "Units", "In its range", "Tolerance"]
    note = "The hollow mark is the start and the solid one the best."
    if slices:
        of = "the gain" if run.has_gained else "the range of costs seen"
        note = (
            "The tolerance is how far one parameter alone may move before, by the model, the cost "
            f"gets worse by 1% of {of}. In grey, the shots or the limits end first."
        )
    everything = table("settings", headings, rows.values())
    if len(rows) > ROWS_IN_VIEW + 4:
        first = list(slices or rows)[:ROWS_IN_VIEW]
        note = f"The {len(first)} that {'matter most' if slices else 'come first'}. {note}"
        parts = [table("settings", headings, (rows[label] for label in first))]
        parts.append(fold("settings", f"All {len(rows)}, in order", everything))
    else:
        parts = [everything]
    exact = ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in run.best.values.items())
    parts.append(fold("exact", "The best values in full, to copy", tag("pre", f"{{\n{exact}\n}}")))
    return card("Best setting", note, *parts)


def _rows(run: Analysis, best: Estimate) -> Iterator[tuple[str, list[str]]]:
    space, slices = run.space, run.landscape.slices if run.landscape else {}
    vectors = [space.vector(side.values) for side in (run.start, best)]
    start_x, best_x = map(space.to_unit, vectors)
    for item in space.parameters:
        if isinstance(item, Choice):
            values = [str(side.values[item.name]) for side in (run.start, best)]
            yield item.name, [item.name, *values, item.units, "", ""]
            continue
        for index in range(space.dim)[space.spans[item.name]]:
            column, pair = space.columns[index], [vector[index] for vector in vectors]
            ends = [pair[1]] if column.log else [column.min, column.max]
            scale, units = scale_for(max(map(abs, ends)), column.units)
            width = min(pair) if column.log else column.max - column.min
            whole = column.step and column.step % scale == 0 and column.min % scale == 0
            resolution = 1 if whole else min(width / scale / 1000, column.step / scale or math.inf)
            values = [rounded(value / scale, resolution) for value in pair]
            limits = " to ".join(amount(end, column.units) for end in (column.min, column.max))
            place = _place(start_x[index], best_x[index], limits)
            tolerance = _tolerance(slices.get(column.label), column)
            if slices and column.label not in slices:
                tolerance = tag("span.note", "never moved")
            yield column.label, [column.label, *values, units, place, tolerance]


def _place(start: float, best: float, limits: str) -> Html:
    marks = (
        tag(f"i.{name}", style=f"left:{min(max(x, 0), 1):.1%}")
        for name, x in (("start", start), ("best", best))
    )
    return tag("span.range", *marks, title=limits)


def _tolerance(cut: Slice | None, column: Column) -> str:
    def written(sign: str, reach: Reach) -> Html:
        distance, counted = reach.distance, column.step == 1 and not column.units
        number = f"{distance:.0f}" if counted else amount(distance, column.units, digits=2)
        if not reach.at_least:
            return tag("span", sign + number)
        return tag("span.note", f"past {sign}{number}" if distance else "at the edge")

    if cut is None or cut.down is None or cut.up is None:
        return ""
    return tag("span.reach", written("−", cut.down), written("+", cut.up))
