"""A random bowl, with axes that lie along no single knob."""

from typing import Any

import numpy as np

from shotloop.simulators.simulator import Knob, Readings, Simulator, Values

MOST_DIMENSIONS = 1000
CONDITION = 20.0  # the steepest curvature over the flattest


class Quadratic(Simulator):
    """The cost is 1 at the start and 0 at the bottom."""

    def __init__(
        self, seed: int = 0, *, dimension: int = 10, noise: float = 1.0, drift: float = 1.0
    ) -> None:
        super().__init__(seed, noise=noise, drift=drift)
        if not isinstance(dimension, int) or not 1 <= dimension <= MOST_DIMENSIONS:
            raise ValueError(f"the dimension is {dimension!r}; use 1 to {MOST_DIMENSIONS}")
        self.parameters = [Knob(f"x{n + 1}", -1, 1, 0.0) for n in range(dimension)]
        random = self.fixed_random()
        self._bottom = random.choice([-1, 1], dimension) * random.uniform(0.1, 0.7, dimension)
        self._creep = random.normal(0, 0.005, dimension)
        rotation = np.linalg.qr(random.standard_normal((dimension, dimension)))[0]
        axes = rotation * np.sqrt(np.geomspace(1, CONDITION, dimension))
        self._axes = axes / np.linalg.norm(self._bottom @ axes)

    def optimum(self, index: int = 0) -> dict[str, Any]:
        bottom = self._bottom + self._creep * self.wander(index)
        return {knob.name: x for knob, x in zip(self.parameters, bottom.tolist(), strict=True)}

    def true_cost(self, values: Values, index: int = 0) -> float:
        offset = [values[name] - best for name, best in self.optimum(index).items()]
        return float(np.sum((offset @ self._axes) ** 2))

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        cost = self.true_cost(values, index) + 0.01 * self.noise * random.standard_normal()
        return {"cost": round(cost, 9)}
