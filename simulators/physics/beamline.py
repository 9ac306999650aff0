"""An electron beam steered and focused on a screen, by linear optics with misaligned magnets."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from shotloop.simulators.simulator import Array, Knob, Readings, Simulator, Values

# Across the beam, lengths are in mm and angles in mrad. Along it they are in metres.
EMITTANCE = 0.03  # mm mrad
QUADRUPOLE_LENGTH = 0.12
PIPE, COLLIMATOR = 10.0, 2.5  # half-widths
RESOLUTION = 0.02  # of the screen
# Each element, and the drift before it.
LATTICE = (
    ("steerer1", 0.3),
    ("quad1", 0.4),
    ("quad2", 0.4),
    ("quad3", 0.4),
    ("steerer2", 0.3),
    ("collimator", 0.6),
    ("screen", 0.9),
)
SPOT = ("x", "y", "size_x", "size_y")


class Beam(NamedTuple):
    """In one plane: the mean position and angle, and their covariance."""

    centroid: Array
    covariance: Array

    @property
    def size(self) -> float:
        return math.sqrt(self.covariance[0, 0])

    def through(self, matrix: Array, offset: float = 0.0) -> Beam:
        """After an element whose axis lies `offset` from the pipe's."""
        axis = np.array([offset, 0.0])
        return Beam(matrix @ (self.centroid - axis) + axis, matrix @ self.covariance @ matrix.T)

    def share_within(self, half_width: float) -> float:
        edges = (np.array([-half_width, half_width]) - self.centroid[0]) / self.size
        return (math.erf(edges[1] / math.sqrt(2)) - math.erf(edges[0] / math.sqrt(2))) / 2


def transfer_matrix(length: float, strength: float = 0.0) -> Array:
    """Of a quadrupole, which focuses if its strength in 1/m² is positive. Of a drift if it is 0."""
    phase = np.sqrt(complex(strength)) * length
    cosine, sine = np.cos(phase).real, length * np.sinc(phase / math.pi).real
    return np.array([[cosine, sine], [-strength * sine, cosine]])


class Beamline(Simulator):
    """The cost is the electrons' r.m.s. distance from the middle of the screen."""

    parameters = (
        *(Knob(f"quad{n}", -15, 15, k, "1/m²") for n, k in ((1, 1.0), (2, -2.0), (3, 1.0))),
        *(Knob(f"steerer{n}_{axis}", -2, 2, 0.0, "mrad") for n in (1, 2) for axis in "xy"),
    )

    def __init__(self, seed: int = 0, *, noise: float = 1.0, drift: float = 1.0) -> None:
        super().__init__(seed, noise=noise, drift=drift)
        random = self.fixed_random()
        self._incoming: dict[str, Beam] = {}
        self._offsets: dict[str, float] = {}
        for axis in "xy":
            beta, alpha = random.uniform(4, 8), random.uniform(-0.5, 0.5)
            twiss = np.array([[beta, -alpha], [-alpha, (1 + alpha**2) / beta]])
            centroid = random.choice([-1, 1]) * random.uniform(0.4, 1, 2) * [0.4, 0.2]
            self._incoming[axis] = Beam(centroid, EMITTANCE * twiss)
            self._offsets |= {f"quad{n}_{axis}": random.uniform(-0.5, 0.5) for n in (1, 2, 3)}

    def track(self, values: Values, axis: str, angle: float = 0.0) -> dict[str, Beam]:
        """The beam after each element, if it comes in `angle` off its usual direction."""
        beam, sign = _kicked(self._incoming[axis], angle), 1 if axis == "x" else -1
        beams = {}
        for name, drift in LATTICE:
            beam = beam.through(transfer_matrix(drift))
            if name.startswith("quad"):
                matrix = transfer_matrix(QUADRUPOLE_LENGTH, sign * values[name])
                beam = beam.through(matrix, self._offsets[f"{name}_{axis}"])
            elif name.startswith("steerer"):
                beam = _kicked(beam, values[f"{name}_{axis}"])
            beams[name] = beam
        return beams

    def true_readings(self, values: Values, index: int = 0) -> Readings:
        """The readings without noise, where the drift stands at this index."""
        readings: Readings = {}
        orbit, passed = [], 1.0
        for axis, angle in (("x", 0.01 * self.wander(index)), ("y", 0.0)):
            beams = self.track(values, axis, angle)
            readings[axis] = float(beams["screen"].centroid[0])
            readings[f"size_{axis}"] = math.hypot(beams["screen"].size, RESOLUTION)
            orbit += [beam.centroid[0] for name, beam in beams.items() if name.startswith("quad")]
            passed *= min(
                beam.share_within(COLLIMATOR if name == "collimator" else PIPE)
                for name, beam in beams.items()
            )
        return readings | {"loss": 1 - passed, "orbit": np.array(orbit)}

    def true_cost(self, values: Values, index: int = 0) -> float:
        return self.cost(self.true_readings(values, index))

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        readings = self.true_readings(values, index)
        for axis in "xy":
            readings[axis] += 0.01 * self.noise * random.standard_normal()
            readings[f"size_{axis}"] *= math.exp(0.02 * self.noise * random.standard_normal())
        readings["loss"] += 0.002 * self.noise * random.standard_normal()
        readings["orbit"] += 0.02 * self.noise * random.standard_normal(len(readings["orbit"]))
        return readings

    def cost(self, readings: Readings) -> float:
        return float(np.linalg.norm([readings[name] for name in SPOT]))


def _kicked(beam: Beam, angle: float) -> Beam:
    return beam._replace(centroid=beam.centroid + np.array([0.0, angle]))
