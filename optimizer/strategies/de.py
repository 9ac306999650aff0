"""Differential evolution (Storn and Price), one shot at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..data import History
from ..space import Array, UnitCube, point_key
from .base import Strategy, Suggestion


class DifferentialEvolution(Strategy):
    """A trial competes with its parent. A shot from elsewhere competes with the worst member."""

    def __init__(self, cube: UnitCube, history: History, options: dict[str, Any], seed: int):
        super().__init__(cube, history, options, seed)
        self._size: int = options["population"] or 15 * cube.dim
        self._members: list[int] = []  # rows of the history
        self._parents: dict[bytes, int] = {}  # of the trials that are not measured yet
        self._read = self._turn = 0

    @property
    def model_free(self) -> bool:
        return self.history.begun < self._size and self.roams

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        self._select()
        box = self.trusted()
        if len(self._members) < self._size:
            return Suggestion(self.cube.draw(rng, box), "de", insist=True)
        parent, self._turn = self._turn, (self._turn + 1) % self._size
        points = self.history.shots.x
        crossed = rng.random(self.cube.dim) < self.options["crossover"]
        crossed[rng.integers(self.cube.dim)] = True
        trial = np.where(crossed, self._mutant(rng), points[self._members[parent]])
        outside = (trial < self.cube.low) | (trial > self.cube.high)
        trial = self.cube.repair(np.clip(np.where(outside, rng.uniform(*box), trial), *box))
        self._parents[point_key(trial)] = parent
        return Suggestion(trial, "de", insist=True)

    def _mutant(self, rng: np.random.Generator) -> Array:
        kind, pairs = self.options["mutation"][:-1], int(self.options["mutation"][-1])
        needed = 1 + 2 * pairs
        base, *others = self.history.shots.x[
            rng.choice(self._members, needed, replace=needed > self._size)
        ]
        difference = sum(others[::2]) - sum(others[1::2])
        return np.asarray(
            (self.lowest() if kind == "best" else base) + rng.uniform(0.5, 1) * difference
        )

    def _select(self) -> None:
        shots = self.history.shots
        costs = np.nan_to_num(shots.cost, nan=np.inf)
        for row in range(self._read, len(shots)):
            if len(self._members) < self._size:
                self._members.append(row)
                continue
            rival = self._parents.pop(point_key(shots.x[row]), None)
            if rival is None:
                rival = int(costs[self._members].argmax())
            if costs[row] < costs[self._members[rival]]:
                self._members[rival] = row
        self._read = len(shots)
