"""The scale in which costs are modelled."""

from __future__ import annotations

import math

from .survey import QUIETEST, Survey

_KNEE = 0.1  # of the usual signal; below it the logarithm goes on as a straight line
_LARGEST = 1e8  # scaled costs are clipped to this


class CostScale:
    """A signal's logarithm, in which a Gaussian peak is quadratic even as it fades.

    A cost that is not the negative of a signal is only shifted and divided by its first noise.
    """

    def __init__(self, survey: Survey) -> None:
        self.logarithmic, self._origin = survey.bright, survey.level
        self._unit = -survey.level if survey.bright else survey.noise
        self.first_noise = survey.noise / self._unit
        self.least_noise = QUIETEST if survey.bright else 1e-3
        self.usual = 0.0  # the scaled cost of late

    def follow(self, level: float) -> None:
        """A better level soon becomes the usual one, and a worse one slowly."""
        self.usual += (0.1 if level < self.usual else 0.003) * (level - self.usual)
        self.usual = min(max(self.usual, -50), 50) if self.logarithmic else self.usual

    def brightness(self, cost: float) -> float:
        """A signal as a share of the usual one."""
        return -cost / self._unit * math.exp(self.usual)

    def scaled(self, cost: float) -> float:
        if not self.logarithmic:
            return min(max((cost - self._origin) / self._unit, -_LARGEST), _LARGEST)
        share = self.brightness(cost)
        return self.usual - math.log(max(share, _KNEE)) + min(max(1 - share / _KNEE, 0), 3)

    def unscaled(self, level: float) -> tuple[float, float]:
        """The cost at a scaled one, and its slope there."""
        if not self.logarithmic:
            return self._origin + level * self._unit, self._unit
        knee = self.usual - math.log(_KNEE)
        slope = self._unit * math.exp(-max(min(level, knee), -200))
        return -slope * (1 - max(level - knee, 0)), slope
