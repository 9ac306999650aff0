"""A shot's noise as a function of its cost. In a lab it mostly grows with the signal."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

_MOST_LEVELS, _SHOTS_A_LEVEL = 5, 30
_WITHIN_ONE_DEVIATION = 0.68
_WIDENINGS = np.geomspace(1, 100, 100)


class Noise:
    """Starts from a fit's residuals, which give the trend but are too small."""

    def __init__(self, fitted: Array, residuals: Array) -> None:
        count = np.clip(len(fitted) // _SHOTS_A_LEVEL, 1, _MOST_LEVELS)
        levels = np.array_split(np.argsort(fitted), count)
        self._costs = np.array([np.median(fitted[level]) for level in levels])
        self._deviations = np.array(
            [np.quantile(np.abs(residuals[level]), _WITHIN_ONE_DEVIATION) for level in levels]
        )

    def at(self, cost: ArrayLike) -> Array:
        return np.asarray(np.interp(np.asarray(cost, float), self._costs, self._deviations))

    def widen(self, costs: Array, predicted: Array, uncertainties: Array) -> None:
        """Until, with the model's own uncertainty, it covers shots that the model never saw."""
        expected = np.hypot(uncertainties, _WIDENINGS[:, None] * self.at(predicted))
        covered = np.mean(np.abs(costs - predicted) <= expected, axis=1)
        self._deviations *= _WIDENINGS[
            np.argmax(covered >= min(_WITHIN_ONE_DEVIATION, covered[-1]))
        ]
