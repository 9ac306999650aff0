"""The knowledge gradient's heuristic for a formula of readings.

Challengers of the optimum are Gauss-Newton steps for drawn readings and responses. The shot is the
one that most reduces the doubt about the formula there, and is not much worse than it need be.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..models.composite import CompositeModel
from ..space import Array
from ..tuning import READINGS, TUNING


class CompositeAcquisition:
    """Round the composite model's optimum, given the shots that are pending."""

    def __init__(self, model: CompositeModel, waiting: Array, rng: np.random.Generator) -> None:
        self._model, self._rng, self._place = model, rng, model.models.with_context
        self._optimum, self._majorant = model.optimum
        (self._mean,), (variance,) = model.predict(self._optimum[None])
        _, slope, curvature = self._majorant
        self._slope = slope + curvature * (self._mean - self._majorant.readings)
        self._variance = variance
        # What a unit of each reading's variance costs, and each process's share of that.
        self._plans = []
        for block, weights in model.split(self._slope**2 + curvature**2 * variance):
            gp = block.gp
            if (weight := weights @ gp.variances) > 0:
                noise = float(np.exp(weights * gp.variances @ np.log(gp.noises) / weight))
                self._plans.append((gp.fantasize(self._place(waiting)), weight, noise))
        self._steps, self.remaining = self._newton_steps()

    def _newton_steps(self) -> tuple[Array, float]:
        """Steps to the challengers, and the cost that they gain on average."""
        model, curvature, cube = self._model, self._majorant.curvature, self._model.cube
        moving = np.flatnonzero(cube.free & cube.numeric)
        axes = np.diag(model.lengths / np.sqrt(max(len(moving), 1)))[moving]
        points = np.vstack([self._optimum + axes, self._optimum - axes])
        (up, down), at = np.split(model.predict(points)[0], 2), self._place(points)
        responses, contrast = (
            (up - down) / 2,
            np.hstack([np.eye(len(axes)), -np.eye(len(axes))]) / 2,
        )
        doubt = responses * (curvature**2 * self._variance) @ responses.T
        hessian = responses * curvature @ responses.T
        hessian += np.diag(np.maximum((up + down - 2 * self._mean) @ self._slope, 0))
        for gp, weight, noise in self._plans:
            doubt += weight * contrast @ gp.covariance(at, at, noise) @ contrast.T
        variances, directions = np.linalg.eigh(doubt)
        spreads = np.sqrt(variances.clip(0))
        hessian += directions * (spreads / READINGS.damping) @ directions.T
        draws = self._rng.standard_normal((TUNING.challengers, len(axes))) * spreads @ directions.T
        steps = np.linalg.lstsq(hessian, draws.T)[0].T
        return steps @ axes, float(np.mean((steps * draws).sum(axis=1)) / 2)

    def best_shot(self, gain: float, risk: Callable[[Array], Array]) -> Array:
        """`gain` is the scale of the costs, and `risk` the chance of a bad shot."""
        model, rng, optimum, count = self._model, self._rng, self._optimum, 2 * TUNING.tries
        lengths = rng.choice([-1, 1], count) * np.exp(rng.uniform(-1, 3, count))
        steps = lengths[:, None] * rng.choice(self._steps, count)
        sizes = np.linalg.norm(steps / model.lengths, axis=1) / READINGS.longest
        tries = np.vstack([optimum, optimum + steps / np.maximum(sizes, 1)[:, None]])
        tries = model.cube.for_shots.feasible(
            np.vstack([tries, model.cube.neighbours(optimum)[:64]])
        )
        others = np.vstack(
            [model.cube.snap(optimum + self._steps), model.cube.neighbours(optimum)[:16]]
        )
        at, challengers = self._place(tries), self._place(np.vstack([optimum, others]))
        taught = np.full(len(tries), 1e-300)
        for gp, weight, noise in self._plans:
            shared = gp.covariance(at, challengers, noise)
            contrasts = ((shared[:, 1:] - shared[:, :1]) ** 2).mean(axis=1)
            own = gp.covariance(at, at, noise).diagonal() + gp.kernel.misfit(gp.kernel.place(at))
            taught += (
                weight
                * (contrasts + READINGS.level * shared[:, 0] ** 2)
                / (own.clip(0) + TUNING.margin * noise)
            )
        costs = model.costs(model.predict(tries)[0])
        with np.errstate(invalid="ignore"):
            poor = np.nan_to_num((costs - costs.min()) / (gain + 1e-300), nan=np.inf)
        value = np.log(taught) - READINGS.caution * poor
        value += TUNING.risk_aversion * np.log1p(-risk(tries))
        return np.asarray(tries[value.argmax()])
