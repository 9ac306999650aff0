"""The shots as they were told, for the user to read back or save."""

from __future__ import annotations

import math
import sys
from collections import deque
from numbers import Integral

from .data import Observation
from .goal import Goal
from .records import Shot
from .space import Setting, Space


class ShotTable:
    """Each `x` is a setting in real units, which takes a tenth of a dict's memory."""

    def __init__(self, space: Space, context: tuple[str, ...], goal: Goal, most: int | None):
        whole = isinstance(most, Integral) and not isinstance(most, bool)
        if most is not None and not (whole and 0 <= most <= sys.maxsize):
            raise ValueError(f"keep_shots must be a whole number, 0 or more, or None, not {most!r}")
        self._space, self._context, self._goal = space, context, goal
        self._rows: deque[tuple[Observation, str, int]] = deque(
            maxlen=None if most is None else int(most)
        )
        self.run = 0

    def append(self, shot: Observation, values: Setting, source: str) -> None:
        self._rows.append((shot._replace(x=self._space.vector(values)), source, self.run))

    def shots(self) -> list[Shot]:
        return [
            Shot(
                self._space.values(shot.x),
                _known(self._goal.sign * shot.cost),
                shot.deviation or None,
                {name: v[()] for name, v in shot.readings.items() if name not in self._goal.knobs},
                dict(zip(self._context, map(_known, shot.context), strict=True)),
                _known(shot.clock),
                source,
                run,
            )
            for shot, source, run in self._rows
        ]


def _known(number: float) -> float | None:
    return None if math.isnan(number) else number
