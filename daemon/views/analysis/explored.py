"""The part of the space that the shots covered, beyond which the model knows nothing."""

import numpy as np

from shotloop.daemon.views.analysis.model import Model
from shotloop.daemon.views.common.theme import Array
from shotloop.optimizer import Space

CHANCE_OF_A_CLIFF = 1e-3


class Explored:
    """The model around the best setting, and where the shots let it speak. In the unit cube."""

    def __init__(
        self,
        model: Model,
        space: Space,
        centre: Array,
        good: Array,
        bad: Array,
        limits: list[Model],
    ) -> None:
        """`limits` are models of how far each limit is exceeded."""
        self._limits = limits
        self.model, self.space, self.centre = model, space, centre
        self.good_low = np.minimum(good.min(axis=0), centre)
        self.good_high = np.maximum(good.max(axis=0), centre)
        rate = len(bad) / (len(good) + len(bad))
        self.low = np.clip(-_cliff(-self.good_low, -bad, rate), 0, 1)
        self.high = np.clip(_cliff(self.good_high, bad, rate), 0, 1)
        self.cliffs = (self.low < self.good_low) | (self.high > self.good_high)

    def moved(self, changes: dict[int, Array]) -> Array:
        x = np.tile(self.centre, (len(next(iter(changes.values()))), 1))
        for column, positions in changes.items():
            x[:, column] = positions
        return x

    def allowed(self, x: Array) -> Array:
        """Whether each point meets the constraints, but for rounding."""
        region = self.space.region
        slack = 1e-9 * (np.abs(region.rows) @ region.width)
        return np.asarray((region.excess(self.space.from_unit(x)) <= slack).all(axis=1))

    def may_cross(self, x: Array) -> Array:
        """Whether a limit lies within a deviation, and nearer than at the best setting."""
        both = np.vstack([self.centre, x])
        highs = (np.add(*limit.predict(both)) for limit in self._limits)
        past = [high[1:] > max(high[0], 0) for high in highs]
        return np.asarray(np.any([np.zeros(len(x), bool), *past], axis=0))

    def past_a_cliff(self, x: Array) -> Array:
        beyond = (x < self.good_low - 1e-9) | (x > self.good_high + 1e-9)
        return np.asarray((beyond & self.cliffs).any(axis=1))

    def is_bad(self, x: Array) -> Array:
        return np.asarray(self.past_a_cliff(x) | (self.model.bad_probability(x) > 0.5))


def _cliff(last_good: Array, bad: Array, rate: float) -> Array:
    """The far end of each column's shots, counting bad ones only where they cannot be chance.

    The model misses a cliff along a parameter that does not otherwise affect the cost.
    """
    chance = rate ** (bad > last_good).sum(axis=0)
    return np.where(chance < CHANCE_OF_A_CLIFF, bad.max(axis=0, initial=-np.inf), last_good)
