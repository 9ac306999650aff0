"""The table of the start and the best setting, with each knob's tolerance."""

import json
import math
from collections.abc import Iterator

import numpy as np

from shotloop.daemon.views.analysis.estimates import Estimate
from shotloop.daemon.views.analysis.landscape import Landscape, Reaches, Slice
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.analysis.tolerance import Reach
from shotloop.daemon.views.common.amounts import amount, rounded, scale_for
from shotloop.daemon.views.common.markup import Html, button, card, fold, join, select, table, tag
from shotloop.optimizer import Choice

ROWS_IN_VIEW = 12


def settings(run: Analysis) -> Html | None:
    if run.best is None:
        return None
    rows, landscape = dict(_rows(run, run.best)), run.landscape
    record = "Highest shot" if run.objective.maximized else "Lowest shot"
    headings = ["Parameter", "Start", run.best_title, "" if run.record is None else record]
    headings += ["Units", "In its range", "Tolerance" if run.has_tolerances else ""]
    note = f"The hollow mark is the start and the solid one the {run.best_title.lower()} setting."
    if landscape and run.has_tolerances:
        note += (
            f" The tolerance is how far one knob alone may move before {run.objective.name} gets "
            "worse by the amount chosen, to within a factor of two."
        )
        if run.goal.limits:
            note += " It ends sooner where the model expects a limit, which is less sure."
    parts = [table("settings", headings, rows.values())]
    if len(rows) > ROWS_IN_VIEW + 4:
        seen = [label for label, cut in landscape.slices.items() if cut.seen] if landscape else []
        first = (seen or list(rows))[:ROWS_IN_VIEW]
        which = f"The {len(first)} that {'matter most' if seen else 'come first'}."
        few = table("settings", headings, (rows[name] for name in first))
        short = tag("div.screen-only", tag("p.note", which), few)
        parts = [short, fold("settings", f"All {len(rows)}, in order", *parts)]
    if run.unmet:
        return card("Candidate setting", note, *parts)
    return card(
        f"{run.best_title} setting", note, _tools(run), *parts, _exact_values(run.best.values)
    )


def _exact_values(values: dict[str, object]) -> Html:
    """As JSON, which the buttons take."""
    lines = ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in values.items())
    text = tag("pre", f"{{\n{lines}\n}}", id="best-values")
    return fold("exact", "The best values in full", text)


def opening_level(run: Analysis, landscape: Landscape) -> float:
    """The level that was asked for, or else the finest that the shots mostly resolve."""
    known = {
        level: sum(
            side is not None and side.distance > 0
            for cut in landscape.slices.values()
            for side in cut.reaches.get(level, ())
        )
        for level in landscape.levels
    }
    enough = (level for level, sides in known.items() if sides >= 0.75 * max(known.values()))
    return run.tolerance or next(enough)


def _tools(run: Analysis) -> Html:
    chooser = None
    if run.has_tolerances and (landscape := run.landscape):
        whole = "the gain" if run.has_gained else "the range seen"
        size = run.objective.difference
        options = {
            str(level): f"{100 * level:g}% of {whole}: {size(level * run.scale)}"
            for level in landscape.levels
        }
        chooser = select("level", "Tolerate", options, str(opening_level(run, landscape)))
    buttons = tag(
        "span.report-only",
        button("Copy the best values", data_action="copy-best"),
        button("Download the best values", data_action="save-best"),
    )
    return tag("div.tools", chooser, buttons)


