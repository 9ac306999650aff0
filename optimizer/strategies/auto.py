"""The default strategy."""

from __future__ import annotations

import numpy as np

from ..history import Estimate
from ..parameters import Array
from .base import Strategy, Suggestion

_OPENING = 3  # good shots before the model is asked


class Auto(Strategy):
    @property
    def model_free(self) -> bool:
        return self.history.begun < _OPENING

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        if self.history.good_count < _OPENING:
            return Suggestion(self._step(rng), "design")
        from .inquiry import most_informative

        landscape = self._kept = self.landscape()
        return Suggestion(
            most_informative(landscape, landscape.optimum, self.history.waiting, rng), "gp"
        )

    def best(self) -> Estimate:
        landscape = self.landscape()
        settled = self.history.good_count >= _OPENING
        return landscape.estimate(landscape.optimum if settled else landscape.incumbent)

    def _step(self, rng: np.random.Generator) -> Array:
        from ..models.prior import Prior

        step = self.options["first_step"] * Prior(self.domain.space).smooth_step(rng)
        return self.domain.repair(self.lowest() + step)
