"""A monotonic map from costs to heights, bent so that the landscape looks most like a bowl."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..parameters import Array


@dataclass(frozen=True)
class Warp:
    """Maps low to 0 and low + span to 1 by a logarithm, and goes on straight beyond them.

    `bend` is ln(slope at low / slope at the top). Negative suits a peak on a floor, whose logarithm
    is a parabola; positive suits costs with a long tail of poor values.
    """

    low: float
    span: float
    bend: float = 0.0

    @classmethod
    def expected_for(cls, costs: Array) -> Warp:
        """Straight, unless the costs are minus a signal: then it takes that signal's logarithm."""
        # The top is a quantile, so that a rare wild cost cannot move it.
        low, top = np.quantile(costs, [0, 0.98], method="higher").tolist()
        # Equal costs give no scale: one says nothing of the noise, and many say that there is none.
        span = top - low or float(np.ptp(costs)) or (abs(low) or 1.0) / len(costs) ** 6
        is_signal = low < 0 and top < -0.1 * low
        return cls(low, span, math.log(max(top / low, 0.05)) if is_signal else 0.0)

    @property
    def _bend(self) -> float:
        return self.bend if abs(self.bend) > 1e-7 else 1e-7

    def height(self, cost: Array) -> Array:
        share = np.clip((cost - self.low) / self.span, -100, 100)
        inside = np.clip(share, 0, 1)
        height = np.log1p(math.expm1(self._bend) * inside) / self._bend
        return np.asarray(height + self.slope(height) * (share - inside))

    def cost(self, height: Array) -> Array:
        inside = np.minimum(np.maximum(height, 0), 1)
        share = np.expm1(self._bend * inside) / math.expm1(self._bend)
        return np.asarray(self.low + self.span * (share + (height - inside) / self.slope(height)))

    def variance(self, cost: Array, deviation: Array) -> Array | float:
        """The variance in height that a stated deviation in cost amounts to."""
        if not deviation.any():
            return 0.0
        return np.asarray((self.height(cost + deviation) - self.height(cost - deviation)) ** 2 / 4)

    def slope(self, height: Array) -> Array:
        """The change in height for a change in cost of one span."""
        bend = self._bend
        return np.asarray(
            math.expm1(bend) / bend * np.exp(-bend * np.minimum(np.maximum(height, 0), 1))
        )