def _rows(run: Analysis, best: Estimate) -> Iterator[tuple[str, list[str]]]:
    space, frozen = run.space, run.steered("frozen")
    sides = [run.start.values, best.values]
    sides += [] if run.record is None else [run.setting(run.record)]
    blank = [""] * (run.record is None)
    vectors = [space.vector(values) for values in sides]
    start_x, best_x = map(space.to_unit, vectors[:2])
    for item in space.parameters:
        indices = range(space.dim)[space.spans[item.name]]
        if isinstance(item, Choice):
            values = [str(values[item.name]) for values in sides]
            remark = _remark(run, item.name, indices[0], item.name in frozen)
            yield item.name, [item.name, *values, *blank, item.units, "", remark or ""]
            continue
        for index in indices:
            column = space.columns[index]
            cut = run.landscape.slices.get(column.label) if run.landscape else None
            *numbers, units = _numbers(run, index, [vector[index] for vector in vectors], cut)
            limits = " to ".join(amount(end, column.units) for end in (column.min, column.max))
            place = _place(start_x[index], best_x[index], limits)
            remark = _remark(run, column.label, index, item.name in frozen)
            yield (
                column.label,
                [column.label, *numbers, *blank, units, place, remark or _tolerances(run, cut)],
            )


def _numbers(run: Analysis, index: int, values: list[float], cut: Slice | None) -> list[str]:
    """The values and their units, with digits well within the tolerance."""
    column = run.space.columns[index]
    ends = [values[1]] if column.log else [column.min, column.max]
    scale, units = scale_for(max(map(abs, ends)), column.units)
    width = min(values) if column.log else column.max - column.min
    # A line may be far narrower than its range, and than the model can resolve.
    spread = (
        np.ptp(run.space.from_unit(run.points[run.leading])[:, index]) if len(run.leading) else 0
    )
    resolution = min(width / 1000, cut.finest / 10 if cut else math.inf, spread / 50 or math.inf)
    whole = column.step and column.step % scale == 0 and column.min % scale == 0
    resolution = 1 if whole else min(resolution, column.step or math.inf) / scale
    return [*(rounded(value / scale, resolution) for value in values), units]


def _place(start: float, best: float, limits: str) -> Html:
    marks = (
        tag(f"i.{name}", style=f"left:{min(max(x, 0), 1):.1%}")
        for name, x in (("start", start), ("best", best))
    )
    return tag("span.range", *marks, title=limits)


def _remark(run: Analysis, label: str, index: int, frozen: bool) -> Html | None:
    """What stands in place of a tolerance."""
    tried = run.points[run.informative, index]
    cut = run.landscape.slices.get(label) if run.landscape else None
    if frozen and not (cut and cut.seen):
        return tag("span.note", "frozen")
    if len(tried) > 1 and not cut and tried.min() == tried.max():
        return tag("span.note", "the same in every shot")
    if (cut and cut.seen) or not run.has_tolerances:
        return None
    enough = run.is_constant or (cut and run.is_well_sampled)
    unseen = f"no effect seen on {run.objective.name}" if run.goal.limits else "no effect seen"
    return tag("span.note", unseen if enough else "too few shots")


def _tolerances(run: Analysis, cut: Slice | None) -> Html:
    """One for each level. page.js shows the one that is chosen."""
    if cut is None or run.landscape is None or not run.has_tolerances:
        return Html()
    column, opening = run.space.columns[cut.column], opening_level(run, run.landscape)
    size = max(abs(column.min), abs(column.max))

    def written(sign: str, reach: Reach | None) -> Html:
        if reach is None:
            return tag("span.note", f"{sign} too few shots")
        distance, counted = reach.distance, column.step == 1 and not column.units
        # In the value's own units, unless it is far smaller.
        like = size if distance > size / 500 and not column.log else None
        number = f"{distance:.0f}" if counted else amount(distance, column.units, None, 2, like)
        if not reach.at_least and not distance and run.goal.limits:
            return tag("span.note", f"{sign} no room")
        if not reach.at_least:
            return tag("span", sign + number)
        return tag("span.note", f"past {sign}{number}" if distance else f"{sign} not tried")

    def both(level: float, sides: Reaches) -> Html:
        parts = map(written, "−+", sides) if any(sides) else [tag("span.note", "too few shots")]
        hidden = {} if level == opening else {"hidden": ""}
        return tag("span.reach", *parts, data_level=level, **hidden)

    return join(*(both(level, sides) for level, sides in cut.reaches.items()))
