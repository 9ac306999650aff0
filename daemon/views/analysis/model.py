"""The report's model, for which context is further columns beside the knobs."""

from dataclasses import dataclass

import numpy as np

from shotloop.daemon.views.common.theme import Array
from shotloop.optimizer import Parameter, Space, Surrogate


@dataclass(frozen=True)
class Sample:
    """The shots that models are fitted to, in order. A bad shot's cost is NaN."""

    space: Space
    present: Array
    """The context of the latest shot."""
    numbers: Array
    points: Array
    cost: Array
    stated: Array
    usual: Array
    """The good shots whose cost is not far off the scale."""
    context: Array
    """A column from 0 to 1 for each reading that is context."""

    def fit(self, rows: Array | slice = slice(None)) -> "Model":
        extra = [Parameter(f"(context {n})", 0, 1) for n in range(len(self.present))]
        space = Space([*self.space.parameters, *extra], self.space.constraints)
        points = np.hstack([self.points[rows], self.context[rows]])
        settings = [space.values(vector) for vector in space.from_unit(points)]
        return Model(Surrogate(space, settings, self.cost[rows], self.stated[rows]), self.present)


@dataclass(frozen=True)
class Model:
    """Takes rows of the knobs' unit cube, and speaks of the present unless it is told otherwise."""

    surrogate: Surrogate
    present: Array

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The cost without noise, and the deviation of that estimate."""
        return self.surrogate.predict(self._with(x, self.present))

    def mean(self, x: Array, shot: Array | None = None, context: Array | None = None) -> Array:
        return self.surrogate.mean(
            self._with(x, self.present if context is None else context), shot
        )

    def bad_probability(self, x: Array) -> Array:
        return self.surrogate.bad_probability(self._with(x, self.present))

    @staticmethod
    def _with(x: Array, context: Array) -> Array:
        x = np.atleast_2d(x)
        return np.hstack([x, np.broadcast_to(context, (len(x), context.shape[-1]))])


def unit_context(columns: list[Array], shots: int) -> Array:
    """Each that varies, scaled from 0 to 1. What was not read is filled in from its neighbours."""
    scaled = []
    for column in columns:
        if len(read := np.flatnonzero(np.abs(column) < 1e30)) and (span := np.ptp(column[read])):
            filled = np.interp(np.arange(shots), read, column[read])
            scaled.append((filled - filled.min()) / span)
    return np.reshape(scaled, (len(scaled), shots)).T
