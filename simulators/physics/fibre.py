"""A laser coupled into a single-mode fibre by two mirrors, a lens and a variable retarder."""

import math
from typing import Any

import numpy as np

from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.meters import ThorlabsPM100D, to_digits
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.instruments.supplies import KeysightE36313A, RigolDP832, to_resolution
from shotloop.simulators.simulator import Fire, Knob, Readings, Simulator, Values

WAVELENGTH = 780e-9
POWER = 5e-3  # W, before the fibre
TRANSMISSION = 0.85  # of a perfectly matched beam
PICK_OFF = 0.02  # the share that goes to the monitor
WAIST = 0.5e-3  # m, of the beam and of the fibre's mode at the collimator
DISTANCES = (1.2, 0.2)  # m, from each mirror to the collimator
DEFLECTION = 55e-6  # rad of beam for each volt on a mirror
DEFOCUS = 0.7  # Rayleigh lengths for each volt on the lens
RETARDANCE = 0.6  # rad for each volt
DIVERGENCE = WAVELENGTH / (math.pi * WAIST)

_WIRING = {
    "mirror1_x": ("rigol", "ch1.voltage"),
    "mirror1_y": ("rigol", "ch2.voltage"),
    "mirror2_x": ("keysight", "ch2.voltage"),
    "mirror2_y": ("keysight", "ch3.voltage"),
    "lens": ("keysight", "ch1.voltage"),
    "retarder": ("rigol", "ch3.voltage"),
}


def overlap(offset: float, angle: float, defocus: float) -> float:
    """The power overlap, along one axis, of two Gaussian beams of equal waist.

    The offset is in waists, the angle in divergences, and the defocus (a curvature of the
    wavefront at the collimator, or a shift of the focus at the fibre) in Rayleigh lengths.
    """
    blur = 1 + defocus**2 / 4
    return math.exp(-(offset**2) - (angle + defocus * offset / 2) ** 2 / blur) / math.sqrt(blur)


class Fibre(Simulator):
    parameters = (
        *(Knob(f"mirror{n}_{axis}", 0, 24, 12.0, "V") for n in (1, 2) for axis in "xy"),
        Knob("lens", 0, 5, 2.5, "V"),
        Knob("retarder", 0, 5, 2.5, "V"),
    )

    def __init__(self, seed: int = 0, *, noise: float = 1.0, drift: float = 1.0) -> None:
        super().__init__(seed, noise=noise, drift=drift)
        random = self.fixed_random()
        errors = random.choice([-1, 1], 6) * random.uniform(0.6, 1, 6) * [5, 5, 0, 0, 1.4, 1.4]
        # The second mirror partly makes up for the first, as after a rough alignment by hand.
        errors[2:4] = -errors[0:2] * random.uniform(0.0, 0.5, 2)
        self._aligned = {
            name: start + error
            for (name, start), error in zip(self.start.items(), errors.tolist(), strict=True)
        }

    def optimum(self, index: int = 0) -> dict[str, Any]:
        creep = 0.15 * self.wander(index)  # V, of the first mirror's mount
        return self._aligned | {"mirror1_y": self._aligned["mirror1_y"] + creep}

    def true_cost(self, values: Values, index: int = 0) -> float:
        error = {name: values[name] - best for name, best in self.optimum(index).items()}
        power = POWER * TRANSMISSION * math.cos(RETARDANCE * error["retarder"] / 2) ** 2
        for axis in "xy":
            first, second = (DEFLECTION * error[f"mirror{n}_{axis}"] for n in (1, 2))
            offset = first * DISTANCES[0] + second * DISTANCES[1]
            power *= overlap(offset / WAIST, (first + second) / DIVERGENCE, DEFOCUS * error["lens"])
        return -power

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        applied = {name: to_resolution(float(volts)) for name, volts in values.items()}
        laser, detector = (self.noise * random.standard_normal(2)).tolist()
        power = -self.true_cost(applied, index) * (1 + 0.01 * laser) + 5e-6 * detector
        monitor = POWER * PICK_OFF * (1 + 0.01 * laser + 0.001 * self.noise * random.normal())
        return {"power": to_digits(power), "monitor": to_digits(monitor)}

    def room(self, index: int) -> float:
        """The room's temperature in °C, which the first mirror's mount follows."""
        return round(21 + 0.15 * self.wander(index), 2)

    def cost(self, readings: Readings) -> float:
        return -float(readings["power"])

    def wire(self, fire: Fire) -> dict[str, Instrument]:
        meter, sensors = ThorlabsPM100D(), Rig()
        instruments: dict[str, Instrument] = {
            "rigol": RigolDP832(load=1e6),
            "keysight": KeysightE36313A(load=1e6),
            "meter": meter,
            "sensors": sensors,
        }
        # The bench is as someone left it: switched on and roughly aligned.
        for name, (supply, level) in _WIRING.items():
            output = level.replace("voltage", "output")
            instruments[supply].state |= {level: self.start[name], output: True}

        latest = {"monitor": 0.0}

        def power(_: str) -> Any:
            values = {name: instruments[at].output(level) for name, (at, level) in _WIRING.items()}
            latest.update(fire(values))
            return latest["power"]

        meter.source = power
        # The room is read before a shot, and the monitor holds its value from the last one.
        sensors.source = lambda name: self.room(self.index) if name == "room" else latest[name]
        return instruments
