"""What every simulator is: knobs, and readings that depend only on (seed, values, index)."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.rig import Rig

Array = NDArray[np.float64]
Values = Mapping[str, Any]  # a number for each parameter, or a list for a waveform
Readings = dict[str, Any]  # a number for each reading, or an array for a trace
Fire = Callable[[Values], Readings]

_DRIFT_TERMS = 5


@dataclass(frozen=True)
class Knob:
    """A simulator's parameter. A waveform's start is a list, with one value for each knot."""

    name: str
    min: float
    max: float
    start: float | Sequence[float]
    units: str = ""
    duration: float | None = None  # of a waveform, in seconds

    @property
    def knots(self) -> int | None:
        return len(self.start) if isinstance(self.start, Sequence) else None


class Simulator:
    """A subclass needs `parameters` and `measure`; the rest has defaults.

    Calling it fires the next shot. `noise` and `drift` scale the model's own, and 0 turns them off.
    """

    parameters: Sequence[Knob] = ()
    time_axes: ClassVar[Mapping[str, tuple[float, float]]] = {}  # each trace's start and interval

    def __init__(self, seed: int = 0, *, noise: float = 1.0, drift: float = 1.0) -> None:
        if not all(isinstance(x, int | float) and 0 <= x < math.inf for x in (seed, noise, drift)):
            raise ValueError("the seed, the noise and the drift must each be a number, 0 or more")
        self.seed = seed
        self.noise = noise
        self.drift = drift
        self.index = 0  # of the next shot

    def __call__(self, values: Values) -> Readings:
        readings = self.readings(values, self.index)
        self.index += 1
        return readings

    @property
    def start(self) -> dict[str, Any]:
        return {knob.name: np.asarray(knob.start).tolist() for knob in self.parameters}

    def readings(self, values: Values, index: int) -> Readings:
        """What the instruments deliver for the shot with this index, counting from 0."""
        self.check(values)
        return self.measure(values, index, np.random.default_rng([self.seed, 0, index]))

    def check(self, values: Values) -> None:
        """Raise ValueError unless these are this simulator's parameters."""
        names = [knob.name for knob in self.parameters]
        if names and set(names) != set(values):
            raise ValueError(
                f"the simulator's parameters are {', '.join(names)}, "
                f"but it was given {', '.join(values) or 'none'}"
            )
        for knob in self.parameters:
            given = values[knob.name]
            knots = len(given) if hasattr(given, "__len__") else None
            if knots != knob.knots:
                raise ValueError(
                    f"the simulator's {knob.name} is {_shape(knob.knots)}, not {_shape(knots)}"
                )

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        """The physics. All noise must come from `random`, and all drift from `index`."""
        raise NotImplementedError

    def cost(self, readings: Readings) -> float | None:
        """The cost that the simulator's experiment file computes. None is a bad shot."""
        cost: float | None = readings["cost"]
        return cost

    def true_cost(self, values: Values, index: int = 0) -> float | None:
        """The cost without noise, where the drift stands at this index."""
        raise NotImplementedError(f"{type(self).__name__} does not know its noise-free cost")

    def optimum(self, index: int = 0) -> dict[str, Any] | None:
        """The best values, where they are known."""
        return None

    def wire(self, fire: Fire) -> dict[str, Instrument]:
        """Build the instruments, connected so that each shot calls `fire` once."""
        rig = Rig(self.start)
        latest = self.readings(self.start, 0)  # something to read before the first trigger
        rig.on_trigger = lambda: latest.update(fire(dict(rig.state)))
        rig.source = latest.__getitem__
        return {"rig": rig}

    def fixed_random(self) -> np.random.Generator:
        """For what differs from seed to seed but not from shot to shot."""
        return np.random.default_rng([self.seed, 1])

    def wander(self, index: int) -> float:
        """A slow drift that starts at 0 and has a spread of about `drift`.

        It is a sum of sines with periods of 300 to 5,000 shots, so that it needs no history.
        """
        return self.drift * sum(
            (math.sin(rate * index + phase) - math.sin(phase)) / math.sqrt(_DRIFT_TERMS)
            for rate, phase in self._sines
        )

    @cached_property
    def _sines(self) -> list[tuple[float, float]]:
        rates = 2 * math.pi / np.geomspace(300, 5000, _DRIFT_TERMS)
        phases = np.random.default_rng([self.seed, 2]).uniform(0, 2 * math.pi, _DRIFT_TERMS)
        return list(zip(rates.tolist(), phases.tolist(), strict=True))


def _shape(knots: int | None) -> str:
    return "one number" if knots is None else f"a waveform of {knots} knots"
