"""The reasons not to take a run's answer at face value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shotloop.daemon.views.analysis.diagnostics import Diagnostics
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common.amounts import amount, count, some

ON_A_BOUND = 0.005  # of the range
POOR_MODEL = 0.5  # of the variance explained
NOTABLE_DRIFT = 0.1  # of the gain

_TITLES = {"stuck": "Stuck readings", "collapse": "Collapse", "drift": "Drift"}


class RunWarning(NamedTuple):
    title: str
    message: str


def warnings_of(run: Analysis, diagnostics: Diagnostics) -> list[RunWarning]:
    found = [*_ending(run), *_sickness(run), *_bounds(run)]
    drift, accuracy = diagnostics.drift, diagnostics.accuracy
    if drift and drift.size > NOTABLE_DRIFT * run.scale and "Drift" not in dict(found):
        size = amount(drift.size, run.objective.units, digits=2)
        found.append(RunWarning("Drift", f"The cost of a given setting moved by about {size}."))
    if accuracy and accuracy.explained < POOR_MODEL:
        message = (
            f"It foresaw only {max(accuracy.explained, 0):.0%} of the variation in shots that it "
            "had not seen, so take importances, tolerances and slices as hints."
        )
        found.append(RunWarning("Uncertain model", message))
    return found


def _ending(run: Analysis) -> Iterator[RunWarning]:
    result = run.result or {}
    if failures := (result.get("parked") or {}).get("failures"):
        yield RunWarning("Not known to be safe", "; ".join(failures.values()))
    if result.get("cause") in ("aborted", "interrupted"):
        yield RunWarning(result["cause"].capitalize(), f"The run ended early: {result['reason']}.")
    if len(run.shots) and not run.good.any():
        yield RunWarning("No good shot", "Every shot was bad, failed or discarded.")


def _sickness(run: Analysis) -> Iterator[RunWarning]:
    """One caution of each kind, with the first finding and a count of the rest."""
    findings = run.findings
    for kind, title in _TITLES.items():
        if not (alike := [finding for finding in findings if finding.kind == kind]):
            continue
        message = alike[0].message
        if kind != "stuck":
            message += f" It began near shot {alike[0].since}."
        if len(alike) > 1:
            message += f" It happened {count(len(alike) - 1, 'more time')}."
        back = [finding.since for finding in findings if finding.kind == "recovered"]
        if kind == "collapse" and back and back[-1] > alike[-1].since:
            message += f" The signal was back by shot {back[-1]}."
        if kind != "drift":
            message += " The analysis leaves those shots out."
        yield RunWarning(title, message)


def _bounds(run: Analysis) -> Iterator[RunWarning]:
    if run.best is None:
        return
    space, centre = run.space, run.space.encode(run.best.values)
    moved = np.ptp(run.points[run.informative], axis=0) > 0 if run.informative.any() else False
    narrowed = [e.data["bounds"] for e in run.events if e.kind == "steered" and "bounds" in e.data]
    ends = np.array([(column.min, column.max) for column in space.columns], float).T
    for name, (low, high) in (narrowed[-1] if narrowed else {}).items():
        ends[0, space.spans[name]], ends[1, space.spans[name]] = low, high
    # A choice or a switch has nowhere to be but on a bound.
    free = np.array([not c.choice and c.step < c.max - c.min for c in space.columns]) & moved
    names = [
        f"{space.labels[column]} ({side})"
        for side, end in zip(("min", "max"), space.to_unit(ends), strict=True)
        for column in np.flatnonzero(free & (np.abs(centre - end) < ON_A_BOUND))
    ]
    if names:
        message = f"{some(names)}. If it is safe to widen the range, there may be more to gain."
        yield RunWarning("Best setting on a bound", message)
