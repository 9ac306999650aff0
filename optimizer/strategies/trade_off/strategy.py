"""What `auto` becomes for a trade-off: an opening, shots that improve the front, and scouts."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data import History, Shots
from ...models.distances import squared_distances
from ...space import Array, UnitCube
from ...tuning import TUNING
from ..auto.coverage import covering_shot
from ..auto.local_search import FEWEST_FOR_MODEL
from ..auto.opening import opening_shot
from ..auto.scouting import ScoutingPermit
from ..base import Suggestion
from .base import TradeOffStrategy
from .pareto import representatives
from .tuning import TRADE_OFF

if TYPE_CHECKING:
    from .model import TradeOffModel

_FEWEST_FOR_LOO = 12  # shots; with fewer, a fit explains noise too


class AutoTradeOff(TradeOffStrategy):
    """Grows the front outwards from the start."""

    def __init__(self, cube: UnitCube, history: History, options: dict[str, Any], seed: int):
        super().__init__(cube, history, options, seed)
        unharmed = all(ScoutingPermit(cube, run, True) for run in history.earlier)
        self.scouting = ScoutingPermit(cube, history, unharmed and options["scouting"])
        self._kept_models: TradeOffModel | None = None

    @property
    def model_free(self) -> bool:
        return self.history.begun < FEWEST_FOR_MODEL

    def _earlier_models(self) -> TradeOffModel | None:
        """Only suggestions move them, so that `best` and `front` cannot change a run."""
        return self._kept_models

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        if 0 < self.history.begun <= len(self._earlier_front):
            x = self.cube.repair(self._earlier_front[self.history.begun - 1])
            return Suggestion(x, "repeat", insist=True)
        tables = self.tables()
        good = tables[0].good()
        opening = not self._kept_models and (len(good) or len(tables[0]) < FEWEST_FOR_MODEL)
        if opening and (step := self._opening_step(tables, rng)) is not None:
            return Suggestion(step, "design")
        if len(good) < FEWEST_FOR_MODEL or (models := self.models()) is None:
            return Suggestion(self._covering(good, rng), "design")
        self._kept_models = models
        if self._scout_is_due():
            return Suggestion(self._covering(good, rng), "scout")
        if not (self.scouting or self.history.begun % 2) and (end := self._past_an_end(models)):
            return end
        judged = len(good) >= _FEWEST_FOR_LOO and self.history.begun % 2
        if judged and not any(process.explains_costs for process in models.processes):
            return Suggestion(self._covering(good, rng), "design")  # no signal, so far
        return Suggestion(self._most_telling(models, rng), "gp", insist=True)

    @cached_property
    def _earlier_front(self) -> list[Array]:
        """A few good shots along the latest earlier run's front, to be measured again."""
        for run in reversed(self.history.earlier):
            if not (tables := self.tables(run))[0].bad.all():
                from .model import TradeOffModel

                models = TradeOffModel(UnitCube(self.cube.space), tables, None, self.context)
                rows = representatives(models.costs(models.measured), TRADE_OFF.again * len(tables))
                return list(models.measured[rows])
        return []

    def _opening_step(self, tables: list[Shots], rng: np.random.Generator) -> Array | None:
        """It goes on while every objective needs it, or one that has just lost its signal.

        From one objective's optimum every step loses, however short, which alone is no overshoot.
        """
        waiting, first_step = self.history.waiting, self.options["first_step"]
        steps = [opening_shot(self.cube, shots, waiting, first_step, rng, None) for shots in tables]
        for step, costs in zip(steps, (shots.good().cost for shots in tables), strict=True):
            lost = np.abs(costs[-3:]) < -TUNING.lost_signal * costs.min(initial=0)
            if step is not None and lost.any():
                return step
        return None if any(step is None for step in steps) else steps[0]

    def _scout_is_due(self) -> bool:
        columns = int(self.cube.free.sum())
        spare, rate = self.history.begun - 2 * columns, TRADE_OFF.scouts / max(columns, 2)
        due = spare >= 0 and int(rate * math.sqrt(spare + 1)) > int(rate * math.sqrt(spare))
        return due and 0 < columns <= TUNING.most_scouted and bool(self.scouting)

    def _past_an_end(self, models: TradeOffModel) -> Suggestion | None:
        """With no scouts the front would only creep, so a step goes on from one of its ends.

        It is the step that lengthens the front most, if any is expected to do so by much.
        """
        cube, tried = self.cube, np.vstack([models.measured, self.history.waiting])
        costs, found = models.costs(tried), []
        for process, column in zip(models.processes, costs.T, strict=True):
            end = models.measured[column[: len(models.measured)].argmin()]
            way = -process.posterior.smooth_gradient(end)[0] * models.scales**2 * cube.numeric
            way *= np.where(way < 0, end > cube.low, end < cube.high)
            way *= models.reach * models.scales.max() / (np.linalg.norm(way) + 1e-300)
            x = np.clip(end + np.array([[1], [0.5]]) * way, *self.trusted())
            found.append(cube.for_shots.feasible(x, 2))
        x = np.vstack(found)
        gains = (costs.min(axis=0) - models.costs(x)) / (np.ptp(costs, axis=0) + 1e-300)
        gains = gains.max(axis=1) * models.is_harmless(x)
        return Suggestion(x[gains.argmax()], "gp", True) if gains.max() > TRADE_OFF.beyond else None

    def _covering(self, good: Shots, rng: np.random.Generator) -> Array:
        tried, bases = np.vstack([self.history.shots.thinned(500).x, self.history.waiting]), None
        if np.isfinite(self.cube.max_step).any():
            bases = tried[-1:]
        elif not self.scouting:
            bases = good.thinned(500).x if len(good) else tried
        return covering_shot(self.cube, self.trusted(), tried, rng, bases)

    def _most_telling(self, models: TradeOffModel, rng: np.random.Generator) -> Array:
        from .acquisition import HypervolumeGradient

        cube, waiting = self.cube, self.history.waiting
        acquisition = HypervolumeGradient(models, waiting, rng)
        x = np.clip(acquisition.candidates(), *self.trusted())
        if not self.scouting:  # no further from a good shot than counts as scouting
            nearest = models.measured[squared_distances(x, models.measured).argmin(axis=1)]
            gaps, reach = (x - nearest) * cube.continuous, models.reach
            x -= gaps * (1 - reach / np.maximum(np.linalg.norm(gaps, axis=1), reach))[:, None]
        x = cube.feasible(x, 4)
        # With max_step, the shots on the way count against a target.
        here = (waiting if len(waiting) else self.history.shots.x)[-1]
        walks = np.maximum((np.abs(x - here) / cube.max_step).max(axis=1), 1)
        return np.asarray(x[(acquisition.value(x) - np.log(walks)).argmax()])
