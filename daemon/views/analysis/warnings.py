"""The reasons not to take a run's answer at face value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shotloop.daemon.core.formatting import sentence
from shotloop.daemon.views.analysis.findings import is_rehearsal
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common.amounts import count, some

ON_A_BOUND = 0.005  # of the range
POOR_MODEL = 0.5  # of the variance explained
NOTABLE_DRIFT = 0.1  # of the gain
UNSAFE = "Not known to be safe"

_TITLES = {"stuck": "Stuck readings", "collapse": "Collapse", "drift": "Drift"}


class RunWarning(NamedTuple):
    title: str
    message: str


def warnings_of(run: Analysis) -> list[RunWarning]:
    found = [*_ending(run), *_sickness(run), *_jumps(run), *_bounds(run)]
    told = {"Drift", "Collapse"} & dict(found).keys()
    if run.drift and run.drift.size > NOTABLE_DRIFT * run.scale and not told:
        size = run.objective.difference(run.drift.size)
        message = f"At a given setting, {run.objective.name} moved by about {size}."
        found.append(RunWarning("Drift", message))
    if run.validation and run.validation.explained < POOR_MODEL:
        message = (
            f"It foresaw only {max(run.validation.explained, 0):.0%} of the variation in shots "
            "that it had not seen, so a knob with no effect seen may still have one."
        )
        found.append(RunWarning("Uncertain model", message))
    return found


def _ending(run: Analysis) -> Iterator[RunWarning]:
    if is_rehearsal(run.header):
        message = "Stand-ins made up these readings. They say nothing of the real apparatus."
        yield RunWarning("Rehearsal", message)
    result = run.result or {}
    if failures := (result.get("parked") or {}).get("failures"):
        yield RunWarning(UNSAFE, f"When the run ended: {'; '.join(failures.values())}")
    if (cause := result.get("cause")) in ("aborted", "interrupted"):
        yield RunWarning(cause.capitalize(), f"The run ended early: {result['reason']}.")
    if run.unmet:
        yield RunWarning("Limits not met", sentence(run.unmet))
    if len(run.shots) and not run.good.any():
        message = "Every shot was bad, failed or discarded."
        if notes := [note for note in run.notes.tolist() if note]:
            message += f" The last one's note: {notes[-1]}"
        yield RunWarning("No good shot", message)


def _sickness(run: Analysis) -> Iterator[RunWarning]:
    """One warning of each kind, with the first finding and a count of the rest."""
    # A drift that runs straight into a collapse was its beginning.
    following = [finding.kind for finding in run.findings[1:]] + [""]
    findings = [
        finding
        for finding, then in zip(run.findings, following, strict=False)
        if (finding.kind, then) != ("drift", "collapse")
    ]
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


def _jumps(run: Analysis) -> Iterator[RunWarning]:
    if outages := [f"{s.first} to {s.last}" for s in run.outdated if s.kind == "outage"]:
        message = f"Good settings failed for a time, so shots {some(outages)} are left out."
        yield RunWarning("Outage", message)
    for span in (span for span in run.outdated if span.kind == "jump"):
        message = f"The apparatus changed suddenly after shot {span.last}."
        yield RunWarning("Jump", f"{message} The analysis leaves out the shots up to there.")


def _bounds(run: Analysis) -> Iterator[RunWarning]:
    if run.best is None or run.landscape is None or not run.has_tolerances:
        return
    space, centre = run.space, run.space.encode(run.best.values)
    ends = np.array([(column.min, column.max) for column in space.columns], float).T
    for name, (low, high) in run.steered("bounds").items():
        ends[0, space.spans[name]], ends[1, space.spans[name]] = low, high
    acting = np.zeros(space.dim, bool)
    acting[[cut.column for cut in run.landscape.slices.values() if cut.seen]] = True
    for name in run.steered("frozen"):
        acting[space.spans[name]] = False
    # A choice or a switch has nowhere to be but on a bound.
    free = np.array([not c.choice and c.step < c.max - c.min for c in space.columns]) & acting
    names = [
        f"{space.labels[column]} ({side})"
        for side, end in zip(("min", "max"), space.to_unit(ends), strict=True)
        for column in np.flatnonzero(free & (np.abs(centre - end) < ON_A_BOUND))
    ]
    if names:
        message = f"{some(names)}. If it is safe to widen the range, there may be more to gain."
        yield RunWarning("Best setting on a bound", message)
