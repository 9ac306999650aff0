"""A process for each objective, and the front that they expect."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...data import Shots
from ...models.structured_gp.model import FittedGP
from ...space import Array, UnitCube
from ...tuning import TUNING
from .pareto import MARGIN, non_dominated, representatives

POINTS = 16  # of the front, for each objective
_GENERATIONS, _OFFSPRING = 10, 200


class TradeOffModel:
    """The model of one table of shots for each objective. The next starts its fit from this."""

    def __init__(
        self, cube: UnitCube, tables: list[Shots], earlier: TradeOffModel | None = None
    ) -> None:
        self.cube, self.shots = cube, tables[0]
        self.processes: list[FittedGP] = [
            FittedGP(cube, shots, earlier.processes[i] if earlier else None, local=False)
            for i, shots in enumerate(tables)
        ]
        self.measured = self.shots.good().thinned(TUNING.most_fitted).x
        self.scales = np.minimum(np.min([each.scales for each in self.processes], axis=0), 1)

    def costs(self, x: Array, deviations: float = 0.0) -> Array:
        """Each objective's expected cost, raised by so many standard deviations."""
        columns = []
        for process in self.processes:
            at = process.posterior.predict(x)
            columns.append(process.prior.warp.cost(at.mean + deviations * np.sqrt(at.variance)))
        return np.column_stack(columns)

    def is_harmless(self, x: Array) -> Array:
        return np.asarray(self.processes[0].feasibility.excess(x) <= TUNING.harmless_risk)

    @cached_property
    def front(self) -> Array:
        """The settings that are most surely not dominated, in order of the first objective."""
        x = self.search(
            lambda x: self.costs(x, TUNING.wariness),
            self.cube.feasible(self.measured),
            np.random.default_rng(0),
        )
        return np.asarray(x[non_dominated(self.costs(x))])

    def search(self, costs: Callable[[Array], Array], x: Array, rng: np.random.Generator) -> Array:
        """The front of a cheap function, by evolution from these points."""
        for _ in range(_GENERATIONS):
            values = costs(x)
            best = non_dominated(values)
            x = x[best[representatives(gains(values[best]), POINTS * len(self.processes))]]
            parents, mates = x[rng.integers(len(x), size=(2, _OFFSPRING))]
            sizes = 10 ** rng.uniform(-2.5, -1, (_OFFSPRING, 1)) * self.scales
            young = parents + sizes * rng.standard_normal(parents.shape)
            young += rng.uniform(-0.2, 0.5, sizes[:, :1].shape) * (mates - parents)
            young = self.cube.feasible(young, at_least=1)
            kept, x = x, np.vstack([x, young[self.is_harmless(young)]])
        return kept


def gains(front: Array) -> Array:
    """A front's costs as leads over its reference point, in units of its extent."""
    extent = np.ptp(front, axis=0)
    return np.asarray(MARGIN + (front.max(axis=0) - front) / np.where(extent > 0, extent, 1))
