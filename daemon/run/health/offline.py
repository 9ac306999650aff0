"""What the daemon would have found and discarded, had it been watching a finished run."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shotloop.daemon.core.records import Header
from shotloop.daemon.core.stretches import stretches
from shotloop.daemon.run.health.finding import Finding
from shotloop.daemon.run.health.monitor import HealthMonitor
from shotloop.optimizer import outdated_shots


def review(
    numbers: Iterable[int], points: Iterable[ArrayLike], costs: Iterable[float | None]
) -> list[Finding]:
    """The findings in a finished table of shots, in order. `points` are in the unit cube."""
    watch = HealthMonitor(offline=True)
    shots = zip(numbers, points, costs, strict=True)
    findings = (watch.update(int(number), point, None, cost) for number, point, cost in shots)
    return [finding for finding in findings if finding is not None]


class ExcludedSpan(NamedTuple):
    """A span of shot numbers, ends included: "stuck", "collapse", "outage" or before a "jump"."""

    kind: str
    first: int
    last: int


def outdated_spans(
    header: Header, shots: Mapping[str, Any], points: NDArray[Any], rows: NDArray[np.bool_]
) -> list[ExcludedSpan]:
    """What `auto` left out of these rows. Without its repeats, a drift could pass for a jump."""
    by_auto = {"design", "repeat"} <= set(shots["source"][rows])
    if not by_auto or header.context or header.trade_off:
        return []
    numbers, outdated = shots["number"][rows], outdated_shots(points[rows], shots["cost"][rows])
    return [
        ExcludedSpan("jump" if each[0] == numbers[0] else "outage", int(min(each)), int(max(each)))
        for each in stretches(numbers, outdated)
    ]


def excluded_spans(
    findings: Sequence[Finding], numbers: NDArray[Any], costs: NDArray[Any]
) -> list[ExcludedSpan]:
    """`findings` are what `review` made of these shots. A bad shot's cost is NaN."""
    spans = []
    for index, finding in enumerate(findings):
        later = numbers >= finding.since
        if finding.kind == "stuck":
            good = later & np.isfinite(costs)
            same = costs[good] == costs[numbers == finding.since][0]
            # Every return to that cost counts, since a review is slow to find it a second time.
            sick = stretches(numbers[good], same)
        elif finding.kind == "collapse":
            ends = (other.since for other in findings[index:] if other.kind == "recovered")
            sick = [numbers[later & (numbers < next(ends, np.inf))]]
        else:
            continue
        spans += [ExcludedSpan(finding.kind, int(s.min()), int(s.max())) for s in sick if len(s)]
    return list(dict.fromkeys(spans))
