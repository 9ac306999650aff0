"""Keeps any strategy within the limits on readings."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..data import Estimate, History, Observation
from ..models.distances import squared_distances
from ..models.limits import LimitedCube, LimitModel
from ..models.readings import ReadingLog
from ..space import Array, UnitCube, Values
from ..tuning import READINGS, TUNING
from .base import Strategy, Suggestion
from .way_in import WayIn

_DETOURS = 4  # tries at a step


class LimitKeeper:
    """The strategy is led only once some setting is known to be safe, and then only among such."""

    def __init__(self, log: ReadingLog, dim: int) -> None:
        self._log, self._goal = log, log.goal
        self._hard = np.array([not limit.may_cross for limit in self._goal.limits])
        self._guards = bool(self._hard.any())
        self._way_in = WayIn(log, dim)
        self._unread = History(dim)  # a shot is bad here if it lacks a guarded reading
        self._crossed: Array | None = None  # a shot that did, until the run has stepped back
        self._first: Array | None = None
        self._explored = 0.0

    def note(self, shot: Observation) -> None:
        limits = self._goal.limits
        if not math.isnan(shot.cost) and shot.readings.keys().isdisjoint(self._goal.limited):
            return  # it is from a time when they were not measured
        excess = np.array([limit.excess(shot.readings.get(limit.name)) for limit in limits])
        self._way_in.note(shot.x, excess)
        if (excess[self._hard] > 0).any():
            self._crossed = shot.x
        elif (excess <= 0).all():
            self._crossed = None
        self._first = shot.x if self._first is None else self._first
        lost = np.isnan(excess[self._hard]).any()
        # With a signal but no word of a limit, steps do not grow.
        is_blind = lost and not math.isnan(shot.cost)
        if not (is_blind or (self._way_in.was_in and (excess > 0).any())):
            self._explored = max(self._explored, float(np.linalg.norm(shot.x - self._first)))
        if len(self._unread) < READINGS.most_searched:
            self._unread.append(Observation(shot.x, math.nan if lost else 0.0))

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
        model, crossed, self._crossed = self._model(strategy), self._crossed, None
        if model is None or not len(model.safe):
            if shortcut := self._way_in.shortcut(strategy, model, crossed is not None):
                return shortcut
            found = self._way_in.search(strategy, rng) if model else lead()
            x = self._not_too_far(found.x, strategy, model) if self._guards else found.x
            return found._replace(x=x)
        # A reading that only its noise took past the limit needs no step back.
        if crossed is not None and model.expects_crossing(crossed):
            return Suggestion(model.for_shots().nearest_safe(crossed[None])[0], "retreat")
        suggestion = lead()
        if not self._guards:
            return suggestion
        x = strategy.cube.for_shots.repair(self._not_too_far(suggestion.x, strategy, model))
        if suggestion.source == "design" and model.for_shots().bounds(x[None]).max() > -0.2:
            x = self._freer_step(x, strategy, model, rng)
        return suggestion._replace(x=self._short_of_overload(x, strategy, model))

    def step(self, cube: UnitCube, position: Values, target: Values) -> Values:
        """`Space.toward`, but round what may cross a limit, as a straight way need not be safe."""
        space, safe = cube.space, cube.for_shots
        here = space.encode(position)
        for _ in range(_DETOURS):
            x = space.encode(step := space.toward(position, target))
            if safe.allows(x) or (step != target and not safe.allows(here)):
                return step
            target = space.setting_near(safe.repair(x))
        return position if safe.allows(here) else space.toward(position, target)

    def _short_of_overload(self, x: Array, strategy: Strategy, model: LimitModel) -> Array:
        """A reading that is lost in one region may be off scale there, so no step passes it."""
        shots = self._unread.shots
        if not shots.bad.any():
            return x
        from ..models.feasibility import FeasibilityModel  # it loads scipy

        risk = FeasibilityModel(shots, lambda points: points / model.lengths).excess
        home = model.nearest_safe(x[None])[0]
        way = home + np.linspace(0, 1, 17)[:, None] * (x - home)
        risks = risk(way)
        barred = np.flatnonzero(risks > max(TUNING.harmless_risk, risks[0]))
        return strategy.cube.for_shots.repair(way[barred[0] - 1]) if len(barred) else x

    def _freer_step(
        self, x: Array, strategy: Strategy, model: LimitModel, rng: np.random.Generator
    ) -> Array:
        """A step in any direction would do, so one that a limit cut short goes where it can."""
        cube, home = strategy.cube.for_shots, strategy.cube.repair(self._lowest().x)
        tried = np.vstack([model.tried, strategy.history.waiting])
        length = 2 * max(np.linalg.norm(x - home), np.median(np.linalg.norm(tried - home, axis=1)))
        directions = rng.standard_normal((24, cube.dim)) * (cube.free & cube.numeric)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
        widest = READINGS.widest_step * math.sqrt(cube.free.sum())
        steps = [
            self._not_too_far(home + min(length, widest) * d, strategy, model) for d in directions
        ]
        others = np.vstack([x, cube.feasible(np.array(steps))])
        return np.asarray(others[squared_distances(others, tried).min(axis=1).argmax()])

    def _lowest(self) -> Observation:
        shots = list(self._log.shots)[-self._log.today :]
        return min(shots, key=lambda shot: math.inf if math.isnan(shot.cost) else shot.cost)

    def _not_too_far(self, x: Array, strategy: Strategy, model: LimitModel | None) -> Array:
        """Steps grow from small ones, as a reading that has not yet moved says nothing of walls."""
        cube = strategy.cube
        known = (model.safe if len(model.safe) else model.tried) if model else x[:0]
        known = known if len(known) else cube.start[None]
        home = known[squared_distances(x[None], known).argmin()]
        fine = cube.numeric & (cube.spacing < READINGS.first_step)
        gap = (x - home) * fine
        first = READINGS.first_step * math.sqrt(max((cube.free & fine).sum(), 1))
        reach = max(first, READINGS.step_growth * self._explored)
        if (length := float(np.linalg.norm(gap))) <= reach:
            return x
        return np.asarray(x - gap * (1 - reach / length))

    def best(self, strategy: Strategy) -> tuple[Estimate, LimitModel | None]:
        """The strategy's choice if it surely meets the limits, or else the nearest that may."""
        model, choice = self._model(strategy), strategy.best()
        if model is None or not len(model.tried):
            return choice, model
        if not len(model.safe):
            x = self._way_in.best(strategy, model)
        else:
            x = strategy.cube.repair(self._not_too_far(choice.x, strategy, model))
            x = self._short_of_overload(x, strategy, model)
        if np.allclose(x, choice.x, rtol=0, atol=1e-9):
            return choice, model
        good = [shot for shot in self._log.shots if not math.isnan(shot.cost)]
        nearest = min(reversed(good), key=lambda s: float(np.linalg.norm(s.x - x)), default=choice)
        return Estimate(x, nearest.cost, math.inf), model
