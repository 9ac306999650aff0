"""The best that the run has done reliably: a known setting, and what to expect of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shotloop.daemon.run.finding import Seen

# Shares of the signal, which is the gap between a good setting's cost and a poor one's.
DRIFT_SHARE = 0.2
COLLAPSE_SHARE = 0.7
# A run that began near its optimum has seen a small gap. Losing that is only a collapse if it
# is also this share of the cost itself.
COLLAPSE_SHARE_OF_COST = 0.2
# In the unit cube. Settings this close count as neighbours, however tightly the run converged.
SMALLEST_RADIUS = 0.02


@dataclass(frozen=True)
class Baseline:
    """A good shot, with the median cost and the scatter of the shots around it.

    Neighbours are chosen by position and not by cost, so one lucky shot sets no expectation.
    """

    shot: Seen
    expected: float
    scatter: float
    neighbours: int
    radius: float
    poor: float

    @property
    def collapse(self) -> float:
        """The shortfall at which the signal counts as gone."""
        return max(
            COLLAPSE_SHARE * (self.poor - self.expected),
            COLLAPSE_SHARE_OF_COST * abs(self.expected),
            2 * self.scatter,
        )

    @property
    def drift(self) -> float:
        """The smallest shortfall worth reporting."""
        return max(self.collapse * DRIFT_SHARE / COLLAPSE_SHARE, self.scatter)

    def distance(self, shot: Seen) -> float:
        offset = shot.point - self.shot.point
        return math.sqrt(offset @ offset)

    def yields_to(self, other: "Baseline") -> bool:
        """Whether the other is better, or about as good and better founded."""
        allowance = self.drift if other.neighbours > self.neighbours else 0.0
        return other.expected <= self.expected + allowance


def find_baseline(shots: Sequence[Seen], poor: float) -> Baseline | None:
    """The best neighbourhood, a quarter of these shots; None if bad shots spoil every one."""
    size = len(shots) // 4
    points = np.array([shot.point for shot in shots])
    costs = np.array([shot.cost for shot in shots])
    centres = np.argsort(costs)[:size]
    distances = np.linalg.norm(points[centres, None] - points, axis=2)
    around = np.argsort(distances, axis=1)[:, :size]
    medians = np.sort(costs[around], axis=1)[:, size // 2]
    members = around[np.argmin(medians)]
    expected = float(medians.min())
    if math.isinf(expected):
        return None

    # The reference is the most central of the members that did as well as expected.
    good = members[costs[members] <= expected]
    spans = np.linalg.norm(points[good, None] - points[members], axis=2)
    central = np.argmin(spans.sum(axis=1))
    radius = max(float(np.sort(spans[central])[size * 3 // 4]), SMALLEST_RADIUS)
    return Baseline(shots[good[central]], expected, scatter(costs[members]), size, radius, poor)


def scatter(costs: Sequence[float] | np.ndarray) -> float:
    """A standard deviation of the good shots that an outlier at either end does not inflate."""
    ordered = sorted(float(cost) for cost in costs if cost < math.inf)
    if len(ordered) < 2:
        return 0.0
    cut = len(ordered) // 6
    # Nearly the 16th and 84th percentiles, which lie two standard deviations apart.
    return (ordered[-1 - cut] - ordered[cut]) / 2
