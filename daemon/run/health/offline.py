"""What the daemon would have found and discarded, had it been watching a finished run."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    """A span of shot numbers, ends included, that was "stuck", in a "collapse" or "outdated"."""

    kind: str
    first: int
    last: int


def outdated_spans(
    numbers: NDArray[Any], points: NDArray[Any], costs: NDArray[Any]
) -> list[ExcludedSpan]:
    """What `auto` leaves out of its model: the shots before a jump, and those of an outage."""
    edges = np.flatnonzero(np.diff(outdated_shots(points, costs), prepend=False, append=False))
    stretches = np.split(numbers, edges)[1::2]
    return [ExcludedSpan("outdated", int(each.min()), int(each.max())) for each in stretches]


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
            edges = np.flatnonzero(np.diff(same, prepend=False, append=False))
            stretches = np.split(numbers[good], edges)[1::2]
        elif finding.kind == "collapse":
            ends = (other.since for other in findings[index:] if other.kind == "recovered")
            stretches = [numbers[later & (numbers < next(ends, np.inf))]]
        else:
            continue
        spans += [
            ExcludedSpan(finding.kind, int(s.min()), int(s.max())) for s in stretches if len(s)
        ]
    return list(dict.fromkeys(spans))
