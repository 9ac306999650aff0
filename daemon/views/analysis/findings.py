"""What went wrong with the apparatus during a run, whether or not the daemon was watching."""

from typing import Any, cast

import numpy as np

from shotloop.daemon.config.logged import table_of
from shotloop.daemon.core.observation import Spans
from shotloop.daemon.core.records import Header
from shotloop.daemon.log.reader import Log
from shotloop.daemon.run.health import Finding, review
from shotloop.daemon.run.health.offline import excluded_spans
from shotloop.daemon.views.common.shots import Shots
from shotloop.daemon.views.common.theme import Array

_KINDS = ("stuck", "collapse", "drift", "recovered")
HOLDING = ("rest", "survey", "dither")


def examine(log: Log, shots: Shots, points: Array, rows: Array) -> tuple[list[Finding], Spans]:
    """The findings among these rows, and the spans that a watching daemon would have discarded."""
    # The daemon's watch had reference shots to go by, so its word stands where there is one.
    if _was_watched(log.header):
        events = (event for event in log.events if event.kind in _KINDS)
        return [Finding(cast(Any, e.kind), e.message, e.data["since"]) for e in events], []
    numbers, costs = shots.number[rows], shots.cost[rows]
    findings = review(numbers, points[rows], costs.tolist())
    if log.header.context or is_held(shots):
        # The review knows of nothing but the knobs that may move the cost.
        findings = [finding for finding in findings if finding.kind == "stuck"]
    sick = [(span.first, span.last) for span in excluded_spans(findings, numbers, costs)]
    # The analysis has a stricter test of drift than a review without reference shots.
    return [finding for finding in findings if finding.kind != "drift"], sick


def is_held(shots: Shots) -> bool:
    """Whether the strategy `hold` chose any of the shots."""
    return bool(np.isin(shots.source, HOLDING).any())


def is_rehearsal(header: Header) -> bool:
    """`run --simulate` marks both the name and the data folder."""
    folder = str(table_of(header, "daemon").get("data", ""))
    return header.name.endswith("-rehearsal") and folder.endswith("rehearsal")


def _was_watched(header: Header) -> bool:
    live = header.experiment and not header.origin
    return bool(live and table_of(header, "health").get("watch", True))
