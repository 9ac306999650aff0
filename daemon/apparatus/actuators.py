"""Moves knobs, never faster than their slew rate nor by more than their largest step at once."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from shotloop.daemon.apparatus.instruments import Rig
from shotloop.daemon.config.parameters import ParameterSpec
from shotloop.daemon.core.records import Values
from shotloop.drivers import Curve

RAMP_TICK = 0.02

# Waits for some seconds. It may raise, to end the move where it stands.
Wait = Callable[[float], None]


class Knobs:
    """The parameters that drive an instrument."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.specs = {name: spec for name, spec in rig.experiment.parameters.items() if spec.sets}
        self.references = {name: str(spec.sets) for name, spec in self.specs.items()}
        self._written: Values = {}

    def readable(self, name: str) -> bool:
        quantity = self.rig.experiment.quantity(self.references[name])
        return quantity.readable and quantity.kind != "waveform"

    def read(self, name: str) -> Any:
        return self.rig.get(self.references[name])

    def is_at(self, name: str, wanted: Any, present: Any) -> bool:
        return self.rig.agrees(self.references[name], wanted, present)

    def as_start(self, name: str, present: Any) -> Any:
        """A value read back, as the parameter's own: instruments round, and respell words."""
        spec = self.specs[name]
        if spec.choices:
            return next((c for c in spec.choices if self.is_at(name, c, present)), present)
        assert isinstance(spec.min, float) and isinstance(spec.max, float)
        if not spec.min <= present <= spec.max:
            bound = spec.min if present < spec.min else spec.max
            return bound if self.is_at(name, bound, present) else float(present)
        if step := spec.step or spec.integer:
            steps = min(round((present - spec.min) / step), (spec.max - spec.min) // step)
            return spec.min + steps * step
        return float(present)

    def move(self, values: Values, wait: Wait) -> None:
        """Ramped knobs travel together in a straight line, which keeps their constraints."""
        targets = {name: value for name, value in values.items() if name in self.specs}
        origins = {name: self._origin(name) for name in targets if _is_ramped(self.specs[name])}
        ramps = {name: origin for name, origin in origins.items() if origin is not None}
        for name, target in targets.items():
            if name not in ramps:
                self._write(name, target)
        if ramps:
            self._ramp(ramps, targets, wait)

    def _origin(self, name: str) -> float | None:
        """Ramps start from where the instrument says it is: someone may have turned the knob."""
        return float(self.read(name)) if self.readable(name) else self._written.get(name)

    def _ramp(self, origins: dict[str, float], targets: Values, wait: Wait) -> None:
        spans = [(abs(targets[name] - origins[name]), self.specs[name]) for name in origins]
        seconds = max(span / (spec.max_slew or math.inf) for span, spec in spans)
        fewest_steps = max(1.0, *(span / (spec.max_step or math.inf) for span, spec in spans))
        left, tick = 1.0, RAMP_TICK
        while left > 0:
            share = min(left, 1 / fewest_steps, tick / seconds if seconds else 1.0)
            left = 0.0 if math.isclose(share, left) else left - share
            # Time spent writing is not counted, as we cannot know when in it the value changed.
            wait(share * seconds)
            began = time.monotonic()
            for name, origin in origins.items():
                self._write(name, self._between(name, origin, targets[name], left))
            tick = max(RAMP_TICK, min(time.monotonic() - began, 10 * RAMP_TICK))

    def _between(self, name: str, origin: float, target: float, left: float) -> float:
        if not left:
            return target
        quantity = self.rig.experiment.quantity(self.references[name])
        travelled = (1 - left) * (target - origin)
        value = origin + (travelled if quantity.kind == "number" else math.trunc(travelled))
        # An instrument found just outside its driver's range must still be able to come back.
        low = -math.inf if quantity.min is None else quantity.min
        high = math.inf if quantity.max is None else quantity.max
        return min(max(value, low), high)

    def _write(self, name: str, value: Any) -> None:
        self._written[name] = value
        if isinstance(value, list):
            value = Curve(np.array(self.specs[name].knot_times), np.array(value))
        self.rig.set(self.references[name], value)


def _is_ramped(spec: ParameterSpec) -> bool:
    return spec.kind == "number" and bool(spec.max_slew or spec.max_step)
