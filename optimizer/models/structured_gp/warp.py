"""A monotonic map from costs to levels, bent so that the landscape looks most like a bowl."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...space import Array
from ...tuning import TUNING


def _nonzero(number: float) -> float:
    return number if abs(number) > 1e-7 else 1e-7


def _log_curve(share: Array, bend: float) -> Array:
    """A logarithm that goes from (0, 0) to (1, 1); its slope falls by the factor e^bend."""
    return np.asarray(np.log1p(math.expm1(_nonzero(bend)) * share) / _nonzero(bend))


def _exp_curve(share: Array, bend: float) -> Array:
    """The inverse of `_log_curve`."""
    return np.asarray(np.expm1(_nonzero(bend) * share) / math.expm1(_nonzero(bend)))


def _exp_slope(share: Array, bend: float) -> Array:
    return np.asarray(_nonzero(bend) / math.expm1(_nonzero(bend)) * np.exp(bend * share))


def _inside(share: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(share, 0), 1))


@dataclass(frozen=True)
class Warp:
    """A shifted Box-Cox transform that maps low to 0 and low + span to 1, and is straight beyond.

    `bend` places the shift: it is ln(top / low) if that is the cost's own zero. The exponent is
    `power / bend`, so a `power` of 0 takes the logarithm, and one equal to `bend` changes nothing.
    """

    low: float
    span: float
    bend: float = 0.0
    power: float = 0.0

    @classmethod
    def expected_for(cls, costs: Array) -> Warp:
        """Straight, unless the costs are minus a signal: then it takes that signal's logarithm."""
        # The top is a quantile, so that a rare wild cost cannot move it.
        low, top = float(costs.min()), float(np.sort(costs)[math.ceil(0.98 * (len(costs) - 1))])
        # Equal costs give no scale: one says nothing of the noise, and many say that there is none.
        span = top - low or float(np.ptp(costs)) or (abs(low) or 1.0) / len(costs) ** 6
        if low > 0:
            bend = math.log(min(top / low, 1 / TUNING.faintest))
            return cls(low, span, bend, bend)
        is_signal = low < 0 and top < -0.2 * low
        return cls(low, span, math.log(max(top / low, TUNING.faintest)) if is_signal else 0.0)

    def level(self, cost: Array) -> Array:
        share = np.clip((cost - self.low) / self.span, -100, 100)
        inside = _inside(share)
        level = _exp_curve(_log_curve(inside, self.bend), self.power)
        return np.asarray(level + self.slopes(level)[0] * (share - inside))

    def cost(self, level: Array) -> Array:
        inside = _inside(level)
        share = _exp_curve(_log_curve(inside, self.power), self.bend)
        return np.asarray(self.low + self.span * (share + (level - inside) / self.slopes(level)[0]))

    def slopes(self, level: Array) -> tuple[Array, Array]:
        """The change in level for a change of one span in the cost, and in its logarithm."""
        logarithm = _log_curve(_inside(level), self.power)
        by_logarithm = _exp_slope(logarithm, self.power)
        return by_logarithm / _exp_slope(logarithm, self.bend), by_logarithm
