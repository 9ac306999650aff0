"""Whether a poor cost may be the context's doing, and not the apparatus's."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from shotloop.daemon.core.records import Shot
from shotloop.daemon.run.health import thresholds as t


def precedent(good: Sequence[Shot], context: Mapping[str, float]) -> Shot | None:
    """A good shot whose context was like this one, or None if the run has had no such shot.

    `good` have their context as readings. A reading that is missing is like any other.
    """
    if not good:
        return None
    distances = np.zeros((len(good), len(context) or 1))
    for column, (name, now) in enumerate(context.items()):
        then = np.array([shot.readings.get(name, math.nan) for shot in good])
        if (read := ~np.isnan(then)).any():
            reach = max(t.LIKE_CONTEXT * np.ptp(then[read]), 1e-200)
            distances[:, column] = np.where(read, abs(then - now) / reach, math.inf)
    if (distances.min(axis=0) > 1).any():
        return None
    nearest: list[int] = np.argsort(distances.max(axis=1), kind="stable")[: t.PRECEDENTS].tolist()
    return min((good[index] for index in nearest), key=lambda shot: shot.cost)
