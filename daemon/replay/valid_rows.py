"""The rows of a log that show the apparatus at work, and not stuck or without its signal."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.log.reader import Log
from shotloop.daemon.run.health import review
from shotloop.daemon.run.health.offline import excluded_spans, outdated_spans


def valid_rows(
    log: Log, points: NDArray[np.float64], until: int | None = None
) -> tuple[NDArray[np.intp], list[dict[str, Any]]]:
    """The rows to learn from, and the spans of shots that were found to be sick.

    `until` is the user's word that all is well up to that shot, and that nothing after it counts.
    """
    numbers, costs, keep = log.shots["number"], log.cost, log.informative
    if until is not None:
        return np.flatnonzero(keep & (numbers <= until)), []
    findings = review(numbers[keep], points[keep], costs[keep].tolist())
    spans = excluded_spans(findings, numbers[keep], costs[keep])
    keep = log.trainable((span.first, span.last) for span in spans)
    spans += outdated_spans(log.header, log.shots, points, keep)
    keep = log.trainable((span.first, span.last) for span in spans)
    return np.flatnonzero(keep), [span._asdict() for span in spans]
