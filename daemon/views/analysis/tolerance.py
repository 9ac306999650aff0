"""How far one knob may move from its best before the cost gets worse by a given amount."""

from typing import NamedTuple

import numpy as np

from shotloop.daemon.views.common.theme import Array

LEVELS = (0.01, 0.02, 0.05, 0.1, 0.2)  # of the gain
MARGIN = 2.0  # a tolerance is given only if it is known to within this factor
DEVIATIONS = 3.0


class Reach(NamedTuple):
    """How far one parameter may move one way, in its own units."""

    distance: float
    at_least: bool
    """The cost was still within tolerance where the shots, or the limits, end."""


def reach(positions: Array, rise: Array, limit: float) -> Reach:
    """Where the rise first passes the limit, going out from the first position."""
    distances = np.abs(positions - positions[0])
    if not (over := np.flatnonzero(rise[1:] > limit)).size:
        return Reach(float(distances[-1]), at_least=True)
    pair = slice(over[0], over[0] + 2)
    (inner, outer), (below, above) = distances[pair], rise[pair]
    # Near a minimum the rise goes as the square of the distance.
    square = inner**2 + (outer**2 - inner**2) * (limit - below) / (above - below)
    return Reach(float(np.sqrt(square)), at_least=False)


def supported_reach(
    positions: Array, rise: Array, error: Array, limit: float, step: float
) -> Reach | None:
    """The reach, if a steeper or a gentler rise within the error gives much the same."""
    nearest, likeliest, furthest = (
        reach(positions, rise + sign * DEVIATIONS * error, limit) for sign in (1, 0, -1)
    )
    if nearest.distance * MARGIN < likeliest.distance:
        return None
    if likeliest.at_least:
        return Reach(_in_steps(nearest.distance, step), at_least=True)
    if furthest.at_least or furthest.distance > MARGIN * likeliest.distance:
        return None
    return Reach(_in_steps(likeliest.distance, step), at_least=False)


def _in_steps(distance: float, step: float) -> float:
    return (distance / step + 1e-9) // 1 * step if step else distance
