"""The readings at the start and the best setting, and whether that setting meets the limits."""

import math

import numpy as np

from shotloop.daemon.views.analysis.estimates import Estimate
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common.amounts import chance, count
from shotloop.daemon.views.common.markup import Html, card, fold, table, tag
from shotloop.daemon.views.common.series import Series

ROWS_IN_VIEW = 10


def readings_at_best(run: Analysis) -> Html | None:
    if (best := run.best) is None:
        return None
    shown = [each for each in run.readings.values() if each.name not in run.goal.context]
    headings = ["Reading", "Start", run.best_title, "Limit" if run.goal.limits else ""]
    rows = [
        [each.name, _cell(run, each, run.start), _cell(run, each, best), _limit(each)]
        for each in shown
        if each.limit or np.isfinite(run.ends_at(each, best)).all()
    ]
    if not rows:
        return None
    rest = rows[ROWS_IN_VIEW:]
    how = "Each is the mean of the shots at that setting"
    how += ", or what the daemon expects there." if best.readings else "."
    return card(
        f"Readings at the {run.best_title.lower()} setting",
        " ".join(filter(None, [_verdict(run, best), how])),
        table("readings", headings, rows[:ROWS_IN_VIEW]),
        fold("at-best", f"{len(rest)} more", table("readings", headings, rest)) if rest else None,
    )


def _verdict(run: Analysis, best: Estimate) -> str:
    if not run.goal.limits:
        return ""
    if run.unmet:
        return "It must not be taken to meet the limits."
    verdict = "The confidence that it meets the limits is not known."
    if best.confidence is not None:
        verdict = f"It meets the limits with a confidence of {chance(best.confidence)}."
    if not (there := run.rows_at(best.values) & run.good).any():
        return f"{verdict} No shot was taken there."
    met = f"{int(run.allowed[there].sum()):,} of {count(int(there.sum()), 'shot')}"
    return f"{verdict} {met} there met the limits."


def _cell(run: Analysis, series: Series, side: Estimate) -> str:
    low, high = run.ends_at(series, side)
    text = series.written(low, high)
    if low < series.bounds[0] or high > series.bounds[1]:
        return tag("span.past", f"{text}, past the limit")
    return text


def _limit(series: Series) -> str:
    if series.limit is None:
        return ""
    ends = zip("≥≤", series.bounds, strict=True)
    text = " and ".join(f"{sign} {series.written(end)}" for sign, end in ends if math.isfinite(end))
    return text + (", for the result only" if series.limit.may_cross else "")
