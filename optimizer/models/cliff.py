"""A plane before the edge where a reading jumps past its limit.

A smooth model rounds such an edge off, and the search then keeps falling over it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..space import Array

_FEWEST_WITHIN = 5  # shots
_FEWEST_FALLS = 2  # one alone may be a glitch
_MOST_FALLS = 8  # the latest, as an edge may be curved
_JUMP = 3.0  # times the range of the readings within the limit
_ADVANCE = 0.3  # the share of the way to the falls that shots may go, until there is another
_STANDOFF = 0.008  # share of a range, for each further fall


class Cliff(NamedTuple):
    """Beyond it, `x @ normal - edge` is positive. Shots may go further by `advance`."""

    normal: Array
    edge: float
    advance: float


def find_cliff(x: Array, excess: Array, lengths: Array) -> Cliff | None:
    """None unless the excess has jumped, and a plane parts the shots where it did from the rest."""
    fell = excess > 0
    if fell.sum() < _FEWEST_FALLS or (~fell).sum() < _FEWEST_WITHIN:
        return None
    seen, room = np.ptp(excess[~fell]), -excess[~fell].max()
    if room < seen / 2 or excess[fell].min() + room < _JUMP * seen:
        return None
    within, falls = x[~fell], x[fell][-_MOST_FALLS:]
    normal = _widest_gap(within / lengths, falls / lengths) / lengths
    heights = within @ normal
    if (gap := float((falls @ normal).min() - heights.max())) <= 1e-9:
        return None
    further = len(falls) - _FEWEST_FALLS
    standoff = _STANDOFF * further * float(np.linalg.norm(normal))
    edge = max(heights.max() - standoff, np.quantile(heights, 0.25)) + 1e-9
    return Cliff(normal, float(edge), 0 if further else _ADVANCE * gap)


def _widest_gap(a: Array, b: Array) -> Array:
    """The unit vector between the nearest points of two convex hulls, as of a linear SVM."""
    from scipy.optimize import nnls

    # The weights of each set add up to 1, which two heavy rows enforce.
    sums = 1e3 * np.repeat(np.eye(2), [len(a), len(b)], axis=1)
    points = np.vstack([a[0] - a, b - a[0]]).T
    target = np.r_[np.zeros(len(points)), 1e3, 1e3]
    way = points @ nnls(np.vstack([points, sums]), target, maxiter=30 * len(sums.T))[0]
    return np.asarray(way / (np.linalg.norm(way) + 1e-300))
