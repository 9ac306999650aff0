"""Instruments for rehearsing an experiment whose physics is unknown.

Every reading follows one made-up peak in the knobs, so that a run has something to climb.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from shotloop.simulators.instruments import generators, meters, scopes, srs, supplies
from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.generator import Generator

# By the name of the driver that speaks to it.
MODELS: dict[str, Callable[[], Instrument]] = {
    "keysight-33500": generators.Keysight33522B,
    "keysight-33600": generators.Keysight33622A,
    "keysight-3446x": meters.Keysight34465A,
    "keysight-e36300": supplies.KeysightE36313A,
    "keysight-infiniivision": scopes.KeysightInfiniiVision,
    "rigol-dg1000z": generators.RigolDG1062Z,
    "rigol-dp800": supplies.RigolDP832,
    "rigol-ds1000z": scopes.RigolDS1104Z,
    "srs-sg380": srs.SG384,
    "srs-sr830": srs.SR830,
    "thorlabs-pm100": meters.ThorlabsPM100D,
}

_NOISE = 0.01


class Peak:
    """A noisy signal from 0.1 to 0.9. With `rising` false it is a dip, for a cost."""

    def __init__(self, bounds: Mapping[str, tuple[float, float]], *, rising: bool) -> None:
        self.bounds = bounds
        self._rising = rising
        self._random = np.random.default_rng(0)
        self._best = {name: self._random.uniform(0.2, 0.8) for name in bounds}

    def __call__(self, values: Mapping[str, Any]) -> float:
        misses = [
            np.mean(((np.asarray(values[name]) - low) / (high - low or 1) - self._best[name]) ** 2)
            for name, (low, high) in self.bounds.items()
        ]
        peak = math.exp(-10 * sum(misses) / max(len(misses), 1))
        signal = 0.1 + 0.8 * (peak if self._rising else 1 - peak)
        return signal * (1 + _NOISE * self._random.standard_normal())


class StandIns:
    """Instruments that all measure one peak, whose knobs are named as instrument.quantity."""

    def __init__(self, peak: Peak) -> None:
        self.instruments: dict[str, Instrument] = {}
        self._peak = peak
        self._random = np.random.default_rng(1)
        self._shapes: dict[tuple[str, str], Callable[[float], Any]] = {}

    def add(self, name: str, instrument: Instrument) -> None:
        self.instruments[name] = instrument
        instrument.self_triggering = True
        if isinstance(instrument, Generator):  # its owner may switch it on by hand
            instrument.state |= {f"ch{n}.output": True for n in instrument.channels}
        instrument.source = partial(self._reading, name)

    def shape(self, name: str, quantity: str, reading: Callable[[float], Any]) -> None:
        """Give a reading its own function of the signal, which runs from 0 to 1."""
        self._shapes[name, self.instruments[name].inputs.get(quantity, quantity)] = reading

    def hold(self, name: str, quantity: str, value: Any) -> None:
        """Make a quantity read this value, so that an interlock on it is satisfied."""
        instrument = self.instruments[name]
        if quantity in instrument.state:
            instrument.state[quantity] = value
        else:
            self.shape(name, quantity, lambda signal: value)

    def cover(self, name: str, windows: Sequence[Sequence[float]]) -> None:
        """Set a scope's screen to show these spans of time, as its owner would have by hand."""
        begin, end = float(np.min(windows)), float(np.max(windows))
        self.instruments[name].state |= {"timebase": (end - begin) / 8, "delay": (begin + end) / 2}

    def _reading(self, name: str, measured: str) -> Any:
        instrument = self.instruments[name]
        signal = self._peak({knob: self._position(knob) for knob in self._peak.bounds})
        if shape := self._shapes.get((name, measured)):
            return shape(signal)
        state: Mapping[str, Any] = instrument.state
        match instrument:
            case scopes.Scope():
                return self._pulse(instrument, measured, signal)
            case supplies.Supply():
                return None
            case srs.SR830():
                return signal * instrument.full_scale
            case meters.ThorlabsPM100D():
                return signal * min(state["range"], 1e-3)
            case meters.Keysight34465A():
                return signal * min(state["voltage_range"], 1.0)
        return signal

    def _pulse(self, scope: scopes.Scope, channel: str, signal: float) -> tuple[Any, Any]:
        """A broad, noisy pulse that fits the screen, as times and volts."""
        across = np.linspace(-6, 6, 241)  # divisions
        noise = self._random.normal(0, 0.04, len(across))
        height = 3 * signal * np.exp(-((across / 4) ** 2)) + noise
        middle = scope.offset_sign * scope.state[f"{channel}.offset"]
        times = scope.state["delay"] + across * scope.state["timebase"]
        return times, middle + height * scope.state[f"{channel}.scale"]

    def _position(self, knob: str) -> Any:
        name, _, quantity = knob.partition(".")
        instrument = self.instruments[name]
        if isinstance(instrument, Generator) and quantity.endswith("waveform"):
            return instrument.output(quantity)
        return instrument.state.get(quantity, 0)
