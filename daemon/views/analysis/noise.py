"""One shot's scatter at a given setting. Noise often grows with the signal."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from shotloop.daemon.views.analysis.validation import CrossValidation, setting_labels
from shotloop.daemon.views.common.theme import Array

SAME_LEVEL = 0.2  # of the range of the costs
LONGEST_GAP = 20  # shots between repeats, beyond which drift would pass for noise
FEWEST_REPEATS = 3
FEWEST_RESIDUALS = 15
_TAIL = 0.01  # of the chance that the truth lies beyond each end of the interval


class Noise(NamedTuple):
    """A standard deviation, and its 98% interval."""

    size: float
    low: float
    high: float
    shots: int
    from_repeats: bool
    """Otherwise it comes from the errors of prediction, which hold the model's own too."""


class NoiseEstimator:
    def __init__(
        self, numbers: Array, points: Array, costs: Array, validation: CrossValidation | None
    ) -> None:
        """`points` include the context, so that only shots in the same context are repeats."""
        self._validation = validation
        self._window = SAME_LEVEL * float(np.ptp(costs)) if len(costs) else 0.0
        labels = setting_labels(points)
        order = np.lexsort((numbers, labels))
        breaks = (np.diff(labels[order]) != 0) | (np.diff(numbers[order]) > LONGEST_GAP)
        groups, costs = np.cumsum(np.r_[False, breaks])[: len(order)], costs[order]
        self._counts = np.bincount(groups)
        self._means = np.bincount(groups, costs) / self._counts
        self._squares = np.bincount(groups, (costs - self._means[groups]) ** 2)

    def at(self, point: Array, level: float) -> Noise | None:
        """At a setting that has this cost. None if the shots are too few to tell."""
        found = filter(None, [self._of_repeats(level), self._of_residuals(point, level)])
        return min(found, key=lambda noise: noise.size, default=None)

    def _of_repeats(self, level: float) -> Noise | None:
        errors = np.sqrt(self._squares) / self._counts
        alike = (self._counts > 1) & (np.abs(self._means - level) <= self._window + 2 * errors)
        if (freedom := int((self._counts[alike] - 1).sum())) < FEWEST_REPEATS:
            return None
        size = float(np.sqrt(self._squares[alike].sum() / freedom))
        return Noise(size, *_interval(size, freedom), int(self._counts[alike].sum()), True)

    def _of_residuals(self, point: Array, level: float) -> Noise | None:
        """From the shots nearest in setting or those nearest in cost, whichever bound it better."""
        if (checked := self._validation) is None or len(checked) < FEWEST_RESIDUALS:
            return None
        by_level = np.argsort(np.abs(checked.predicted - level))
        found = []
        for order, count in ((checked.by_distance(point), 0), (by_level, len(checked) // 5)):
            residuals = checked.residuals[order[: max(count, FEWEST_RESIDUALS)]]
            size, shots = float(residuals.std(ddof=1)), len(residuals)
            found.append(Noise(size, 0.0, _interval(size, shots - 1)[1], shots, False))
        return min(found, key=lambda noise: noise.high)


def _interval(size: float, freedom: int) -> tuple[float, float]:
    low, high = size * np.sqrt(freedom / chdtri(freedom, [_TAIL, 1 - _TAIL]))
    return float(low), float(high)
