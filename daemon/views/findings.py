"""What went wrong with the apparatus during a run, whether or not the daemon was watching."""

import tomllib
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from shotloop.daemon.log.reader import Log
from shotloop.daemon.run.health import Finding, review
from shotloop.daemon.views.shots import Shots
from shotloop.daemon.views.theme import Array

Span = tuple[int, int]  # of shot numbers, ends included

_KINDS = ("stuck", "collapse", "drift", "recovered")


def examine(log: Log, shots: Shots, points: Array, rows: Array) -> tuple[list[Finding], list[Span]]:
    """The findings among these rows, and the spans that a model must not learn from."""
    header = log.header
    discarded = [(e.data["first"], e.data["last"]) for e in log.events if e.kind == "discarded"]
    watched = header.experiment and not header.origin
    # The daemon's watch had reference shots to go by, so its word stands where there is one.
    if watched and tomllib.loads(header.experiment).get("health", {}).get("watch", True):
        events = (event for event in log.events if event.kind in _KINDS)
        return [Finding(cast(Any, e.kind), e.message, e.data["since"]) for e in events], discarded
    findings = review(shots.number[rows], points[rows], shots.cost[rows].tolist())
    return findings, [*discarded, *_spoiled(shots, findings)]


def _spoiled(shots: Shots, findings: list[Finding]) -> Iterator[Span]:
    """What the daemon would have discarded, had it been watching."""
    for index, finding in enumerate(findings):
        if finding.kind == "stuck":
            after = slice(int(np.argmax(shots.number == finding.since)), None)
            costs = shots.cost[after]
            same = np.logical_and.accumulate((costs == costs[0]) | np.isnan(costs))
            yield finding.since, int(shots.number[after][same][-1])
        elif finding.kind == "collapse":
            ends = (later.since - 1 for later in findings[index:] if later.kind == "recovered")
            yield finding.since, next(ends, int(shots.number.max()))
