"""Keeps any strategy within the limits on readings, and finds the way in from outside them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..data import Estimate, History, Observation
from ..models.distances import squared_distances
from ..models.limits import LimitedCube, LimitModel
from ..models.readings import ReadingLog
from ..space import Array
from ..tuning import READINGS
from .auto.local_search import LocalSearch
from .base import Strategy, Suggestion
from .registry import check_strategy


class LimitKeeper:
    """The strategy is led only once some setting is known to be safe, and then only among such."""

    def __init__(self, log: ReadingLog, dim: int) -> None:
        self._log, self._goal = log, log.goal
        self._guards = not all(limit.may_cross for limit in self._goal.limits)
        self._violations = History(dim)  # today's shots until one is safe, costed by their excess
        self._units: list[float] = []
        self._way_in: LocalSearch | None = None
        self._is_in = self._crossed = False
        self._first: Array | None = None
        self._explored = 0.0

    def note(self, shot: Observation) -> None:
        limits = self._goal.limits
        excess = np.array([limit.excess(shot.readings.get(limit.name)) for limit in limits])
        self._crossed |= any(e > 0 and not m.may_cross for e, m in zip(excess, limits, strict=True))
        self._first = shot.x if self._first is None else self._first
        if not (excess > 0).any() or not self._is_in:
            self._explored = max(self._explored, float(np.linalg.norm(shot.x - self._first)))
        if not self._units and np.isfinite(excess).all():
            sizes = [abs(limit.max or limit.min or 0) / 10 for limit in limits]
            self._units = [max(abs(e), size) or 1.0 for e, size in zip(excess, sizes, strict=True)]
        if len(self._violations) < READINGS.most_searched:
            cost = float((excess / self._units).max()) if self._units else math.nan
            self._violations.append(Observation(shot.x, cost))

    def _model(self, strategy: Strategy) -> LimitModel | None:
        """It also tells the strategy's cube where the limits now lie."""
        cube = strategy.cube
        assert isinstance(cube, LimitedCube)
        models = self._log.models(cube.plain, strategy.context) if self._log.today else None
        model = LimitModel(models, cube.plain) if models else None
        cube.limits = model if model and len(model.safe) else None
        return model

    def suggest(
        self, strategy: Strategy, lead: Callable[[], Suggestion], rng: np.random.Generator
    ) -> Suggestion:
        """`lead` gives the strategy's own suggestion."""
        model, crossed, self._crossed = self._model(strategy), self._crossed, False
        self._is_in = bool(model and len(model.safe))
        if model is None or not self._is_in:
            found = self._find_way_in(strategy, rng) if model else lead()
            return found._replace(x=self._not_too_far(found.x, strategy, model))
        latest = self._log.shots[-1].x[None]
        # A reading that only its noise took past the limit needs no step back.
        if crossed and model.bounds(latest, wary=False)[0, model.hard].max() > 0:
            return Suggestion(model.nearest_safe(latest)[0], "retreat")
        suggestion = lead()
        if not self._guards:
            return suggestion
        x = self._not_too_far(suggestion.x, strategy, model)
        return suggestion._replace(x=strategy.cube.for_shots.repair(x))

    def _find_way_in(self, strategy: Strategy, rng: np.random.Generator) -> Suggestion:
        assert isinstance(strategy.cube, LimitedCube)
        options: dict[str, Any] = check_strategy("auto", {"scouting": False})
        self._way_in = search = self._way_in or LocalSearch(
            strategy.cube.plain, self._violations, options, strategy.seed
        )
        search.cube, self._violations.pending = strategy.cube.plain, strategy.history.pending
        return search.suggest(rng)._replace(source="way-in", insist=False)

    def _not_too_far(self, x: Array, strategy: Strategy, model: LimitModel | None) -> Array:
        """Steps grow from small ones, as a reading that has not yet moved says nothing of walls."""
        cube = strategy.cube
        known = (model.safe if self._is_in else model.tried) if model else x[:0]
        known = known if len(known) else cube.start[None]
        home = known[squared_distances(x[None], known).argmin()]
        gap = (x - home) * cube.continuous
        first = READINGS.first_step * math.sqrt(max((cube.free & cube.continuous).sum(), 1))
        reach = max(first, READINGS.step_growth * self._explored)
        if not self._guards or (length := float(np.linalg.norm(gap))) <= reach:
            return x
        return np.asarray(x - gap * (1 - reach / length))

    def best(self, strategy: Strategy) -> tuple[Estimate, LimitModel | None]:
        """The strategy's choice if it surely meets the limits, or else the nearest that may."""
        model, choice = self._model(strategy), strategy.best()
        if model is None or not len(model.tried):
            return choice, model
        if not len(model.safe):
            x = model.tried[model.bounds(model.tried).max(axis=1).argmin()]
        elif strategy.cube.allows(choice.x):
            return choice, model
        else:
            x = strategy.cube.repair(choice.x)
        good = [shot for shot in self._log.shots if not math.isnan(shot.cost)]
        nearest = min(reversed(good), key=lambda s: float(np.linalg.norm(s.x - x)), default=choice)
        return Estimate(x, nearest.cost, math.inf), model
