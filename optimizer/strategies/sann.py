"""The stochastic neural-net optimiser of Tranter et al., Nature Communications 9, 4360 (2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import History
from ..space import Array, UnitCube
from .base import Strategy, Suggestion
from .de import DifferentialEvolution

if TYPE_CHECKING:
    from ..models.mlp import Nets

_SHAPE = ("depth", "width", "activation", "randomness")


class StochasticNets(Strategy):
    """2n shots by differential evolution; then each net's minimum in turn, and one more by it."""

    def __init__(self, cube: UnitCube, history: History, options: dict[str, Any], seed: int):
        super().__init__(cube, history, options, seed)
        self._evolution = DifferentialEvolution(cube, history, options, seed)
        self._opening: int = options["opening"] or 2 * cube.dim
        self._nets: dict[int, Nets] = {}
        self._scales: tuple[Array, Array, float, float] | None = None
        self._turn = 0

    @property
    def model_free(self) -> bool:
        return self.history.begun < self._opening

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        count = self.options["nets"]
        if not self.model_free and self.history.good_count >= 2:
            turn, self._turn = self._turn, (self._turn + 1) % (count + 1)
            if turn < count:
                # Dropout and Bayes by backpropagation draw all their functions from one net.
                net = self._trained(turn if self.options["randomness"] == "bagging" else 0, rng)
                return Suggestion(self._minimum(net, rng), "sann")
        self._evolution.cube = self.cube
        return self._evolution.suggest(rng)

    def _trained(self, index: int, rng: np.random.Generator) -> Nets:
        from ..models.mlp import Nets

        shots = self.history.shots
        costs = np.nan_to_num(shots.cost, nan=np.nanmax(shots.cost))
        # Scales are frozen, so that weights carry over, unless the first shots were all alike.
        if self._scales is None or costs.std() > 100 * self._scales[3]:
            spread = np.maximum(shots.x.std(axis=0), 0.02)
            self._scales = (shots.x.mean(axis=0), spread, costs.mean(), costs.std() or 1e-300)
        centre, spread, level, scale = self._scales
        first = index not in self._nets
        if first:
            shape = {key: self.options[key] for key in _SHAPE}
            self._nets[index] = Nets(self.cube.dim, int(rng.integers(2**31)), **shape)
        net = self._nets[index]
        net.fit((shots.x - centre) / spread, (costs - level) / scale, 100 if first else 20, rng)
        return net

    def _minimum(self, net: Nets, rng: np.random.Generator) -> Array:
        from scipy.optimize import Bounds, minimize

        assert self._scales
        centre, spread, *_ = self._scales
        cube = self.cube
        box = self.trusted()
        starts = np.vstack([self.lowest(), cube.sample(rng, max(10, cube.dim), box)])

        def total(flat: Array) -> tuple[float, Array]:
            """The starts do not interact, so minimising their sum minimises each."""
            costs, gradients = net.slopes((flat.reshape(-1, cube.dim) - centre) / spread)
            return float(costs.sum()), (gradients / spread).ravel()

        ends = minimize(
            total,
            np.clip(starts, *box).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(*(np.tile(side, len(starts)) for side in box)),
            tol=1e-6,
            options={"maxiter": 100},
        ).x
        ends = cube.feasible(ends.reshape(starts.shape))
        return np.asarray(ends[net.predict((ends - centre) / spread)[0].argmin()])
