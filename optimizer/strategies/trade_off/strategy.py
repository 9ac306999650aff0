"""What `auto` becomes for a trade-off."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...data import History
from ...space import UnitCube
from ..auto.coverage import covering_shot
from ..auto.local_search import FEWEST_FOR_MODEL
from ..auto.opening import opening_shot
from ..auto.scouting import ScoutingPermit
from ..base import Suggestion
from .base import TradeOffStrategy


class AutoTradeOff(TradeOffStrategy):
    def __init__(self, cube: UnitCube, history: History, options: dict[str, Any], seed: int):
        super().__init__(cube, history, options, seed)
        self.scouting = ScoutingPermit(cube, history, options["scouting"])

    @property
    def model_free(self) -> bool:
        return self.history.begun < FEWEST_FOR_MODEL

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        tables, waiting = self.tables(), self.history.waiting
        good = tables[0].good()
        if not self._kept_models and (len(good) or len(tables[0]) < FEWEST_FOR_MODEL):
            for shots in tables:
                step = opening_shot(
                    self.cube, shots, waiting, self.options["first_step"], rng, None
                )
                if step is not None:
                    return Suggestion(step, "design")
        if len(good) < FEWEST_FOR_MODEL or (models := self.models()) is None:
            tried = np.vstack([self.history.shots.x, waiting])
            bases = None if self.scouting else good.x if len(good) else tried
            return Suggestion(covering_shot(self.cube, self.trusted(), tried, rng, bases), "design")
        self._kept_models = models
        hopeful = models.search(lambda x: models.costs(x, -1), models.front, rng)
        return Suggestion(hopeful[rng.integers(len(hopeful))], "gp")
