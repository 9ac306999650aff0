"""A tuning problem in the unit cube, whose optimum is known."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shotloop.optimizer import Parameter, Space, Waveform


@dataclass(frozen=True)
class Problem:
    start: np.ndarray
    true: Callable  # the noise-free cost of (x, shot); None is a bad shot
    lowest: float
    noisy: Callable  # a measurement of (true cost, rng)
    shots: int
    knots: int = 0  # of each waveform, if the columns form waveforms
    max_step: float | None = None

    def space(self):
        if not self.knots:
            return Space(
                Parameter(f"x{i}", 0, 1, float(start), max_step=self.max_step)
                for i, start in enumerate(self.start)
            )
        rows = enumerate(self.start.reshape(-1, self.knots).tolist())
        return Space(Waveform(f"w{i}", 0, 1, self.knots, start) for i, start in rows)

    def regret(self, x, shot):
        """The share of the start's distance from the optimum that is left at x."""
        cost = self.true(x, shot)
        return (
            1.0 if cost is None else (cost - self.lowest) / (self.true(self.start, 0) - self.lowest)
        )


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(math.log(low), math.log(high), size))
