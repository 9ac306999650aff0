"""Compression of a magneto-optical trap, as a Gaussian cloud with a size and a temperature."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import numpy as np

from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.generators import Keysight33522B, as_played
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.instruments.scopes import KeysightInfiniiVision, to_levels
from shotloop.simulators.physics import rubidium as rb
from shotloop.simulators.simulator import Array, Fire, Knob, Readings, Simulator, Values

KNOTS = 21
DURATION = 0.02  # s
STEP = 1e-4  # s
ATOMS = 3e8
SATURATION = 6.0  # of all six beams together
EDDY_TIME = 2e-3  # s, by which the field lags its coil
DEPUMPING = 2e-3  # the share of full repump power at which half the atoms are dark
REABSORPTION = 0.3  # how much more readily scattered light is absorbed, at full saturation
COLLISIONS = 4e-16  # m³/s, light-assisted loss for a fully excited cloud
FLIGHT = 1e-3  # s, between release and the probe

PROBE_LINEWIDTHS = 4.0  # its detuning, so that a dense cloud still lets light through
PROBE_VOLTS = 1.0
PROBE_START, PROBE_INTERVAL = -5e-4, 1e-6  # s
PROBE_TIMES = PROBE_START + PROBE_INTERVAL * np.arange(1000)
# The photodiode sees no light, then a pulse through the atoms, then one after they have gone.
DARK, SHADOWED, REFERENCE = slice(0, 200), slice(250, 550), slice(650, 950)
SCOPE_SCALE, SCOPE_OFFSET = 0.2, 0.5


class Cloud(NamedTuple):
    atoms: float
    size: float  # m, the standard deviation along each axis
    temperature: float  # K

    @property
    def optical_depth(self) -> float:
        """On resonance, through the centre, after the flight."""
        variance = self.size**2 + rb.BOLTZMANN * self.temperature / rb.MASS * FLIGHT**2
        return self.atoms * rb.CROSS_SECTION / (2 * math.pi * variance)


class Light(NamedTuple):
    """What the beams and the field do to an atom."""

    damping: float  # 1/s
    spring: float  # 1/s²
    repulsion: float  # m³/s², for each atom of the cloud
    temperature: float  # K, towards which it cools
    excited: float  # the share of the atoms


def light(detuning: Any, repump: Any, gradient: Any) -> Light:
    """For a red detuning in linewidths, a share of full repump power, and tesla per metre.

    Arrays give arrays.
    """
    bright = repump / (repump + DEPUMPING)
    lorentzian = 1 / (1 + SATURATION + 4 * detuning**2)
    excited = bright * SATURATION * lorentzian / 2
    friction = 8 * (SATURATION / 6) * detuning * lorentzian**2
    damping = bright * friction * rb.RECOIL_VELOCITY * rb.WAVENUMBER
    spring = damping * rb.BOHR_MAGNETON * gradient / (rb.HBAR * rb.WAVENUMBER)
    reabsorbed = bright * REABSORPTION * rb.CROSS_SECTION * SATURATION * lorentzian
    push = rb.RECOIL_VELOCITY * rb.LINEWIDTH * excited * reabsorbed / (4 * math.pi)
    # Polarisation-gradient cooling goes as the light shift, and a strong field spoils it.
    temperature = 10e-6 + 40e-6 * SATURATION / detuning + 400e-6 * gradient**2
    return Light(damping, spring, push / (12 * math.sqrt(math.pi)), temperature, excited)


def evolve(cloud: Cloud, lights: Iterable[Sequence[float]]) -> Cloud:
    """Follow the cloud from rest, one STEP for each light."""
    atoms, size, temperature = cloud
    growth = 0.0  # m/s
    for damping, spring, repulsion, cold, excited in lights:
        pressure = rb.BOLTZMANN * temperature / (rb.MASS * size) + repulsion * atoms / size**2
        growth = (growth + STEP * (pressure - spring * size)) / (1 + STEP * damping)
        # A step never more than halves the size, however hard the cloud is driven.
        expansion = max(1 + STEP * growth / size, 0.5)
        size *= expansion
        temperature = cold + (temperature / expansion**2 - cold) * math.exp(-2 * STEP * damping)
        atoms /= 1 + STEP * COLLISIONS * excited * atoms / (4 * math.pi * size**2) ** 1.5
    return Cloud(atoms, size, temperature)


def _calibrated(detuning: Any, repump: Any, gradient: Any) -> Light:
    """From control voltages: 1 to 11 linewidths, 0.01 to 100% of the repump, 5 to 55 G/cm."""
    return light(1 + 2 * detuning, 10 ** (0.8 * (repump - 5)), 0.05 + 0.1 * gradient)


_LOADING = {"detuning": 0.75, "repump": 5.0, "field": 0.5}  # V, before the ramps
_KNOT_TIMES = np.linspace(0, DURATION, KNOTS)
_STEP_TIMES = np.arange(STEP / 2, DURATION, STEP)


def _ramp(first: float, last: float) -> list[float]:
    return [round(volts, 2) for volts in np.linspace(first, last, KNOTS).tolist()]


class Mot(Simulator):
    parameters = (
        Knob("detuning", 0, 5, _ramp(0.75, 1.75), "V", DURATION),
        Knob("repump", 0, 5, _ramp(5, 2), "V", DURATION),
        Knob("field", 0, 5, _ramp(0.5, 2.5), "V", DURATION),
    )
    time_axes: ClassVar = {"probe": (PROBE_START, PROBE_INTERVAL)}

    def __init__(self, seed: int = 0, *, noise: float = 1.0, drift: float = 1.0) -> None:
        super().__init__(seed, noise=noise, drift=drift)
        self._loaded = evolve(Cloud(ATOMS, 1e-3, 1e-4), [_calibrated(*_LOADING.values())] * 500)

    def compress(self, values: Values, loading: float = 1.0) -> Cloud:
        detuning, repump, coil = (
            np.interp(_STEP_TIMES, _KNOT_TIMES, values[name]).clip(0, 5) for name in _LOADING
        )
        lagging = accumulate(
            coil.tolist(),
            lambda field, wanted: field + (wanted - field) * STEP / EDDY_TIME,
            initial=_LOADING["field"],
        )
        columns = _calibrated(detuning, repump, np.array(list(lagging)[1:]))
        lights = np.transpose(columns).tolist()
        return evolve(self._loaded._replace(atoms=self._loaded.atoms * loading), lights)

    def true_cost(self, values: Values, index: int = 0) -> float:
        return -self.compress(values, math.exp(0.03 * self.wander(index))).optical_depth

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        loading = math.exp(0.03 * (self.wander(index) + self.noise * random.standard_normal()))
        cloud = self.compress({name: as_played(values[name]) for name in values}, loading)
        volts = 0.02 + 0.01 * self.noise * random.standard_normal(len(PROBE_TIMES))
        probe = PROBE_VOLTS * math.exp(0.02 * self.noise * random.standard_normal())
        volts[SHADOWED] += probe * math.exp(-cloud.optical_depth / (1 + 4 * PROBE_LINEWIDTHS**2))
        volts[REFERENCE] += probe
        counted, fitted = (0.02 * self.noise * random.standard_normal(2)).tolist()
        return {
            "probe": to_levels(volts, SCOPE_SCALE, SCOPE_OFFSET),
            "atoms": float(f"{cloud.atoms * math.exp(counted):.3e}"),
            "temperature": float(f"{cloud.temperature * math.exp(fitted):.3e}"),
        }

    def cost(self, readings: Readings) -> float | None:
        volts: Array = np.asarray(readings["probe"])
        shadowed, reference = (
            volts[at].mean() - volts[DARK].mean() for at in (SHADOWED, REFERENCE)
        )
        clipped = np.isin(volts, to_levels(np.array([-np.inf, np.inf]), SCOPE_SCALE, SCOPE_OFFSET))
        if clipped.any() or min(shadowed, reference) <= 0:
            return None
        return (1 + 4 * PROBE_LINEWIDTHS**2) * math.log(shadowed / reference)

    def wire(self, fire: Fire) -> dict[str, Instrument]:
        lasers, coil, scope = Keysight33522B(), Keysight33522B(), KeysightInfiniiVision()
        camera, latest = Rig(), Readings(atoms=0.0, temperature=0.0)
        camera.source = latest.__getitem__

        def shot() -> None:
            # The first generator's sync output triggers the second, and the probe the scope.
            coil.external_trigger()
            values = {
                "detuning": lasers.played(1, _KNOT_TIMES),
                "repump": lasers.played(2, _KNOT_TIMES),
                "field": coil.played(1, _KNOT_TIMES),
            }
            latest.update(fire(values))
            signals: dict[str, Any] = {"ch1": (PROBE_TIMES, latest["probe"])}
            scope.source = lambda channel: signals.get(channel, 0.0)
            scope.external_trigger()

        lasers.on_trigger = shot
        return {"lasers": lasers, "coil": coil, "scope": scope, "camera": camera}
