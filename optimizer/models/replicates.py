"""Whether the costs show any signal, judged without a model where that can be done."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..data import Shots
from ..space import Array
from ..tuning import TUNING

_MOST_SHOTS = 2000
MAD = 1.4826  # a normal distribution's deviation, in median absolute deviations


class Replicates:
    """Good shots grouped by setting. Repeats tell noise from structure, which nothing else can."""

    def __init__(self, good: Shots) -> None:
        good = good.thinned(_MOST_SHOTS)
        first, group = good.settings()
        self.x, self.counts = good.x[first], np.bincount(group)
        self.means = np.bincount(group, good.cost) / self.counts
        self.freedom = len(good) - len(first)
        self.noise = float(
            np.sqrt(np.sum((good.cost - self.means[group]) ** 2) / max(self.freedom, 1))
        )
        self.spread = float(self.means.std())
        self.lowest = int(self.means.argmin())
        self.first = int(group[0])

    @cached_property
    def _floor(self) -> tuple[float, float]:
        """The usual cost and its scatter. Where most costs tie, as counts do, repeats give that."""
        median = float(np.median(self.means))
        return median, MAD * float(np.median(np.abs(self.means - median))) or self.noise

    def error_of(self, setting: int) -> float:
        """Of that setting's mean, if all the costs' scatter is noise."""
        return max(self._floor[1], self.noise) / float(np.sqrt(self.counts[setting]))

    def lead_of(self, setting: int) -> float:
        """How far its mean lies below the median, in deviations."""
        median, scatter = self._floor
        error = np.hypot(self.error_of(setting), scatter * np.sqrt(2 / len(self.means)))
        return float((median - self.means[setting]) / (error + 1e-300))

    @property
    def stands_out(self) -> bool:
        """Whether the lowest setting lies far below the scatter of the others."""
        median, scatter = self._floor
        lead = (median - self.means[self.lowest]) * np.sqrt(min(self.counts[self.lowest], 2))
        return bool(lead > TUNING.stands_out * scatter * (1 + 6 / len(self.means) ** 1.5))

    @property
    def mostly_tie(self) -> bool:
        """Whether most settings gave the very same cost, as on a dark counter."""
        return bool(np.mean(self.means == self._floor[0]) > 0.5)

    @property
    def exceed_noise(self) -> bool:
        """Whether the settings differ by far more than repeats do."""
        return bool(self.freedom and self.spread > (1.5 + 1.5 / self.freedom) * self.noise)

    @property
    def are_flat(self) -> bool:
        """Whether the settings are known to differ by no more than repeats do."""
        return not self.exceed_noise and bool(self.freedom or not np.ptp(self.means))

    @property
    def rise_outwards(self) -> bool:
        """Whether costs rise with the distance from the lowest setting, by Spearman's test."""
        others = np.arange(len(self.x)) != self.lowest
        distances = np.linalg.norm(self.x[others] - self.x[self.lowest], axis=1)
        count = len(distances)
        if count < 10 or not np.ptp(self.means[others]):
            return False
        ranks = np.argsort(np.argsort([distances, self.means[others]]))
        return bool(np.asarray(np.corrcoef(ranks))[0, 1] * np.sqrt(count - 1) > TUNING.rank_test)

    @property
    def vary_widely(self) -> bool:
        """Whether the costs keep one sign and change by much of their size, as a signal does."""
        low, high = self.means.min(), self.means.max()
        return bool(
            low * high > -0.1 * max(low**2, high**2)
            and high - low > TUNING.wide_change * max(-low, high)
        )


def resolution(costs: Array) -> float:
    """The step between costs that take few values, whose ties would pass for no noise."""
    levels = np.unique(costs)
    return float(np.diff(levels).min()) if 1 < len(levels) < len(costs) / 2 else 0.0
