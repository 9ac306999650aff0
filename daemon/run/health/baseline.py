"""The best that the run has done reliably: a known setting, and what to expect of it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.run.health import thresholds as t
from shotloop.daemon.run.health.finding import Sample


@dataclass(frozen=True)
class Baseline:
    """A good shot, with the median cost and the scatter of the shots around it.

    Neighbours are chosen by position and not by cost, so one lucky shot sets no expectation.
    `poor` and `worst` are the costs that the run's poorer shots commonly, and at worst, gave.
    `explored` says whether those shots ranged over most of the space.
    """

    shot: Sample
    expected: float
    scatter: float
    neighbours: int
    radius: float
    poor: float
    worst: float
    explored: bool

    @cached_property
    def collapse(self) -> float:
        """The shortfall at which the signal counts as gone."""
        signal = self.poor - self.expected
        clear = signal > max(t.BAND * self.scatter, t.SMALLEST_CHANGE * abs(self.expected))
        if self.explored and clear and self.worst - self.poor < t.FLOOR_SHARE * signal:
            least = 0.0  # the poor costs are the no-signal floor
        elif self.poor < -self.expected:
            least = t.COLLAPSE_WITHOUT_FLOOR * -self.expected
        elif self.explored:
            least = max(
                t.COLLAPSE_WITHOUT_FLOOR * self.expected,
                t.COLLAPSE_SHARE * (self.worst - self.expected),
            )
        else:  # a loss, which has no natural scale until poor settings have been tried
            least = t.COLLAPSE_OF_A_LOSS * (self.worst or 1)  # all zeros: a count
        return max(t.COLLAPSE_SHARE * signal, least, 2 * self.scatter)

    @cached_property
    def drift(self) -> float:
        """The smallest shortfall worth reporting."""
        signal = self.poor - self.expected
        return max(t.DRIFT_SHARE * signal, t.SMALLEST_CHANGE * abs(self.expected), self.scatter)

    def distance(self, shot: Sample) -> float:
        offset = shot.point - self.shot.point
        return math.sqrt(offset @ offset)

    def yields_to(self, other: "Baseline") -> bool:
        """Whether the other is better, or about as good and better founded."""
        allowance = self.drift if other.neighbours > self.neighbours else 0.0
        return other.expected < self.expected + allowance


def find_baseline(
    shots: Sequence[Sample], poor: float, worst: float, explored: bool
) -> Baseline | None:
    """The best neighbourhood, a quarter of these shots; None if bad shots spoil every one."""
    size = len(shots) // 4
    points = np.array([shot.point for shot in shots])
    costs = np.array([shot.cost for shot in shots])
    distances = _distances(points)
    around = np.argsort(distances[np.argsort(costs)[:size]], axis=1)[:, :size]
    medians = np.sort(costs[around], axis=1)[:, size // 2]
    members = around[np.argmin(medians)]
    expected = float(medians.min())
    if math.isinf(expected):
        return None

    # The reference is the most central of the members that did as well as expected.
    good = members[costs[members] <= expected]
    spans = distances[good][:, members]
    central = np.argmin(spans.sum(axis=1))
    radius = max(float(np.sort(spans[central])[size * 3 // 4]), 2 * t.SAME_SETTING)
    spread = scatter(costs[members].tolist())
    return Baseline(shots[good[central]], expected, spread, size, radius, poor, worst, explored)


def _distances(points: NDArray[np.float64]) -> NDArray[np.float64]:
    # Not a matrix product, for which BLAS would wake its threads between two shots.
    products: NDArray[np.float64] = np.einsum("ik,jk->ij", points, points)
    squares = products.diagonal()
    return np.sqrt(np.abs(squares[:, None] + squares - 2 * products))


def scatter(costs: Sequence[float]) -> float:
    """A standard deviation of the good shots that an outlier at either end does not inflate."""
    ordered = sorted(costs)
    del ordered[bisect_left(ordered, math.inf) :]
    if len(ordered) < 2:
        return 0.0
    cut = len(ordered) // 6
    # Nearly the 16th and 84th percentiles, which lie two standard deviations apart.
    return (ordered[-1 - cut] - ordered[cut]) / 2


def span(shots: Sequence[Sample]) -> float:
    """The share of a knob's range that these settings cover, on average."""
    return float(np.ptp([shot.point for shot in shots], axis=0).mean())
