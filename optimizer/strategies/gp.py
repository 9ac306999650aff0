"""Bayesian optimisation as in Agnihotri and Batra, "Exploring Bayesian Optimization" (Distill)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..acquisition import classic
from ..models.matern import MaternProcess
from ..space import Array
from .base import Strategy, Suggestion

Score = Callable[[Array], Array]

_MOST_SHOTS = 600


class BayesianOptimisation(Strategy):
    """A bad shot counts as the worst cost so far, and a pending one as the model's mean."""

    _logs: Array | None = None
    _fitted_at = 0

    @property
    def model_free(self) -> bool:
        return self.history.begun < (self.options["opening"] or min(self.cube.dim + 1, 10))

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        box = self.trusted()
        if self.model_free or not self.history.good_count:
            return Suggestion(self.cube.draw(rng, box), "design")
        process, x, scale = self._posterior()
        rewards = process.predict(x)[0]
        incumbent = x[rewards.argmax()]
        score = self._score(process, rewards.max(), scale, rng)
        local = incumbent + rng.standard_normal((200, x.shape[1])) * np.geomspace(
            [0.003], [0.3], 200
        )
        points = self.cube.feasible(
            np.vstack([self.cube.sample(rng, 500, box), np.clip(local, *box)])
        )
        # The order is random, so ties break at random.
        points = rng.permutation(points)
        points = points[np.argsort(-score(points), kind="stable")[:2]]
        points = np.vstack([points, *(self._climb(score, point, box) for point in points)])
        return Suggestion(points[score(points).argmax()], "gp")

    def _posterior(self) -> tuple[MaternProcess, Array, float]:
        """The process for the reward in standard units, its points, and that unit as a cost."""
        shots = self.history.shots
        cost = np.nan_to_num(shots.cost, nan=np.nanmax(shots.cost))
        scale = float(cost.std()) or 1.0
        rows = np.argsort(((shots.x - self.lowest()) ** 2).sum(axis=1))[:_MOST_SHOTS]
        x, y, stated = shots.x[rows], (cost.mean() - cost[rows]) / scale, shots.deviation[rows]
        stated = stated / scale
        if self._logs is None or len(shots) >= 1.03 * self._fitted_at:
            # A fresh start is cheap while shots are few, and cannot inherit a poor early fit.
            process = MaternProcess.fit(x, y, stated, self._logs if len(x) > 40 else None)
            self._logs, self._fitted_at = process.logs, len(shots)
        else:
            process = MaternProcess(x, y, stated, self._logs)
        if len(waiting := self.history.waiting):
            x, y = np.vstack([x, waiting]), np.r_[y, process.predict(waiting)[0]]
            process = MaternProcess(x, y, np.r_[stated, np.zeros(len(waiting))], process.logs)
        return process, x, scale

    def _score(
        self, process: MaternProcess, best: float, scale: float, rng: np.random.Generator
    ) -> Score:
        name, weight = self.options["acquisition"], self.options["lambda"]
        if name == "thompson":
            return process.draw(rng)
        target = (best, self.options["epsilon"] / scale)
        if name == "gp-ucb":
            weight = classic.srinivas_weight(self.history.begun + 1, self.cube.dim)

        def score(points: Array) -> Array:
            mean, deviation = process.predict(points)
            match name:
                case "pi":
                    return classic.log_probability_of_improvement(mean, deviation, *target)
                case "ei":
                    return classic.log_expected_improvement(mean, deviation, *target)
                case "pi+ei":  # λ weighs an improvement in the cost's own units
                    return classic.log_combined_improvement(
                        mean, deviation, *target, weight * scale
                    )
                case "ucb" | "gp-ucb":
                    return classic.upper_confidence_bound(mean, deviation, weight)
            return deviation

        return score

    def _climb(self, score: Score, point: Array, box: tuple[Array, Array]) -> Array:
        nudges = np.vstack([np.zeros(len(point)), 1e-6 * np.eye(len(point))])

        def loss(x: Array) -> tuple[float, Array]:
            losses = -np.maximum(score(x + nudges), -1e12)
            return losses[0], (losses[1:] - losses[0]) / 1e-6

        return self.cube.repair(self.cube.descend(loss, point, box, 20, self.cube.continuous))
