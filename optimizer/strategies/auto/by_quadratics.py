"""The quadratics lead the search while they foresee new shots better than the process does."""

from __future__ import annotations

import copy

import numpy as np

from ...data import Estimate, Shots
from ...models.quadratic_ensemble import QuadraticEnsemble
from ...models.structured_gp.model import FittedGP
from ...space import Array
from ...tuning import TUNING

_FEWEST, _MOST = 8, 30  # scored shots
_HELD_OUT = 20
_RISK = 0.03  # of a bad shot


class QuadraticSearch:
    """The ensemble and its score as of one model, with its optimum and its shots."""

    def __init__(self, model: FittedGP, seed: int) -> None:
        self.model, self._seed = model, seed
        self.leads = False
        self._leads_by = np.empty(0)  # for each shot, ln(the process's error / the ensemble's)
        self._begin()

    @classmethod
    def of(cls, model: FittedGP, seed: int) -> QuadraticSearch:
        """A rebuilt optimiser has no scores, so it makes them on its last shots."""
        shots, good = model.shots, model.shots.good()
        if len(good) < TUNING.quadratics_from + _HELD_OUT:
            return cls(model, seed)
        return cls(FittedGP(model.cube, shots[shots.row < good.row[-_HELD_OUT]]), seed).after(model)

    def _begin(self) -> None:
        self._begun_at = len(self.model.shots)
        rng = np.random.default_rng([self._seed, self._begun_at])
        self._ensemble = QuadraticEnsemble(self.model, rng)

    def after(self, model: FittedGP) -> QuadraticSearch:
        """A successor, which scores both on the new shots and only then learns them."""
        new = model.shots[model.shots.row > self.model.shots.row[-1]].good()[-_MOST:]
        successor = copy.copy(self)
        successor.model = model
        # It holds only so many shots, so if it is behind by then it will stay behind.
        beaten = len(self._leads_by) and len(self.model.shots) > 2 * TUNING.quadratic_shots
        if not len(new) or (beaten and not self.leads):
            return successor
        successor._score(new, self.model)
        if len(model.shots) > 2 * self._begun_at:  # the units have gone stale
            successor._begin()
        else:
            successor._ensemble = copy.copy(self._ensemble)
            successor._ensemble.learn(model, len(new))
        return successor

    def _score(self, new: Shots, before: FittedGP) -> None:
        predicted = np.array([before.predict(new.x)[0], self._ensemble.predict(new.x)])
        errors = np.abs(predicted - new.cost) + 0.3 * self._ensemble.noise(self._ensemble.bottom)
        self._leads_by = np.append(self._leads_by, np.log(errors[0] / errors[1]))[-_MOST:]
        needed = TUNING.quadratic_evidence * (-1 if self.leads else 1)
        leads = self._leads_by - TUNING.quadratic_margin
        significant = leads.sum() > needed * leads.std() * np.sqrt(len(leads))
        self.leads = bool(len(leads) >= _FEWEST and significant)

    def optimum(self) -> Array:
        """A damped Newton step from the shot that the ensemble likes best."""
        x = self._lowest(self._ensemble.shots.x)
        return self._lowest(self._newton_steps(x, np.linspace(0, 1, 5)))

    def estimate(self) -> Estimate:
        x, cost, uncertainty = self.model.estimate(self.optimum())
        own = float(self._ensemble.predict(x[None])[0])
        return Estimate(x, own, float(np.hypot(uncertainty, (cost - own) / 2)))

    def shot(self, turn: int) -> Array | None:
        """Thompson sampling: one member's step, as far as the others expect a clear rise.

        None near a cliff, as bad shots teach the ensemble nothing and it would try again.
        """
        ensemble, x = self._ensemble, self.optimum()
        way = self._newton_steps(x, np.geomspace(0.1, 3, 12), turn % TUNING.quadratics)
        (cost,) = ensemble.predict(x[None])
        rise = max(TUNING.rise * (cost - ensemble.bottom), TUNING.rise_noise * ensemble.noise(cost))
        way = way[: max(np.count_nonzero(ensemble.predict(way) < cost + rise), 1)]
        return None if self.model.feasibility.excess(way).max() > _RISK else np.asarray(way[-1])

    def _lowest(self, x: Array) -> Array:
        model, x = self.model, self.model.cube.snap(x)
        levels = model.prior.warp.level(self._ensemble.predict(x))
        return np.asarray(x[model.judged(x, levels).argmin()])

    def _newton_steps(self, x: Array, shares: Array, member: int | None = None) -> Array:
        """Points along one member's step or their mean's, damped by how much they disagree."""
        cube, units = self.model.cube, self._ensemble.units
        gradients, hessians = self._ensemble.derivatives(x)
        gradient, hessian = gradients.mean(axis=0), hessians.mean(axis=0)
        if member is not None:
            gradient, hessian = gradients[member], (hessian + hessians[member]) / 2
        hessian += TUNING.quadratic_damping * np.sqrt(gradients.var(axis=0).mean()) * np.eye(len(x))

        def solved(moving: Array, slopes: Array) -> Array:
            steps = np.zeros_like(slopes)
            block = hessian[np.ix_(moving, moving)]
            steps[:, moving] = -np.linalg.lstsq(block, slopes[:, moving].T)[0].T
            return np.asarray(steps * units)

        moving = cube.numeric & np.where(gradient > 0, x > cube.low, x < cube.high)
        wanted = x + solved(moving, np.outer(shares, gradient))
        # Rounding to a grid would climb a stiff direction, so the other knobs make up for it.
        rounding = (cube.snap(wanted) - wanted) * ~cube.continuous
        return cube.snap(wanted + solved(moving & cube.continuous, rounding / units @ hessian))
