"""What every strategy for a trade-off has: a model of its shots, and that model's front."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...data import Estimate, Shots
from ...space import Array
from ..base import Strategy
from ..grid import GridSearch
from ..random import RandomSearch

if TYPE_CHECKING:
    from .model import TradeOffModel


class TradeOffStrategy(Strategy):
    # As with one objective, only suggestions move the kept model.
    _kept_models: TradeOffModel | None = None
    _latest_models: TradeOffModel | None = None

    def tables(self) -> list[Shots]:
        """The shots with each objective as their cost, without good ones that lack a reading."""
        shots, senses = self.history.shots, list(self.goal.senses.items())
        others = [sign * self.history.table(name, shots.row)[:, 0] for name, sign in senses[1:]]
        complete = shots.bad | np.isfinite(others).all(axis=0)
        tables = [shots]
        for column in others:
            cost = np.where(shots.bad, np.nan, column)
            tables.append(replace(shots, cost=cost, denoised=cost, deviation=np.zeros(len(cost))))
        return [table[complete] for table in tables]

    def models(self) -> TradeOffModel | None:
        """None before a good shot with every objective."""
        from .model import TradeOffModel

        latest, kept, tables = self._latest_models, self._kept_models, self.tables()
        if tables[0].bad.all():
            return None
        if not (latest and latest.cube is self.cube and len(latest.shots) == len(tables[0])):
            self._latest_models = latest = TradeOffModel(self.cube, tables, kept)
        return latest

    def front(self) -> list[tuple[Estimate, dict[str, float]]]:
        """Each point with its objectives as they are read, from the best in the first one on."""
        if (models := self.models()) is None:
            return []
        return [(models.processes[0].estimate(x), self.expected(x)) for x in models.front]

    def expected(self, x: Array) -> dict[str, float]:
        """The objectives at a point, as they are read."""
        if (models := self.models()) is None:
            return {}
        objectives = models.costs(x[None])[0] * list(self.goal.senses.values())
        return dict(zip(self.goal.senses, objectives.tolist(), strict=True))

    def best(self) -> Estimate:
        """The point of the front that dominates most by itself."""
        from .model import gains

        if (models := self.models()) is None:
            return super().best()
        balanced = gains(models.costs(models.front)).prod(axis=1).argmax()
        return models.processes[0].estimate(models.front[balanced])


class RandomTradeOff(TradeOffStrategy, RandomSearch):
    """Random shots, and the front of their model."""


class GridTradeOff(TradeOffStrategy, GridSearch):
    """A scan, and the front of its model."""
