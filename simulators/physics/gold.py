"""Gold along a line: two seams, of which the richer lies far from the first hole."""

import math
from typing import Any

import numpy as np

from shotloop.simulators.simulator import Knob, Readings, Simulator, Values

BACKGROUND = 1.0
SEAMS = ((1.4, 4.0, 0.7), (5.0, 8.0, 0.6))  # position, richness, width


class Gold(Simulator):
    """Unlike the others, it has no noise or drift unless asked."""

    parameters = (Knob("position", 0, 6, 0.5),)

    def __init__(self, seed: int = 0, *, noise: float = 0.0, drift: float = 0.0) -> None:
        super().__init__(seed, noise=noise, drift=drift)

    def optimum(self, index: int = 0) -> dict[str, Any]:
        # The poorer seam's tail moves the top by less than 1e-5.
        return {"position": SEAMS[1][0] + 0.05 * self.wander(index)}

    def true_cost(self, values: Values, index: int = 0) -> float:
        position = values["position"] - 0.05 * self.wander(index)
        return -BACKGROUND - sum(
            richness * math.exp(-(((position - centre) / width) ** 2) / 2)
            for centre, richness, width in SEAMS
        )

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        gold = 0.1 * self.noise * random.standard_normal() - self.true_cost(values, index)
        return {"gold": round(gold, 9)}

    def cost(self, readings: Readings) -> float:
        return -float(readings["gold"])
