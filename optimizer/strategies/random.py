"""Random search: the baseline."""

from __future__ import annotations

import numpy as np

from .base import Strategy, Suggestion


class RandomSearch(Strategy):
    @property
    def model_free(self) -> bool:
        return self.roams

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        return Suggestion(self.cube.draw(rng, self.trusted()), "random", insist=True)
