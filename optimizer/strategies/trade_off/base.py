"""What every strategy for a trade-off has: a model of its shots, and that model's front."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...data import Estimate, History, Shots
from ...space import Array
from ..base import Strategy
from ..grid import GridSearch
from ..random import RandomSearch
from .pareto import non_dominated

if TYPE_CHECKING:
    from .model import TradeOffModel


class TradeOffStrategy(Strategy):
    """The history's cost is the first objective, and its readings hold the others."""

    _models: TradeOffModel | None = None
    _modelled: object = None  # what those were made from

    def tables(self, run: History | None = None) -> list[Shots]:
        """The shots with each objective as their cost, without good ones that lack a reading."""
        run = self.history if run is None else run
        shots, senses = run.shots, list(self.goal.senses.items())
        others = [sign * run.table(name, shots.row)[:, 0] for name, sign in senses[1:]]
        complete = shots.bad | np.isfinite(others).all(axis=0)
        tables = [shots]
        for column in others:
            cost = np.where(shots.bad, np.nan, column)
            tables.append(replace(shots, cost=cost, denoised=cost, deviation=np.zeros(len(cost))))
        return [table[complete] for table in tables]

    def models(self) -> TradeOffModel | None:
        """None before a good shot with every objective."""
        from .model import TradeOffModel

        state = len(self.history), self.cube, self.context
        if state != self._modelled and not (tables := self.tables())[0].bad.all():
            self._models = TradeOffModel(self.cube, tables, self._earlier_models(), self.context)
            self._modelled = state
        return self._models

    def _earlier_models(self) -> TradeOffModel | None:
        """Those from which the next fit starts."""
        return self._models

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
        """A balanced point of the front."""
        models = self.models()
        return models.processes[0].estimate(models.balanced) if models else super().best()

    def noise(self) -> float:
        """Of the first objective, at the balanced point."""
        if (models := self.models()) is None:
            return super().noise()
        process = models.processes[0]
        return process.prior.noise_in_cost(process.posterior.mean(models.balanced[None])[0])

    @property
    def scales(self) -> Array:
        return self._models.scales if self._models else super().scales

    def centre(self) -> Array:
        """Of the trust region: each in turn of the shots that measured as not dominated."""
        if self.roams or not len((good := [shots.good() for shots in self.tables()])[0]):
            return self.lowest()
        leaders = non_dominated(np.column_stack([shots.cost for shots in good]))
        return np.asarray(good[0].x[leaders[self.history.begun % len(leaders)]])


class RandomTradeOff(TradeOffStrategy, RandomSearch):
    """Random shots, and the front of their model."""


class GridTradeOff(TradeOffStrategy, GridSearch):
    """A scan, and the front of its model."""
