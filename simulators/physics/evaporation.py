"""Forced evaporation in a crossed dipole trap, by the kinetics of a truncated Boltzmann gas."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.generators import Keysight33522B, as_played
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.physics import rubidium as rb
from shotloop.simulators.simulator import Fire, Knob, Readings, Simulator, Values

KNOTS = 6
DURATION = 4.0  # s
STEPS = 200
ATOMS, TEMPERATURE = 1e6, 60e-6  # as loaded
FULL_VOLTS = 5.0
DECADES_A_VOLT = 0.6  # the power servos are logarithmic
WAISTS = (45e-6, 90e-6)  # m, of the main beam and the one that crosses it
DEPTHS = (400e-6, 100e-6)  # K, of each at full power
WAVELENGTH = 1064e-9
LIFETIME = 15.0  # s, against the background gas
THREE_BODY = 4.3e-41  # m⁶/s
HEATING = 0.15e-6  # K/s, from the beams' pointing noise
PLANCK_OVER_BOLTZMANN = 4.799243e-11  # K s
FEWEST = 2e3  # atoms that the camera can find


class Trap(NamedTuple):
    depth: float  # K
    frequency: float  # rad/s, the geometric mean


class Gas(NamedTuple):
    atoms: float
    temperature: float  # K
    frequency: float  # rad/s, of the trap that holds it


def trap(main: float, cross: float) -> Trap:
    """The trap of two horizontal beams at right angles, for shares of their full power."""
    depths = (DEPTHS[0] * main, DEPTHS[1] * cross)
    radial = [
        4 * rb.BOLTZMANN * depth / (rb.MASS * waist**2)
        for depth, waist in zip(depths, WAISTS, strict=True)
    ]
    axial = radial[0] * (WAVELENGTH / (math.pi * WAISTS[0])) ** 2 / 2
    frequency = (radial[0] * (radial[1] + axial) * sum(radial)) ** (1 / 6)
    # Gravity tips the trap over when it matches the steepest slope of the light.
    hold = (radial[0] * WAISTS[0] + radial[1] * WAISTS[1]) / (2 * math.sqrt(math.e))
    return Trap(sum(depths) * max(1 - rb.GRAVITY / hold, 0) ** 1.5, frequency)


def evolve(gas: Gas, traps: Iterable[Trap], step: float, *, losses: bool = True) -> Gas:
    """Hold the gas in each trap in turn, for `step` seconds."""
    atoms, temperature, frequency = gas
    for depth, new_frequency in traps:
        temperature *= new_frequency / frequency  # adiabatic
        frequency = new_frequency
        left = step
        while left > 0:
            eta = depth / temperature
            if eta < 1 or atoms < 1:
                return Gas(0.0, temperature, frequency)
            thermal = rb.BOLTZMANN * temperature / rb.MASS
            density = atoms * (frequency**2 / (2 * math.pi * thermal)) ** 1.5
            speed = math.sqrt(8 * thermal / math.pi)
            collisions = density * 8 * math.pi * rb.SCATTERING_LENGTH**2 * speed
            # (eta - 4) holds for a deep trap; it is rounded off so as to stay positive.
            escape = collisions * math.exp(-eta) * (eta - 4 + math.hypot(eta - 4, 1.5)) / 2
            # In a shallow trap the top of the distribution spills with no need of a collision.
            spill = 50 * math.exp(-3 * (eta - 2))
            three_body = losses * THREE_BODY * density**2 / 27**0.5
            cooling = escape * max(eta - 2, 0) / 3 + spill / 6
            cooling -= three_body / 3 + losses * HEATING / temperature
            loss = escape + spill + three_body + losses / LIFETIME
            taken = min(left, 0.02 / (loss + abs(cooling) + 1e-9))
            atoms *= math.exp(-loss * taken)
            temperature *= math.exp(-cooling * taken)
            left -= taken
    return Gas(atoms, temperature, frequency)


_KNOT_TIMES = np.linspace(0, DURATION, KNOTS)
_STEP_TIMES = np.linspace(0, DURATION, STEPS + 1)[1:]
_RAMP = [5.0, 4.7, 4.4, 4.1, 3.8, 3.5]


class Evaporation(Simulator):
    parameters = (
        Knob("main", 0, FULL_VOLTS, _RAMP, "V", DURATION),
        Knob("cross", 0, FULL_VOLTS, _RAMP, "V", DURATION),
    )

    def evaporate(self, values: Values, loading: float = 1.0) -> Gas:
        main, cross = (
            10
            ** (DECADES_A_VOLT * (np.interp(_STEP_TIMES, _KNOT_TIMES, values[name]) - FULL_VOLTS))
            for name in ("main", "cross")
        )
        loaded = Gas(ATOMS * loading, TEMPERATURE, trap(1, 1).frequency)
        return evolve(loaded, map(trap, main.tolist(), cross.tolist()), DURATION / STEPS)

    def true_cost(self, values: Values, index: int = 0) -> float | None:
        return self.cost(_image(self.evaporate(values, math.exp(0.04 * self.wander(index)))))

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        loading, counted, fitted = (self.noise * random.standard_normal(3)).tolist()
        played = {name: as_played(values[name]) for name in values}
        gas = self.evaporate(played, math.exp(0.04 * (self.wander(index) + loading)))
        return _image(
            gas._replace(
                atoms=gas.atoms * math.exp(0.03 * counted),
                temperature=gas.temperature * math.exp(0.02 * fitted),
            )
        )

    def cost(self, readings: Readings) -> float | None:
        if readings["atoms"] < FEWEST:
            return None
        ratio = PLANCK_OVER_BOLTZMANN * readings["frequency"] / readings["temperature"]
        return -math.log10(readings["atoms"] * ratio**3)

    def wire(self, fire: Fire) -> dict[str, Instrument]:
        beams, camera = Keysight33522B(), Rig()
        latest = _image(Gas(0, 0, 0))
        beams.on_trigger = lambda: latest.update(
            fire({"main": beams.played(1, _KNOT_TIMES), "cross": beams.played(2, _KNOT_TIMES)})
        )
        camera.source = latest.__getitem__
        return {"beams": beams, "camera": camera}


def _image(gas: Gas) -> Readings:
    """What the camera's fit reports, to four digits. It finds nothing in too small a cloud."""
    found = (gas.atoms, gas.temperature, gas.frequency / (2 * math.pi))
    return {
        name: float(f"{value:.3e}") if gas.atoms >= FEWEST else 0.0
        for name, value in zip(("atoms", "temperature", "frequency"), found, strict=True)
    }
