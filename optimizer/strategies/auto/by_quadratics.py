"""The quadratics lead the search while they foresee new shots better than the process does."""

from __future__ import annotations

from collections import deque

import numpy as np

from ...data import Estimate, Shots
from ...models.quadratic_ensemble import QuadraticEnsemble
from ...models.structured_gp.model import FittedGP
from ...space import Array
from ...tuning import TUNING

_FEWEST, _MOST = 8, 30  # scored shots
_HELD_OUT = 20


class QuadraticSearch:
    """Trains and scores the ensemble, and gives its optimum and its shots."""

    def __init__(self, model: FittedGP, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._leads_by: deque[float] = deque(maxlen=_MOST)
        self.leads, self.model = False, model
        good = model.shots.good()
        if len(good) >= TUNING.quadratics_from + _HELD_OUT:
            # A rebuilt optimiser has no scores, so it makes them on its last shots.
            self.model = FittedGP(model.cube, model.shots[model.shots.row < good.row[-_HELD_OUT]])
        self._begin()
        self.update(model)

    def _begin(self) -> None:
        self._ensemble = QuadraticEnsemble(self.model, self._rng)
        self._begun_at = len(self.model.shots)

    def update(self, model: FittedGP) -> None:
        """Score both on the new shots, and only then let the ensemble learn them."""
        new = model.shots[model.shots.row > self.model.shots.row[-1]].good()[-_MOST:]
        beaten = len(self._leads_by) >= _FEWEST and not self.leads
        # It holds only so many shots, so if it is behind by then it will stay behind.
        if not len(new) or (beaten and len(model.shots) > 2 * TUNING.quadratic_shots):
            return
        self._score(new)
        self.model = model
        if len(model.shots) > 2 * self._begun_at:  # the units have gone stale
            self._begin()
        else:
            self._ensemble.learn(model, len(new))

    def _score(self, new: Shots) -> None:
        predicted = [self.model.predict(new.x)[0], self._ensemble.predict(new.x)]
        errors = np.abs(predicted - new.cost) + 0.3 * self._ensemble.noise(self._ensemble.bottom)
        self._leads_by.extend(np.log(errors[0] / errors[1]))
        needed = TUNING.quadratic_evidence * (-1 if self.leads else 1)
        leads = np.array(self._leads_by) - TUNING.quadratic_margin
        significant = leads.sum() > needed * leads.std() * np.sqrt(len(leads))
        self.leads = bool(len(leads) >= _FEWEST and significant)

    def optimum(self, model: FittedGP) -> Array:
        """A damped Newton step from the shot that the ensemble likes best."""
        x = self._lowest(model, self._ensemble.shots.x)
        step = self._newton_step(model, x, None)
        return self._lowest(model, x + np.linspace(0, 1, 5)[:, None] * step)

    def estimate(self, model: FittedGP) -> Estimate:
        x, cost, uncertainty = model.estimate(self.optimum(model))
        own = float(self._ensemble.predict(x[None])[0])
        return Estimate(x, own, float(np.hypot(uncertainty, (cost - own) / 2)))

    def shot(self, model: FittedGP, rng: np.random.Generator) -> Array:
        """Thompson sampling: one member's step, as far as the others expect a clear rise."""
        ensemble, x = self._ensemble, self.optimum(model)
        step = self._newton_step(model, x, int(rng.integers(TUNING.quadratics)))
        way = model.cube.for_shots.feasible(x + np.geomspace(0.1, 3, 12)[:, None] * step)
        (cost,) = ensemble.predict(x[None])
        rise = max(TUNING.rise * (cost - ensemble.bottom), TUNING.rise_noise * ensemble.noise(cost))
        safe = model.feasibility.excess(way) <= TUNING.harmless_risk
        fits = safe & (ensemble.predict(way) < cost + rise)
        distances = np.linalg.norm((way - x) / ensemble.units, axis=1)
        return np.asarray(way[np.where(fits, distances, -distances).argmax()])

    def _lowest(self, model: FittedGP, x: Array) -> Array:
        x = model.cube.feasible(x)
        return np.asarray(
            x[model.judged(x, model.prior.warp.level(self._ensemble.predict(x))).argmin()]
        )

    def _newton_step(self, model: FittedGP, x: Array, member: int | None) -> Array:
        """Of one member or of their mean, damped by how much their gradients disagree."""
        cube, (gradients, hessians) = model.cube, self._ensemble.derivatives(x)
        gradient, hessian = gradients.mean(axis=0), hessians.mean(axis=0)
        if member is not None:
            gradient, hessian = gradients[member], (hessian + hessians[member]) / 2
        hessian += TUNING.quadratic_damping * np.sqrt(gradients.var(axis=0).mean()) * np.eye(len(x))
        moving = cube.continuous & np.where(gradient > 0, x > cube.low, x < cube.high)
        step = np.zeros(len(x))
        step[moving] = -np.linalg.lstsq(hessian[np.ix_(moving, moving)], gradient[moving])[0]
        return np.asarray(step * self._ensemble.units)
