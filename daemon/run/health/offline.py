"""The shots that the daemon would have discarded, had it been watching a finished run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.run.health.finding import Finding


class ExcludedSpan(NamedTuple):
    """A span of shot numbers, ends included, that was "stuck" or in a "collapse"."""

    kind: str
    first: int
    last: int


def excluded_spans(
    findings: Sequence[Finding], numbers: NDArray[Any], costs: NDArray[Any]
) -> list[ExcludedSpan]:
    """`findings` are what `health.review` made of these shots. A bad shot's cost is NaN."""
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
