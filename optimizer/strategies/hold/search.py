"""The search for a signal that has gone altogether."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from ...space import Array
from .survey import same

DARK = 0.05  # of the usual signal; below it the shots say too little for the filter
_PATIENCE = 300  # shots
_FURTHEST = 4.0  # widths, at each of which a Gaussian peak falls by e


class Search:
    """Random steps round the brightest setting so far, between shots at the place of the loss.

    Those show at once when a blocked beam is back. Brightness is a share of the usual signal.
    """

    def __init__(self, home: Array) -> None:
        self.home = self._centre = home
        self._at_home: deque[float] = deque(maxlen=30)
        self._brightest, self._count = 0.0, 0

    def add(self, x: Array, brightness: float, at_home: bool) -> bool:
        """Whether the signal is found at x, or must be taken for all that is left."""
        self._count += 1
        if at_home:
            self._at_home.append(brightness)
        if len(self._at_home) < 3:
            return brightness > 6 * DARK
        level, noise = float(np.median(self._at_home)), float(np.std(self._at_home, ddof=1))
        if brightness > min(max(2 * DARK, level + 4 * noise), 6 * DARK):
            return True
        if same(x, self._centre):
            self._brightest = (self._brightest + brightness) / 2
        elif brightness > max(self._brightest, level + 3 * noise):
            self._centre, self._brightest = x, brightness
        self._brightest *= 0.97
        if self._brightest < level + noise:
            self._centre = self.home
        return at_home and self._count > _PATIENCE and min(level, brightness) > 4 * noise

    def step(self, inverse: Array, rng: np.random.Generator) -> Array | None:
        """The next point to try, given the inverse Hessian; None for a shot at home."""
        if len(self._at_home) < 3 or rng.random() > (0.75 if self._count < _PATIENCE else 0.05):
            return None
        furthest = min(2.5 + self._count / 40, _FURTHEST)
        radius = rng.uniform(1, furthest) if self._centre is self.home else rng.uniform(0.5, 1.2)
        direction = rng.standard_normal(len(inverse))
        direction *= math.sqrt(2) * radius / np.linalg.norm(direction)
        return np.asarray(self._centre + np.linalg.cholesky(inverse) @ direction)
