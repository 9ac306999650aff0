"""The shots as they were told, for the user to read back or save."""

from __future__ import annotations

import math
from collections import deque

from .data import Observation
from .records import Shot
from .space import Setting, Space


class ShotTable:
    """Each `x` is a setting in real units, which takes a tenth of a dict's memory."""

    def __init__(self, space: Space, context: tuple[str, ...], sign: int, most: int | None) -> None:
        self._space, self._context, self._sign = space, context, sign
        self._rows: deque[tuple[Observation, str, int]] = deque(maxlen=most)
        self.run = 0
        self.knobs: set[str] = set()
        """Parameters that stand among the readings only because the formula uses them."""

    def append(self, shot: Observation, values: Setting, source: str) -> None:
        self._rows.append((shot._replace(x=self._space.vector(values)), source, self.run))

    def shots(self) -> list[Shot]:
        return [
            Shot(
                self._space.values(shot.x),
                _known(self._sign * shot.cost),
                shot.deviation or None,
                {name: v[()] for name, v in shot.readings.items() if name not in self.knobs},
                dict(zip(self._context, map(_known, shot.context), strict=True)),
                _known(shot.clock),
                source,
                run,
            )
            for shot, source, run in self._rows
        ]


def _known(number: float) -> float | None:
    return None if math.isnan(number) else number
