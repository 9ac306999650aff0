"""The nets of `auto`. Unlike the Gaussian process they learn from every shot, however many."""

from __future__ import annotations

import numpy as np

from ..parameters import Array
from .landscape import Landscape
from .nets import Nets

MEMBERS = 4
_STEPS_A_SHOT = 8
_MOST_STEPS = 250  # between two proposals
_BATCH = 64


class Ensemble:
    """It predicts the same heights as the landscape that it was last trained beside."""

    def __init__(self, landscape: Landscape, seed: int) -> None:
        self._centre = landscape.bowl.centre
        spread = np.median(np.linalg.norm(landscape.shots.x - self._centre, axis=1))
        self._axes = landscape.bowl.prior.smoothing(0.5) * 1.2 / max(float(spread), 0.05)
        self._nets = Nets(
            len(self._centre) + 1,
            seed,
            count=MEMBERS,
            depth=3,
            width=32,
            gain=0.5,
            averaging=0.05,
        )
        self._seen = self._now = 0
        self._level, self._spread = 0.0, 1.0

    def _inputs(self, x: Array, time: Array | int) -> Array:
        """Time enters as its logarithm, which needs no rescaling as the run grows."""
        age = np.broadcast_to(np.log1p(np.asarray(time) / 300), len(x))
        return np.column_stack([(x - self._centre) @ self._axes, age])

    def learn(self, landscape: Landscape, rng: np.random.Generator) -> None:
        shots, known = landscape.shots, landscape.posterior.heights
        steps = min(_STEPS_A_SHOT * (len(shots) - self._seen), _MOST_STEPS)
        if not steps:
            return
        self._seen, self._now = len(shots), landscape.posterior.now
        self._level, self._spread = float(known.mean()), float(known.std()) or 1.0
        good = np.flatnonzero(~shots.bad)
        # Recent shots are drawn more often: they are near the optimum, and show the drift.
        drawn = shots[good[(rng.power(1.5, steps * _BATCH) * len(good)).astype(int)]]
        heights = np.clip(landscape.bowl.warp.height(drawn.cost), -1, 2)
        self._nets.train(
            self._inputs(drawn.x, drawn.time),
            (heights - self._level) / self._spread,
            np.split(np.arange(len(drawn)), steps),
            rate=0.015,
            huber=0.5,
            decay=0.03 / len(good),
        )

    def mean(self, x: Array, member: int | None = None) -> Array:
        heights = self._nets.predict(self._inputs(x, self._now))
        heights = heights.mean(axis=0) if member is None else heights[member]
        return np.asarray(self._level + self._spread * heights)

    def descent(self, x: Array, member: int | None = None) -> tuple[float, Array]:
        """The height by one member or by their mean, in units of its own, and its gradient."""
        (value,), (gradient,) = self._nets.slopes(self._inputs(x[None], self._now), member)
        return float(value), self._axes @ gradient[:-1]
