"""The net ensemble against the Gaussian process, scored on shots that neither had seen."""

from __future__ import annotations

from collections import deque

import numpy as np

from ..models.ensemble import MEMBERS, Ensemble
from ..models.landscape import Landscape
from ..parameters import Array

_WINDOW = 100  # shots that count towards the score
_FEWEST = 20
_REACH = 0.05  # of the corrected optimum from the process's, in each column


class Contest:
    def __init__(self, landscape: Landscape, rng: np.random.Generator) -> None:
        self.ensemble = Ensemble(landscape, int(rng.integers(2**31)))
        self.ensemble.learn(landscape, rng)
        self._landscape = landscape
        self.errors: deque[Array] = deque(maxlen=_WINDOW)  # the process's, then the ensemble's

    def update(self, landscape: Landscape, rng: np.random.Generator) -> None:
        """Score both on the new shots, and only then let the ensemble learn them."""
        before = self._landscape
        new = landscape.shots[len(before.shots) :].good()[-_WINDOW // 4 :]
        if len(new):
            alone = before.posterior.mean(new.x)
            predicted = np.array([alone, alone + self.ensemble.correction(new.x)])
            errors = np.abs(predicted - before.bowl.warp.height(new.cost)).T
            # Knowing the floor well is no reason to be trusted with the peak.
            promising = predicted.min(axis=0) <= np.quantile(before.posterior.heights, 0.6)
            self.errors.extend(errors[promising])
        self._landscape = landscape
        self.ensemble.learn(landscape, rng)

    @property
    def ensemble_leads(self) -> bool:
        """Whether its errors are smaller, by two standard errors."""
        if len(self.errors) < _FEWEST:
            return False
        errors = np.array(self.errors)
        process, ensemble = np.minimum(errors, np.quantile(errors, 0.95)).T
        lead = process - ensemble
        return bool(lead.mean() > 2 * lead.std() / np.sqrt(len(lead)))

    def optimum(self, landscape: Landscape, member: int | None = None) -> Array:
        """As corrected by the ensemble's mean or, for Thompson sampling, by one member."""
        domain, start = landscape.domain, landscape.optimum
        which = None if member is None else member % MEMBERS

        def height(x: Array) -> tuple[float, Array]:
            (value, gradient), (more, steeper) = (
                landscape.wary_height(x),
                self.ensemble.slope(x, which),
            )
            return value + more, gradient + steeper

        end = landscape.descend(height, start, domain.box(start, _REACH), domain.continuous)
        way = domain.feasible(start + np.linspace(0, 1, 9)[:, None] * (end - start))
        return landscape.surest_of(way, self.ensemble.correction(way, which))
