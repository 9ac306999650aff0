"""Whether shots may go anywhere in the box. It is read from the shots, so it is never lost."""

from __future__ import annotations

import math

import numpy as np

from ...data import History
from ...space import Array, UnitCube
from ...tuning import TUNING


def is_far(cube: UnitCube, x: Array, lowest: Array) -> bool:
    """Whether a shot at x counts as scouting."""
    gaps = (x - lowest)[cube.numeric & (cube.space.whole.region.high > cube.space.whole.region.low)]
    return bool(gaps @ gaps > TUNING.far**2 * len(gaps))


class ScoutingPermit:
    """Lapses for good at the first bad shot that lies far from the lowest shot before it."""

    def __init__(self, cube: UnitCube, history: History, option: bool | None) -> None:
        self._cube, self._history = cube, history
        self._valid = not np.isfinite(cube.max_step).any() if option is None else option
        self._read, self._lowest, self._at = 0, math.inf, cube.start

    def __bool__(self) -> bool:
        new = self._history.shots[self._read :]
        self._read += len(new)
        for x, cost in zip(new.x, new.cost.tolist(), strict=True):
            if cost < self._lowest:
                self._lowest, self._at = cost, x
            elif math.isnan(cost) and self._lowest < math.inf and is_far(self._cube, x, self._at):
                self._valid = False
        return self._valid
