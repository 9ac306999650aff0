"""What a run with limits does while no setting is known to be safe."""

from __future__ import annotations

import math

import numpy as np

from ..data import History, Observation
from ..models.limits import LimitedCube, LimitModel
from ..models.readings import ReadingLog
from ..space import Array, UnitCube
from ..tuning import READINGS
from .auto.local_search import LocalSearch
from .base import Strategy, Suggestion
from .registry import check_strategy

_TRIES_OF_EARLIER_RUNS = 2  # shots, after which today is taken to be different


def _plain(strategy: Strategy) -> UnitCube:
    """The strategy's cube, without the limits on readings."""
    assert isinstance(strategy.cube, LimitedCube)
    return strategy.cube.plain


class WayIn:
    """Goes to a setting that has reason to be safe, or else minimises the largest excess."""

    def __init__(self, log: ReadingLog, dim: int) -> None:
        self._log, self._limits = log, log.goal.limits
        self._violations = History(dim)  # today's shots, costed by their largest excess
        self._units: list[float] = []  # of each limit's excess
        self._search: LocalSearch | None = None
        self.was_in = False
        """Whether some shot of this run measured within all the limits."""

    def note(self, x: Array, excess: Array) -> None:
        self.was_in |= bool((excess <= 0).all())
        if not self._units and np.isfinite(excess).all():
            sizes = [abs(limit.max or limit.min or 0) / 10 for limit in self._limits]
            self._units = [max(abs(e), size) or 1.0 for e, size in zip(excess, sizes, strict=True)]
        if len(self._violations) < READINGS.most_searched:
            cost = float((excess / self._units).max()) if self._units else math.nan
            self._violations.append(Observation(x, cost))

    def shortcut(
        self, strategy: Strategy, model: LimitModel | None, has_crossed: bool
    ) -> Suggestion | None:
        """A setting that the model, today's shots or an earlier run speak for, in that order."""
        if model and (x := self._after_a_change(strategy, model)) is not None:
            return Suggestion(x, "way-in")
        # A sudden wall can leave the model sure of nothing, so the measurements must serve.
        if has_crossed and self.was_in and self._units:
            shots = self._violations.shots
            return Suggestion(strategy.cube.repair(shots.x[np.nanargmin(shots.cost)]), "retreat")
        if (x := self._once_safe(strategy)) is not None:
            return Suggestion(x, "way-in")
        return None

    def search(self, strategy: Strategy, rng: np.random.Generator) -> Suggestion:
        """A shot of `auto`'s local search, with the largest excess as its cost."""
        cube = _plain(strategy)
        options = check_strategy("auto", {"scouting": False})
        options["trust_region"] = strategy.options.get("trust_region", 1.0)
        self._search = search = self._search or LocalSearch(
            cube, self._violations, options, strategy.seed
        )
        search.cube, self._violations.pending = cube, strategy.history.pending
        return Suggestion(np.clip(search.suggest(rng).x, *search.trusted()), "way-in")

    def best(self, strategy: Strategy, model: LimitModel) -> Array:
        """The setting that is most likely to meet the limits."""
        x = self._after_a_change(strategy, model)
        return model.safest_tried if x is None else x

    def _after_a_change(self, strategy: Strategy, model: LimitModel) -> Array | None:
        """A safe setting by the model, once steering or the context has ruled out the others."""
        shots = self._violations.shots.good()
        if not (len(shots) and len(model.tried)):
            return None
        is_narrowed = not _plain(strategy).allows(shots.x[shots.cost.argmin()])
        if not (is_narrowed or (self.was_in and strategy.context)):
            return None
        x = model.surest()
        return x if model.bounds(x[None], wary=False).max() <= 0 else None

    def _once_safe(self, strategy: Strategy) -> Array | None:
        """At the beginning of a run, the nearest of earlier runs' settings that kept the limits."""
        log, cube = self._log, _plain(strategy)
        if all(limit.may_cross for limit in self._limits):
            return None
        if log.today > _TRIES_OF_EARLIER_RUNS or len(log.shots) == log.today:
            return None
        model = LimitModel(log.models(cube, strategy.context), cube, earlier_too=True)
        return model.for_shots().nearest_safe(cube.start[None])[0] if len(model.safe) else None
