"""The nets of `auto`, which take a shot's level to be a mean over the moments of its waveforms.

One net serves every moment, as the same physics acts throughout a ramp. So all knots teach it
together, where a Gaussian process must learn the slope and the curvature of each one apart.
"""

from __future__ import annotations

import math

import numpy as np

from ..space import Array, Space
from ..tuning import TUNING
from .mlp import Nets
from .structured_gp.model import FittedGP

_MOST_MOMENTS = 48
_BATCH = 48  # shots
_MOST_STEPS = 64  # between two proposals
_MOST_OWED = 3000  # steps, when the nets begin in a long run


def moment_features(space: Space) -> Array:
    """A linear map from a point to features, with the axes moment, feature and column.

    A moment has each waveform's value, its recent past, its integral so far and its mean, and every
    other column. Without waveforms there is one moment.
    """
    count = min(max((item.knots for item in space.waveforms), default=1), _MOST_MOMENTS)
    phases, eye = np.linspace(0, 1, count), np.eye(space.dim)
    past = np.tri(count, k=-1)
    recent = past * np.exp(-np.abs(phases[:, None] - phases) / TUNING.net_memory)
    recent /= np.maximum(recent.sum(axis=1, keepdims=True), 1e-300)
    filters = [np.eye(count), recent, 2 * past / count, np.ones_like(past) / count]
    features, others = [], np.ones(space.dim, dtype=bool)
    for item in space.waveforms:
        span, times = space.spans[item.name], np.array(item.knot_times)
        at = times[0] + phases * np.ptp(times)
        values = np.array([np.interp(at, times, row) for row in eye[:, span]]).T
        features += [each @ values for each in filters]
        others[span] = False
    return np.stack(features + [np.tile(row, (count, 1)) for row in eye[others]], axis=1)


class WaveformNets:
    """Its scales, and the warp of its levels, stay those of the model that it began with."""

    def __init__(self, model: FittedGP, seed: int) -> None:
        self.warp, centre = model.prior.warp, model.prior.frame.centre
        recent = model.posterior.shots[len(model.posterior.shots) // 2 :]
        features = moment_features(model.cube.space)
        spread = np.sqrt(np.mean(((recent.x - centre) / model.scales) ** 2)) or 1.0
        self._matrix = features * TUNING.net_input / (spread * model.scales)
        # A waveform's own shape has a scale of its own, or it would dwarf small steps.
        shapes = TUNING.net_shape * features @ centre
        self._offset = shapes - shapes.mean(axis=0) - self._matrix @ centre
        phases = np.linspace(0, 1, len(features))
        self._phases = np.c_[2 * phases - 1, 2 * np.exp(10 * (phases - 1)), np.exp(-10 * phases)]
        levels = self.warp.level(recent.cost)
        self._level = float(np.median(levels))
        self._spread = TUNING.net_output * _scatter(levels)
        inputs = features.shape[1] + self._phases.shape[1]
        self._nets = Nets(inputs, seed, count=4, depth=2, width=16, gain=0.8, averaging=0.004)
        self._outliers = recent.row[:0]
        self._seen = self._steps = 0
        self.owed = 0  # steps of training

    def _inputs(self, x: Array) -> Array:
        phases = np.broadcast_to(self._phases, (len(x), *self._phases.shape))
        return np.dstack([np.tensordot(x, self._matrix, (1, 2)) + self._offset, phases])

    def learn(self, model: FittedGP, rng: np.random.Generator) -> None:
        """Take some of the steps that the new shots have earned."""
        shots, held = model.shots, model.posterior
        new = max(len(shots) - self._seen, 0)  # a floor's shots may have been left out since
        owed = min(self.owed + TUNING.net_steps * new, _MOST_OWED)
        steps = min(owed, _MOST_STEPS)
        self._seen, self._steps, self.owed = len(shots), self._steps + steps, owed - steps
        if not steps:
            return
        # The process's verdict on a shot stands once it has let go of that shot.
        self._outliers = np.union1d(np.setdiff1d(self._outliers, held.shots.row), held.outliers)
        good = np.flatnonzero(~shots.bad & ~np.isin(shots.row, self._outliers))
        rows, order = np.unique(rng.choice(good, steps * _BATCH), return_inverse=True)
        self._nets.train(
            self._inputs(shots.x[rows]),
            (self.warp.level(shots.cost[rows]) - self._level) / self._spread,
            np.split(order, steps),
            rate=TUNING.net_rate / math.sqrt(1 + self._steps / TUNING.net_cooling),
            huber=1.5 * _scatter(self.warp.level(held.shots.cost[-100:])) / self._spread,
            decay=TUNING.net_decay / len(good),
        )

    def levels(self, x: Array) -> Array:
        """The nets' mean at each point."""
        return np.asarray(self._level + self._spread * self._nets.predict(self._inputs(x)).mean(0))

    def slope(self, x: Array) -> tuple[float, Array]:
        """The level at one point, and its gradient."""
        (value,), (by_input,) = self._nets.slopes(self._inputs(x[None]))
        gradient = np.tensordot(by_input[:, : self._matrix.shape[1]], self._matrix, 2)
        return self._level + self._spread * float(value), self._spread * gradient


def _scatter(levels: Array) -> float:
    """The median absolute deviation or, if most levels tie, the standard one."""
    return float(np.median(np.abs(levels - np.median(levels))) or levels.std() or 1.0)
