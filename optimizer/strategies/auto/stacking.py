"""The nets blended with the Gaussian process, by how both did on shots that they had not seen."""

from __future__ import annotations

from collections import deque

import numpy as np

from ...models.structured_gp.model import FittedGP
from ...models.waveform_nets import WaveformNets
from ...space import Array
from ...tuning import TUNING

_FEWEST = 20  # scored shots
_NUDGE = 1e-3  # in level


class Stacking:
    """Trains the nets, and gives them the weight that they have earned, or `least` if more."""

    def __init__(self, model: FittedGP, rng: np.random.Generator, least: float) -> None:
        self._nets = WaveformNets(model, int(rng.integers(2**31)))
        self._nets.learn(model, rng)
        self._model, self._least, self.weight = model, least, least
        # By how much the nets, and then the shot, exceeded the process's prediction.
        self._excess: deque[Array] = deque(maxlen=TUNING.stacked_shots)

    def update(self, model: FittedGP, rng: np.random.Generator) -> None:
        """Score both on the new shots, and only then let the nets learn them."""
        before, nets = self._model, self._nets
        new = model.shots[model.shots.row > before.shots.row[-1]].good()[-_FEWEST:]
        if len(new) and not nets.owed:
            process = nets.warp.level(before.predict(new.x)[0])
            levels = np.array([nets.levels(new.x), nets.warp.level(new.cost)])
            self._excess.extend((levels - process).T)
            errors = TUNING.net_keeps if self.weight else TUNING.net_earns
            self.weight = max(earned_weight(np.array(self._excess), errors), self._least)
        self._model = model
        nets.learn(model, rng)

    def optimum(self, model: FittedGP) -> Array:
        """Of the blend, near the process's own."""
        cube, start, weight = model.cube, model.optimum, self.weight
        # The nets keep their first warp, so their levels are scaled to the present one.
        (level,) = model.posterior.mean(start[None])
        costs = model.prior.warp.cost(level + np.array([0, _NUDGE]))
        scale = weight * _NUDGE / (np.ptp(self._nets.warp.level(costs)) or np.inf)

        def blend(x: Array) -> tuple[float, Array]:
            (bound, gradient), (value, slope) = model.upper_bound(x), self._nets.slope(x)
            return (1 - weight) * bound + scale * value, (1 - weight) * gradient + scale * slope

        box = cube.box(start, TUNING.reach * model.scales)
        end = model.descend(blend, start, box, cube.continuous)
        way = cube.feasible(start + np.linspace(0, 1, 5)[:, None] * (end - start))
        levels = np.array([blend(x)[0] for x in way])
        return np.asarray(way[model.judged(way, levels - levels[0] + level).argmin()])


def earned_weight(excess: Array, errors: float) -> float:
    """From the slope of the shots' excess on the nets', if that is so many standard errors."""
    if len(excess) < _FEWEST:
        return 0.0
    surprise = np.abs(excess[:, 1] - np.median(excess[:, 1]))
    typical = excess[surprise <= np.quantile(surprise, 0.9)]
    nets, shots = (typical - typical.mean(axis=0)).T
    slope = nets @ shots / (nets @ nets + 1e-300)
    if slope * np.linalg.norm(nets) <= errors * np.std(shots - slope * nets):
        return 0.0
    return min(TUNING.net_favour * float(slope), TUNING.net_weight)
