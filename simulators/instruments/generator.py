"""The base of waveform generators with arbitrary waveforms and triggered bursts.

The load is taken to be of high impedance, so a generator left at 50 ohm gives twice the voltage.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotloop.simulators.instruments.base import (
    OVERLOAD,
    Instrument,
    between,
    one_of,
    show,
    whole,
)
from shotloop.simulators.instruments.syntax import Command, ScpiError

Array = NDArray[np.float64]

SOURCE = "[SOURce#:]"
_SHAPES = ("SINusoid", "SQUare", "RAMP", "PULSe", "NOISe", "DC")
_SMALLEST_SWING = 0.002
_RANGES = (0.3, 1.0, 3.0, 10.0)  # the peak volts of each setting of the attenuators
_RMS = 8**0.5  # a sine's volts from peak to peak, for each volt rms
FACTORY_SHAPE = np.linspace(-1, 1, 8)


class Generator(Instrument):
    """Its settings include those that a last user may have left in the way of a curve."""

    channels: Sequence[int] = (1, 2)
    arbitrary: str  # the name of that shape
    highest: float  # Hz
    fastest: float  # samples a second

    def __init__(self, clock: str, switch: Callable[[bool], str] = show) -> None:
        super().__init__()
        self.shapes = dict.fromkeys(self.channels, FACTORY_SHAPE)  # from -1 to 1
        self._ranges = dict.fromkeys(self.channels, _RANGES[0])
        self._setting("FUNCtion", "shape", "SIN", one_of(*_SHAPES, self.arbitrary))
        self._setting("FREQuency", "frequency", 1e3, self._frequency)
        self._setting("PHASe", "phase", 0.0, lambda command: self.within(command, -360, 360))
        self._setting(
            "FUNCtion:ARBitrary:SRATe",
            "rate",
            40e3,
            lambda command: self.within(command, 1e-6, self.fastest),
        )
        self._setting("BURSt:MODE", "burst_mode", "TRIG", one_of("TRIGgered", "GATed"))
        self._setting("BURSt:NCYCles", "cycles", 1, whole(1, 1_000_000))
        self._setting("BURSt:STATe", "burst", False, self._burst, reply=switch)
        self._setting("VOLTage:HIGH", "high", 0.05, lambda command: self._level(command, "high"))
        self._setting("VOLTage:LOW", "low", -0.05, lambda command: self._level(command, "low"))
        self.on(SOURCE + "VOLTage[:AMPLitude]?", self._report_amplitude)
        self._setting("VOLTage[:AMPLitude]", "amplitude", 0.1, self._amplitude)
        self._setting("VOLTage:UNIT", "unit", "VPP", one_of("VPP", "VRMS"))
        self._setting("VOLTage:RANGe:AUTO", "autorange", True, Command.switch, reply=switch)
        self._setting("BURSt:PHASe", "burst_phase", 0.0, between(-360, 360))
        self._setting("SUM:STATe", "sum", False, Command.switch, reply=switch)
        if len(self.channels) > 1:
            self._setting("TRACk", "track", "OFF", one_of("OFF", "ON", "INVerted"))
            self._setting("VOLTage:COUPle[:STATe]", "coupled", False, Command.switch, reply=switch)
            self._setting(
                f"{clock}:COUPle[:STATe]", "clocks_coupled", False, Command.switch, reply=switch
            )
        self.setting("OUTPut#:POLarity", "ch{n}.polarity", "NORM", one_of("NORMal", "INVerted"))
        self.setting("OUTPut#:MODE", "ch{n}.mode", "NORM", one_of("NORMal", "GATed"))
        self._setting("VOLTage:OFFSet", "offset", 0.0, self._offset)
        self.setting("OUTPut#[:STATe]", "ch{n}.output", False, Command.switch, reply=switch)
        self.setting("OUTPut#:LOAD", "ch{n}.load", 50.0, self._load)

    def within(self, command: Command, low: float, high: float) -> float:
        """A number in this range. Some makes clamp where this one complains."""
        return float(command.number(low, high))

    def highest_for(self, shape: str) -> float:
        return self.highest

    def reset(self, defaults: Mapping[str, Any] | None = None) -> None:
        self.shapes = dict.fromkeys(self.channels, FACTORY_SHAPE)
        super().reset(defaults)

    def store(self, name: str, value: Any) -> None:
        before = self.state[name]
        super().store(name, value)
        channel, _, what = name.partition(".")
        if not what:
            return
        n = int(channel[2:])
        low, high, swing, offset = (
            self._get(n, key) for key in ("low", "high", "amplitude", "offset")
        )
        if what in ("high", "low"):
            self._set_levels(n, low, high)
        elif what in ("amplitude", "offset"):
            self._set_levels(n, offset - swing / 2, offset + swing / 2)
        elif what == "load":  # the output stays as it is, and the levels are relabelled
            factor = (1 + 50 / before) / (1 + 50 / value)
            self._set_levels(n, low * factor, high * factor)
        elif what == "rate" and self.state.get(f"{channel}.clocks_coupled"):
            self.state[f"ch{3 - n}.rate"] = value
        if what in ("high", "low", "amplitude") and self.state.get(f"{channel}.coupled"):
            middle, half = self._get(3 - n, "offset"), self._get(n, "amplitude") / 2
            self._set_levels(3 - n, middle - half, middle + half)

    def output(self, name: str) -> Any:
        """`chN.waveform` gives the samples in volts; the others, what the load would see."""
        channel, _, what = name.partition(".")
        if what != "waveform":
            return super().output(name)
        n = int(channel[2:])
        if not self._get(n, "output") or self._get(n, "mode") == "GAT":
            return np.zeros(2)
        if self.state.get(f"ch{3 - n}.track", "OFF") != "OFF":
            n = 3 - n
        shape = self.shapes[n] if self._get(n, "shape") == self.arbitrary else np.zeros(2)
        shape = np.roll(shape, -round(len(shape) * self._get(n, "burst_phase") / 360))
        if self._get(n, "polarity") == "INV":
            shape = -shape
        if self._get(n, "sum"):
            shape = shape + 0.1 * np.sin(np.arange(len(shape)))
        low, high = self._get(n, "low"), self._get(n, "high")
        return (low + (high - low) * (shape + 1) / 2) * (1 + 50 / self._get(n, "load"))

    def played(self, n: int, times: Array) -> list[float]:
        """The voltage at these times after the last trigger. Without one, it rests at its start."""
        volts = self.output(f"ch{n}.waveform")
        if not self.state.get(f"ch{n}.fired"):
            return [float(volts[0])] * len(times)
        samples = (times - self._get(n, "trigger_delay")) * self._get(n, "rate")
        return list(np.interp(samples, np.arange(len(volts)), volts).tolist())

    def external_trigger(self) -> None:
        self._fire(self._waiting_for("EXT"))

    def _fire(self, channels: Sequence[int]) -> None:
        for n in self.channels:
            self.state[f"ch{n}.fired"] = n in channels
            if n in channels:
                self.note("set", f"ch{n}.waveform", self.output(f"ch{n}.waveform"))

    def _trigger_channels(self, channels: Sequence[int]) -> None:
        if not channels:
            raise ScpiError(-211, "Trigger ignored")
        self._fire(channels)
        self.trigger()

    def _waiting_for(self, source: str) -> list[int]:
        return [
            n
            for n in self.channels
            if self._get(n, "burst") and self._get(n, "trigger_source") == source
        ]

    def _get(self, n: int, what: str) -> Any:
        if n not in self.channels:
            raise ScpiError(-114, "Header suffix out of range")
        return self.state[f"ch{n}.{what}"]

    def _setting(self, notation: str, name: str, *details: Any, **options: Any) -> None:
        self.setting(SOURCE + notation, "ch{n}." + name, *details, **options)

    def _peak(self, n: int) -> float:
        return float(10 / (1 + 50 / self._get(n, "load")))

    def _set_levels(self, n: int, low: float, high: float) -> None:
        levels = {"low": low, "high": high, "amplitude": high - low, "offset": (high + low) / 2}
        self.state.update({f"ch{n}.{key}": volts for key, volts in levels.items()})
        peak = max(-low, high) * _RANGES[-1] / self._peak(n)
        needed = next((size for size in _RANGES if size >= peak - 1e-9), _RANGES[-1])
        if needed > self._ranges[n] or (needed < self._ranges[n] and self._get(n, "autorange")):
            self._ranges[n] = needed
            if self._get(n, "output"):
                self.note("glitch", f"ch{n}.waveform", "the attenuators switched")

    def _frequency(self, command: Command) -> float:
        return self.within(command, 1e-6, self.highest_for(self._get(command.suffix, "shape")))

    def _volts_a_unit(self, n: int) -> float:
        return _RMS if self._get(n, "unit") == "VRMS" else 1.0

    def _report_amplitude(self, command: Command) -> str:
        unit = self._volts_a_unit(command.suffix)
        return self.report(f"ch{command.suffix}.amplitude", lambda volts: show(volts / unit))

    def _level(self, command: Command, which: str) -> float:
        n = command.suffix
        volts = self.within(command, -self._peak(n), self._peak(n))
        if self.worst_case and not self._get(n, "autorange"):
            held = self._ranges[n] * self._peak(n) / _RANGES[-1]
            volts = min(max(volts, -held), held)
        other, sign = ("low", 1) if which == "high" else ("high", -1)
        if sign * (volts - self._get(n, other)) < _SMALLEST_SWING:
            self.apply(f"ch{n}.{other}", volts - sign * _SMALLEST_SWING)
            self.complain(ScpiError(-221, f"Settings conflict; {other} level changed"))
        return volts

    def _amplitude(self, command: Command) -> float:
        n = command.suffix
        unit, most = self._volts_a_unit(n), 2 * (self._peak(n) - abs(self._get(n, "offset")))
        return unit * self.within(command, 1e-3 / unit, most / unit)

    def _offset(self, command: Command) -> float:
        n = command.suffix
        swing = self._get(n, "amplitude")
        room = self._peak(n) - (0 if self._get(n, "shape") == "DC" else swing / 2)
        return self.within(command, -room, room)

    def _burst(self, command: Command) -> bool:
        if command.switch() and self._get(command.suffix, "shape") == "DC":
            raise ScpiError(-221, "Settings conflict; not able to burst DC")
        return command.switch()

    def _load(self, command: Command) -> float:
        return OVERLOAD if command.text().upper() in ("INF", "INFINITY") else command.number(1, 1e4)
