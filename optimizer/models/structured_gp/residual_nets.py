"""The nets of `auto`, which learn what the Gaussian process gets wrong.

That is what its kernel cannot say, such as a cliff, and what lies in the shots that it has no
room for. Nets that learn the whole cost must find the bowl anew, and their minima are far worse.
"""

from __future__ import annotations

import numpy as np

from ...data import Shots
from ...space import Array
from ..mlp import Nets
from .model import FittedGP

MEMBERS = 4
_STEPS_A_SHOT = 8
_MOST_STEPS = 250  # between two proposals
_BATCH = 64
_POOL = 512  # shots that the batches between two proposals are drawn from


class ResidualNets:
    """It gives corrections to the levels of the model that it was last trained beside."""

    def __init__(self, model: FittedGP, seed: int) -> None:
        self._centre = model.prior.frame.centre
        axes = model.prior.hyperprior.modes.smoothing(0.5) / model.scales[:, None]
        spread = np.median(np.linalg.norm((model.posterior.shots.x - self._centre) @ axes, axis=1))
        self._axes = axes * 1.5 / max(float(spread), 0.05)
        self._nets = Nets(
            len(self._centre) + 1,
            seed,
            count=MEMBERS,
            depth=3,
            width=32,
            gain=0.5,
            averaging=0.02,
        )
        self._seen, self._now = 0, 0.0
        self._spread = 0.0

    def _inputs(self, x: Array, time: Array | float) -> Array:
        """Time enters as its logarithm, which needs no rescaling as the run grows."""
        age = np.broadcast_to(np.log1p(np.asarray(time) / 300), len(x))
        return np.column_stack([(x - self._centre) @ self._axes, age])

    def learn(self, model: FittedGP, rng: np.random.Generator) -> None:
        shots = model.shots
        steps = min(_STEPS_A_SHOT * (len(shots) - self._seen), _MOST_STEPS)
        if steps <= 0:
            return
        self._seen, self._now = len(shots), model.posterior.now
        good = np.flatnonzero(~shots.bad & ~np.isin(shots.row, model.far))
        # Recent shots are drawn more often: they are near the optimum, and show the drift.
        pool = shots[good[(rng.power(1.5, _POOL) * len(good)).astype(int)]]
        errors = _errors(model, pool)
        self._spread = 1.5 * float(np.median(np.abs(errors))) + 1e-12
        self._nets.train(
            self._inputs(pool.x, pool.time),
            errors / self._spread,
            list(rng.integers(_POOL, size=(steps, _BATCH))),
            rate=0.004,
            huber=0.5,
            decay=3 / len(good),
        )

    def correction(self, x: Array, member: int | None = None) -> Array:
        """By one member, or by their mean."""
        values = self._nets.predict(self._inputs(x, self._now))
        return np.asarray(
            self._spread * (values.mean(axis=0) if member is None else values[member])
        )

    def slope(self, x: Array, member: int | None = None) -> tuple[float, Array]:
        """The correction at one point, and its gradient."""
        (value,), (gradient,) = self._nets.slopes(self._inputs(x[None], self._now), member)
        return self._spread * float(value), self._spread * self._axes @ gradient[:-1]


def _errors(model: FittedGP, shots: Shots) -> Array:
    """By how much each shot exceeds what the process predicts from the others."""
    posterior = model.posterior
    held = np.isin(shots.row, posterior.shots.row)
    predicted = np.empty(len(shots))
    rows = np.searchsorted(posterior.shots.row, shots.row[held])
    predicted[held] = posterior.loo_predict()[0][rows]
    predicted[~held] = posterior.mean(shots.x[~held], shots.time[~held])
    return np.asarray(model.prior.warp.level(shots.cost) - predicted)
