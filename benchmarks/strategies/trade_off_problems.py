"""Problems with several objectives. Settings lie in the unit cube, and costs are minimised."""

import numpy as np

from shotloop.optimizer import Parameter, Space, Waveform
from shotloop.simulators import load_simulator

EVERY = 5  # shots between scores


def hypervolume(costs, reference):
    """Exact, by slices along the last objective."""
    costs = costs[(costs < reference).all(axis=1)]
    if len(reference) == 1 or not len(costs):
        return float((reference[0] - costs[:, 0]).max(initial=0))
    costs = costs[costs[:, -1].argsort()]
    depths = np.diff(np.r_[costs[:, -1], reference[-1]])
    return sum(d * hypervolume(costs[: i + 1, :-1], reference[:-1]) for i, d in enumerate(depths))


class Problem:
    """A subclass has `dim`, `reference`, `noise` and `true`. The start is drawn from the seed."""

    shots = 60
    opening_radius = 1.0  # of the random shots that the other tuners begin with

    def __init__(self, seed):
        self.rng = np.random.default_rng([seed, 77])
        self.start = self.rng.random(self.dim)
        self.space = Space(Parameter(f"x{i}", 0, 1, x) for i, x in enumerate(self.start.tolist()))
        self.senses = {f"f{i}": "minimize" for i in range(len(self.reference))}

    def measure(self, x):
        """The noisy costs, or None for a bad shot."""
        return self.true(x) + self.noise * self.rng.standard_normal(len(self.reference))

    def readings(self, costs):
        return dict(zip(self.senses, costs.tolist(), strict=True))

    def point(self, values):
        return self.space.encode(values)


class BraninCurrin(Problem):
    """BoTorch's problem and reference point. The noise is 5% of each objective's range."""

    dim, reference, noise = 2, np.array([18.0, 6.0]), np.array([15.19, 0.63])

    def true(self, x):
        a, b = 15 * x[0] - 5, 15 * x[1]
        valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
        branin = valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10
        ratio = np.polyval([2300, 1900, 2092, 60], x[0]) / np.polyval([100, 500, 4, 20], x[0])
        return np.array([branin, -np.expm1(-1 / (2 * max(x[1], 1e-9))) * ratio])


class Dtlz2(Problem):
    """Six knobs and two objectives. The noise is 5% of their range."""

    dim, reference, noise = 6, np.full(2, 1.1), 0.1125

    def true(self, x):
        count = len(self.reference)
        angles, radius = x[: count - 1] * np.pi / 2, 1 + ((x[count - 1 :] - 0.5) ** 2).sum()
        return radius * (np.r_[1, np.cumprod(np.cos(angles))] * np.r_[np.sin(angles), 1])[::-1]


class Evaporation(Problem):
    """Millions of atoms against µK, over the ten knots that the example leaves free."""

    dim, reference, shots, opening_radius = 10, np.array([0.0, 20.0]), 80, 0.1

    def __init__(self, seed):
        self.simulator = load_simulator("evaporation", seed, {})
        self.space = Space(
            Waveform(knob.name, knob.min, knob.max, knob.knots, knob.start, pinned=[0])
            for knob in self.simulator.parameters
        )
        self.senses = {"atoms": "maximize", "temperature": "minimize"}
        self.start = self.point(self.space.start)

    def point(self, values):
        return np.r_[values["main"][1:], values["cross"][1:]] / 5

    def values(self, x):
        return {"main": [5.0, *5 * x[:5]], "cross": [5.0, *5 * x[5:]]}

    def true(self, x):
        gas = self.simulator.evaporate(self.values(x))
        costs = np.array([-gas.atoms / 1e6, gas.temperature * 1e6])
        return costs if gas.atoms >= 2e3 else self.reference

    def measure(self, x):
        read = self.simulator(self.values(x))
        if self.simulator.cost(read) is None:
            return None
        return np.array([-read["atoms"] / 1e6, read["temperature"] * 1e6])

    def readings(self, costs):
        return {"atoms": -1e6 * costs[0], "temperature": 1e-6 * costs[1]}


PROBLEMS = {"branin-currin": BraninCurrin, "dtlz2": Dtlz2, "evaporation": Evaporation}
