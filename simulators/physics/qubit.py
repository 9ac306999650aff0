"""A shaped pi pulse on a weakly anharmonic qubit, read out by counting."""

import math

import numpy as np
from numpy.typing import ArrayLike

from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.generators import Keysight33522B, as_played
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.instruments.srs import SG384
from shotloop.simulators.simulator import Array, Fire, Knob, Readings, Simulator, Values

KNOTS = 8
DURATION = 1e-6  # s
STEPS = 42
RABI = 2e6  # Hz for each volt on the mixer
ANHARMONICITY = -2e6  # Hz
NOMINAL = 3.2e9  # Hz, where the qubit was last seen
REPETITIONS = 2000
FALSE_EXCITED, FALSE_GROUND = 0.01, 0.03  # the readout's errors

_LOWER = np.diag([1, math.sqrt(2)], 1)
_KNOT_TIMES = np.linspace(0, DURATION, KNOTS)
_STEP_TIMES = (np.arange(STEPS) + 0.5) * DURATION / STEPS


def populations(rabi: ArrayLike, detuning: float, anharmonicity: float = ANHARMONICITY) -> Array:
    """Of the three levels after a pulse: complex Rabi frequencies in Hz, held for equal times."""
    drive = np.asarray(rabi, dtype=complex)[:, None, None] * _LOWER.T / 2
    levels = np.diag([0, -detuning, anharmonicity - 2 * detuning])
    energies, bases = np.linalg.eigh(levels + drive + drive.conj().swapaxes(1, 2))
    phases = np.exp(-2j * math.pi * energies * DURATION / len(drive))
    state = np.array([1, 0, 0], dtype=complex)
    for step in (bases * phases[:, None, :]) @ bases.conj().swapaxes(1, 2):
        state = step @ state
    return np.asarray(np.abs(state) ** 2)


class Qubit(Simulator):
    parameters = (
        Knob("in_phase", -1, 1, [0.0, *[0.15] * (KNOTS - 2), 0.0], "V", DURATION),
        Knob("quadrature", -1, 1, [0.0] * KNOTS, "V", DURATION),
        Knob("frequency", NOMINAL - 1e6, NOMINAL + 1e6, NOMINAL, "Hz"),
    )

    def __init__(self, seed: int = 0, *, noise: float = 1.0, drift: float = 1.0) -> None:
        super().__init__(seed, noise=noise, drift=drift)
        random = self.fixed_random()
        self._resonance = NOMINAL + float(random.choice([-1, 1]) * random.uniform(2e5, 4e5))

    def chances(self, values: Values, index: int) -> tuple[float, float]:
        """Of being counted in level 1, and in level 2."""
        i, q = (np.interp(_STEP_TIMES, _KNOT_TIMES, values[x]) for x in ("in_phase", "quadrature"))
        detuning = values["frequency"] - self._resonance - 1e4 * self.wander(index)
        _, excited, leaked = populations(RABI * (i + 1j * q), detuning).tolist()
        contrast = 1 - FALSE_EXCITED - FALSE_GROUND
        return FALSE_EXCITED + contrast * excited, contrast * leaked

    def true_cost(self, values: Values, index: int = 0) -> float:
        return -self.chances(values, index)[0]

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        played = {name: as_played(values[name]) for name in ("in_phase", "quadrature")}
        excited, leaked = self.chances({**values, **played}, index)
        if self.noise == 0:
            return {"excited": round(excited, 6), "leaked": round(leaked, 6)}
        repetitions = max(round(REPETITIONS / self.noise**2), 1)
        ones = int(random.binomial(repetitions, excited))
        twos = int(random.binomial(repetitions - ones, leaked / (1 - excited)))
        return {"excited": ones / repetitions, "leaked": twos / repetitions}

    def cost(self, readings: Readings) -> float:
        return -float(readings["excited"])

    def wire(self, fire: Fire) -> dict[str, Instrument]:
        mixer, source, counter = Keysight33522B(), SG384(), Rig()
        source.state["frequency"] = NOMINAL
        latest = {"excited": 0.0, "leaked": 0.0}

        def shot() -> None:
            i, q = (
                mixer.played(n, _KNOT_TIMES) if source.state["rf.output"] else [0.0] * KNOTS
                for n in (1, 2)
            )
            latest.update(
                fire({"in_phase": i, "quadrature": q, "frequency": source.state["frequency"]})
            )

        mixer.on_trigger = shot
        counter.source = latest.__getitem__
        return {"mixer": mixer, "source": source, "counter": counter}
