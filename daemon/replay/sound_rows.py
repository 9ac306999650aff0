"""The rows of a log that show the apparatus at work, and not stuck or without its signal."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.log.reader import Log
from shotloop.daemon.run.health import Finding, review


def sound_rows(
    log: Log, points: NDArray[np.float64], until: int | None = None
) -> tuple[NDArray[np.intp], list[dict[str, Any]]]:
    """The rows to learn from, and the spans of shots that were found to be sick.

    `until` is the user's word that all is well up to that shot, and that nothing after it counts.
    """
    numbers, costs, keep = log.shots["number"], log.cost, log.informative
    if until is not None:
        return np.flatnonzero(keep & (numbers <= until)), []
    findings = review(numbers[keep], points[keep], costs[keep].tolist())
    spans = []
    for finding in findings:
        sick = keep & (numbers >= finding.since)
        if finding.kind == "stuck":
            sick &= costs == costs[numbers == finding.since][0]
        elif finding.kind == "collapse":
            sick &= numbers < _recovery(finding, findings)
        if finding.kind in ("stuck", "collapse") and sick.any():
            first, last = numbers[sick][[0, -1]].tolist()
            spans.append({"kind": finding.kind, "first": first, "last": last})
            keep &= ~sick
    return np.flatnonzero(keep), spans


def _recovery(collapse: Finding, findings: list[Finding]) -> float:
    later = findings[findings.index(collapse) :]
    return next((finding.since for finding in later if finding.kind == "recovered"), math.inf)
