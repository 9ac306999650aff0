"""What went wrong with the apparatus during a run, whether or not the daemon was watching."""

from typing import Any, cast

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import fold_case, parse_toml
from shotloop.daemon.core.records import Header
from shotloop.daemon.log.reader import Log
from shotloop.daemon.run.health import Finding, review
from shotloop.daemon.run.health.offline import spoiled
from shotloop.daemon.views.common.shots import Shots
from shotloop.daemon.views.common.theme import Array

Span = tuple[int, int]  # of shot numbers, ends included

_KINDS = ("stuck", "collapse", "drift", "recovered")


def examine(log: Log, shots: Shots, points: Array, rows: Array) -> tuple[list[Finding], list[Span]]:
    """The findings among these rows, and the spans that a model must not learn from."""
    discarded = [(e.data["first"], e.data["last"]) for e in log.events if e.kind == "discarded"]
    # The daemon's watch had reference shots to go by, so its word stands where there is one.
    if _was_watched(log.header):
        events = (event for event in log.events if event.kind in _KINDS)
        return [Finding(cast(Any, e.kind), e.message, e.data["since"]) for e in events], discarded
    numbers, costs = shots.number[rows], shots.cost[rows]
    findings = review(numbers, points[rows], costs.tolist())
    return findings, discarded + [(s.first, s.last) for s in spoiled(findings, numbers, costs)]


def _was_watched(header: Header) -> bool:
    if header.origin or not header.experiment:
        return False
    tables = fold_case(parse_toml(header.experiment, "the log's experiment"), Experiment)
    return bool(tables.get("health", {}).get("watch", True))
