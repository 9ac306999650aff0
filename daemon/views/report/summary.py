"""The top of the report: the start against the best, and what the gain rests on."""

from collections.abc import Iterator

import numpy as np

from shotloop.daemon.views.analysis.estimates import Estimate
from shotloop.daemon.views.analysis.findings import HOLDING, is_rehearsal
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common.amounts import amount, count
from shotloop.daemon.views.common.markup import Html, card, plot, tag, tile


def summary(run: Analysis) -> Html:
    if run.best is None:
        why = "that is known to meet the limits" if run.unmet else "before the first good shot"
        return card("Start against best", f"There is no best setting {why}.")
    if run.is_held:
        return _holding(run, run.best)
    title = run.best_title
    tiles = [_side(run, "Start", run.start), _side(run, title, run.best), _gain(run, run.best)]
    known = run.gain and run.gain.error is not None and not run.unmet
    strip = plot("answer", "strip") if known else None
    return card(
        f"Start against {title.lower()}",
        _verdict(run),
        tag("div.answer", tag("div.tiles", *tiles), strip),
        tag("ul.remarks", *(tag("li", remark) for remark in _remarks(run, run.best))),
    )


def _holding(run: Analysis, best: Estimate) -> Html:
    """Every shot of a hold counts, so what matters is what they delivered."""
    rows = np.flatnonzero(run.informative)
    rows = rows[np.argmax(np.isin(run.shots.source[rows], HOLDING)) :] if len(rows) else rows
    costs, objective = run.cost[rows[run.good[rows]]], run.objective
    tiles = [_side(run, "Latest", best)]
    if len(costs):
        mean, worst = objective.written(costs.mean()), objective.written(np.quantile(costs, 0.95))
        resting = f"{np.mean(run.shots.source[rows] == 'rest'):.0%}"
        tiles = [
            tile("19 shots in 20", worst, f"or {objective.better}"),
            tile(f"Mean {objective.name}", mean, f"of {count(len(costs), 'good shot')} while held"),
            *tiles,
            tile("At rest", resting, "of the shots had no dither"),
        ]
    return card(
        "Holding the optimum",
        "The knobs follow the optimum as it moves, so no one setting is the best of the whole run.",
        tag("div.answer", tag("div.tiles", *tiles)),
        tag("ul.remarks", *(tag("li", remark) for remark in _remarks(run, best))),
    )


def _verdict(run: Analysis) -> str:
    if is_rehearsal(run.header):
        return "These costs are made up: the run was a rehearsal."
    errors = "Errors are one standard deviation."
    if run.unmet:
        return f"The candidate is no answer, since it is not known to meet the limits. {errors}"
    if not run.confirmation:
        return f"This has not been confirmed by interleaved repeats. {errors}"
    if run.best and run.best.values != run.confirmation["best"]["values"]:
        return str(run.confirmation["message"])
    if run.has_gained:
        return f"Confirmed by interleaved repeats of both. {errors}"
    if run.confirmation["best"]["values"] == run.confirmation["start"]["values"]:
        return f"The best setting is the start, so both sets of repeats are of it. {errors}"
    if run.confirmation["verdict"] == "within_noise":
        return f"Interleaved repeats of both found no difference beyond the noise. {errors}"
    return str(run.confirmation["message"])


def _side(run: Analysis, title: str, side: Estimate) -> Html:
    title = f"{title} {run.objective.name}"
    if side.cost is None:
        return tile(title, "–", side.basis)
    detail = side.basis + ("; its error is not known" if side.uncertainty is None else "")
    return tile(title, run.objective.written(side.cost, side.uncertainty), detail)


def _gain(run: Analysis, best: Estimate) -> Html:
    objective, gain = run.objective, run.gain
    if run.unmet:
        return tile("Gain", "None", "the limits are not met")
    if gain is None:
        return tile("Gain", "–", "the start has no cost")
    if gain.verdict == "same setting":
        return tile("Gain", "None seen", "the best setting is the start")
    if gain.verdict == "too few shots":
        return tile("Gain", "Too few shots", "to tell a gain from noise")
    if gain.verdict == "other context":
        return tile("Gain", "Not known", "the start was measured in another context")
    size = objective.difference(gain.size, gain.error, digits=3)
    if not run.has_gained and run.breaches(run.start):
        return tile("Gain", "The limits", f"which the start was past; the difference is {size}")
    if not run.has_gained:
        return tile("Gain", "None seen", f"the difference is {size}")
    start, end = run.start.cost or 0.0, best.cost or 0.0
    detail = f"{objective.better} than at the start"
    if objective.maximized and -start > 10 * (run.start.uncertainty or 0):
        detail = f"{amount(end / start, digits=3)} times the start's {objective.name}"
    return tile("Gain", size, detail)


def _remarks(run: Analysis, best: Estimate) -> Iterator[str]:
    objective = run.objective
    if not run.best_is_daemons and not run.header.origin and not run.is_held:
        yield (
            "The daemon's own choice of a best setting is not in this log yet, so this is the "
            "report's choice among the settings tried. It may differ from the daemon's."
        )
    if run.record is not None:
        yield _record(run, best, run.record)
    if context := run.latest_context:
        yield f"The latest context was {context}. The setting to keep may depend on it."
    bad, failed = map(run.shots.count, ("bad", "failed"))
    left_out = int((~run.informative & (run.shots.status != "failed")).sum())
    parts = {
        "bad, which only shows where not to go": bad,
        "failed": failed,
        "left out, as discarded, outdated or fired in a pause or a fault": left_out,
    }
    if told := [f"{number:,} {what}" for what, number in parts.items() if number]:
        used = f"{int(run.good.sum()):,} of {count(len(run.shots), 'shot')}"
        yield f"The {objective.name} of {used} is used: {'; '.join(told)}."


def _record(run: Analysis, best: Estimate, row: int) -> str:
    """Why the shot that did best is not the answer."""
    extreme = "highest" if run.objective.maximized else "lowest"
    within = " within the limits" if run.goal.limits else ""
    fact = (
        f"The {extreme} single shot{within} was number {run.shots.number[row]}, "
        f"with {run.objective.written(run.cost[row])}"
    )
    if run.rows_at(best.values)[row]:
        return f"{fact}, at the best setting."
    if best.cost is None or best.cost <= run.cost[row]:
        return f"{fact}. The best setting is expected to do at least as well."
    if run.is_ruled_out(row):
        return f"{fact}, at a setting that narrower bounds or a frozen knob have ruled out."
    if run.goal.limits:
        return f"{fact}. One shot may do well, or meet a limit, by luck."
    noise = run.noise
    if noise and best.cost - run.cost[row] < 4 * noise.high:
        size = noise.size if noise.from_repeats else noise.high
        scatter = ("" if noise.from_repeats else "up to ") + run.objective.difference(size)
        return (
            f"{fact}. With a scatter of {scatter} in one shot, the "
            f"{extreme} of many is partly luck. The best setting rests on all the shots."
        )
    return (
        f"{fact}. That is better than the best setting by more than the known noise: it may be a "
        "glitch, a drift or a narrow peak, which a repeat of its setting would tell."
    )
