"""The net ensemble against the Gaussian process, scored on shots that neither had seen."""

from __future__ import annotations

from collections import deque

import numpy as np

from ...models.structured_gp.model import FittedGP
from ...models.structured_gp.residual_nets import MEMBERS, ResidualNets
from ...space import Array

_WINDOW = 100  # shots that count towards the score
_FEWEST = 20
_REACH = 0.05  # of the corrected optimum from the process's, in each column


class PrequentialSelector:
    """Trains the nets, and says whether they have earned the lead."""

    def __init__(self, model: FittedGP, rng: np.random.Generator) -> None:
        self.nets = ResidualNets(model, int(rng.integers(2**31)))
        self.nets.learn(model, rng)
        self._model = model
        self.errors: deque[Array] = deque(maxlen=_WINDOW)  # the process's, then the ensemble's

    def update(self, model: FittedGP, rng: np.random.Generator) -> None:
        """Score both on the new shots, and only then let the ensemble learn them."""
        before = self._model
        new = model.shots[model.shots.row > before.shots.row[-1]].good()[-_WINDOW // 4 :]
        if len(new):
            alone = before.posterior.mean(new.x)
            predicted = np.array([alone, alone + self.nets.correction(new.x)])
            errors = np.abs(predicted - before.prior.warp.level(new.cost)).T
            # Only shots that are predicted below the 60th percentile count: the peak matters.
            promising = predicted.min(axis=0) <= np.quantile(before.posterior.levels, 0.6)
            self.errors.extend(errors[promising])
        self._model = model
        self.nets.learn(model, rng)

    @property
    def nets_lead(self) -> bool:
        """Whether its errors are smaller, by two standard errors."""
        if len(self.errors) < _FEWEST:
            return False
        errors = np.array(self.errors)
        process, ensemble = np.minimum(errors, np.quantile(errors, 0.95)).T
        lead = process - ensemble
        return bool(lead.mean() > 2 * lead.std() / np.sqrt(len(lead)))

    def optimum(self, model: FittedGP, member: int | None = None) -> Array:
        """As corrected by the ensemble's mean or, for Thompson sampling, by one member."""
        cube, start = model.cube, model.optimum
        which = None if member is None else member % MEMBERS

        def level(x: Array) -> tuple[float, Array]:
            (value, gradient), (more, steeper) = (
                model.upper_bound(x),
                self.nets.slope(x, which),
            )
            return value + more, gradient + steeper

        end = model.descend(level, start, cube.box(start, _REACH * model.scales), cube.continuous)
        way = cube.feasible(start + np.linspace(0, 1, 9)[:, None] * (end - start))
        return model.surest_of(way, self.nets.correction(way, which))
