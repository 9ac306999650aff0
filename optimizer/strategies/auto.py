"""The default strategy."""

from __future__ import annotations

import numpy as np

from .base import Strategy, Suggestion


class Auto(Strategy):
    @property
    def model_free(self) -> bool:
        return self.history.begun < 4

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        step = 0.4 * self.options["first_step"] * rng.standard_normal(self.domain.dim)
        return Suggestion(self.domain.repair(self.lowest() + step), "design")
