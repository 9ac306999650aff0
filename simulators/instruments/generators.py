"""Waveform generators with arbitrary waveforms and triggered bursts.

The load is taken to be of high impedance, so a generator left at 50 ohm gives twice the voltage.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotloop.simulators.instruments.base import (
    OVERLOAD,
    Instrument,
    between,
    on_or_off,
    one_of,
    show,
    whole,
)
from shotloop.simulators.instruments.syntax import Command, ScpiError

Array = NDArray[np.float64]

_SOURCE = "[SOURce#:]"
_SHAPES = ("SINusoid", "SQUare", "RAMP", "PULSe", "NOISe", "DC")
_SMALLEST_SWING = 0.002
_FACTORY_SHAPE = np.linspace(-1, 1, 8)


def as_played(knots: Sequence[float]) -> Array:
    """Knots after a trip through a Keysight generator, which holds them as 32-bit fractions."""
    volts = np.asarray(knots, dtype=float)
    low, swing = volts.min(), np.ptp(volts)
    if swing == 0:
        return volts
    stored = (2 * (volts - low) / swing - 1).astype(np.float32).astype(float)
    return np.asarray(low + swing * (stored + 1) / 2)


class Generator(Instrument):
    channels = (1, 2)
    arbitrary: str  # the name of that shape
    highest: float  # Hz
    fastest: float  # samples a second

    def __init__(self, load: str, switch: Callable[[bool], str] = show) -> None:
        super().__init__()
        self.shapes = dict.fromkeys(self.channels, _FACTORY_SHAPE)  # from -1 to 1
        self._setting("FUNCtion", "shape", "SIN", one_of(*_SHAPES, self.arbitrary))
        self._setting("FREQuency", "frequency", 1e3, between(1e-6, self.highest))
        self._setting("PHASe", "phase", 0.0, between(-360, 360))
        self._setting("FUNCtion:ARBitrary:SRATe", "rate", 40e3, between(1e-6, self.fastest))
        self._setting("BURSt:MODE", "burst_mode", "TRIG", one_of("TRIGgered", "GATed"))
        self._setting("BURSt:NCYCles", "cycles", 1, whole(1, 1_000_000))
        self._setting("BURSt:STATe", "burst", False, self._burst, reply=switch)
        self._setting("VOLTage:HIGH", "high", 0.05, lambda command: self._level(command, "high"))
        self._setting("VOLTage:LOW", "low", -0.05, lambda command: self._level(command, "low"))
        self._setting("VOLTage[:AMPLitude]", "amplitude", 0.1, self._amplitude)
        self._setting("VOLTage:OFFSet", "offset", 0.0, self._offset)
        self.setting("OUTPut#[:STATe]", "ch{n}.output", False, Command.switch, reply=switch)
        self.setting(f"OUTPut#:{load}", "ch{n}.load", 50.0, self._load)

    def store(self, name: str, value: Any) -> None:
        super().store(name, value)
        channel, _, what = name.partition(".")
        if what in ("high", "low"):
            high, low = self.state[f"{channel}.high"], self.state[f"{channel}.low"]
            self.state[f"{channel}.amplitude"] = high - low
            self.state[f"{channel}.offset"] = (high + low) / 2
        elif what in ("amplitude", "offset"):
            swing, offset = self.state[f"{channel}.amplitude"], self.state[f"{channel}.offset"]
            self.state[f"{channel}.low"] = offset - swing / 2
            self.state[f"{channel}.high"] = offset + swing / 2

    def output(self, name: str) -> Any:
        """`chN.waveform` gives the samples in volts; the others, what the load would see."""
        channel, _, what = name.partition(".")
        if what != "waveform":
            return super().output(name)
        n = int(channel[2:])
        if not self._get(n, "output"):
            return np.zeros(2)
        shape = self.shapes[n] if self._get(n, "shape") == self.arbitrary else np.zeros(2)
        low, high = self._get(n, "low"), self._get(n, "high")
        return (low + (high - low) * (shape + 1) / 2) * (1 + 50 / self._get(n, "load"))

    def played(self, n: int, times: Array) -> list[float]:
        """The voltage at these times after the last trigger. Without one, it rests at its start."""
        volts = self.output(f"ch{n}.waveform")
        if not self.state.get(f"ch{n}.fired"):
            return [float(volts[0])] * len(times)
        return list(np.interp(times * self._get(n, "rate"), np.arange(len(volts)), volts).tolist())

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
        self.setting(_SOURCE + notation, "ch{n}." + name, *details, **options)

    def _peak(self, n: int) -> float:
        return float(10 / (1 + 50 / self._get(n, "load")))

    def _level(self, command: Command, which: str) -> float:
        n = command.suffix
        volts = float(command.number(-self._peak(n), self._peak(n)))
        other, sign = ("low", 1) if which == "high" else ("high", -1)
        if sign * (volts - self._get(n, other)) < _SMALLEST_SWING:
            self.apply(f"ch{n}.{other}", volts - sign * _SMALLEST_SWING)
            self.complain(ScpiError(-221, f"Settings conflict; {other} level changed"))
        return volts

    def _amplitude(self, command: Command) -> float:
        n = command.suffix
        return float(command.number(1e-3, 2 * (self._peak(n) - abs(self._get(n, "offset")))))

    def _offset(self, command: Command) -> float:
        n = command.suffix
        swing = self._get(n, "amplitude")
        room = self._peak(n) - (0 if self._get(n, "shape") == "DC" else swing / 2)
        return float(command.number(-room, room))

    def _burst(self, command: Command) -> bool:
        if command.switch() and self._get(command.suffix, "shape") == "DC":
            raise ScpiError(-221, "Settings conflict; not able to burst DC")
        return command.switch()

    def _load(self, command: Command) -> float:
        return OVERLOAD if command.text().upper() in ("INF", "INFINITY") else command.number(1, 1e4)


class Keysight33522B(Generator):
    identity = "Agilent Technologies,33522B,SIMULATED,1.0"
    arbitrary = "ARB"
    highest, fastest = 30e6, 250e6

    def __init__(self) -> None:
        super().__init__("LOAD")
        self._memory: dict[int, dict[str, Array]] = {n: {} for n in self.channels}
        sources = one_of("IMMediate", "EXTernal", "TIMer", "BUS")
        self.setting("TRIGger#:SOURce", "ch{n}.trigger_source", "IMM", sources)
        self.setting("FORMat:BORDer", "byte_order", "NORM", one_of("NORMal", "SWAPped"))
        self._setting(
            "FUNCtion:ARBitrary:FILTer", "filter", "STEP", one_of("NORMal", "STEP", "OFF")
        )
        self._setting("FUNCtion:ARBitrary", "name", "EXP_RISE", self._select)
        self.on(_SOURCE + "DATA:VOLatile:CLEar", self._clear)
        self.on(_SOURCE + "DATA:ARBitrary", self._store)
        self.on("*TRG", lambda command: self._trigger_channels(self._waiting_for("BUS")))
        self.on("TRIGger#", lambda command: self._trigger_channels([command.suffix]))

    def _clear(self, command: Command) -> None:
        self._get(command.suffix, "name")
        self._memory[command.suffix].clear()
        self.shapes[command.suffix] = _FACTORY_SHAPE

    def _store(self, command: Command) -> None:
        self._get(command.suffix, "name")
        name, data = command.text().upper(), command.block(1)
        if name in self._memory[command.suffix]:
            raise ScpiError(786, "Specified arb waveform already exists")
        if len(name) > 12 or len(data) % 4 or len(data) < 4 * 8:
            raise ScpiError(-161, "Invalid block data")
        samples = np.frombuffer(data, "<f4" if self.state["byte_order"] == "SWAP" else ">f4")
        if not (np.abs(samples) <= 1).all():
            raise ScpiError(-222, "Data out of range")
        self._memory[command.suffix][name] = samples.astype(float)

    def _select(self, command: Command) -> str:
        name = command.text().upper()
        if name not in self._memory[command.suffix]:
            raise ScpiError(785, "Specified arb waveform does not exist")
        self.shapes[command.suffix] = self._memory[command.suffix][name]
        return name


class Keysight33622A(Keysight33522B):
    identity = "Agilent Technologies,33622A,SIMULATED,1.0"
    highest, fastest = 120e6, 1e9


class RigolDG1062Z(Generator):
    identity = "Rigol Technologies,DG1062Z,SIMULATED,1.0"
    arbitrary = "USER"
    highest, fastest = 60e6, 60e6

    def __init__(self) -> None:
        super().__init__("IMPedance", on_or_off)
        self._packets: list[bytes] = []
        sources = one_of("INTernal", "EXTernal", "MANual")
        self._setting("BURSt:TRIGger:SOURce", "trigger_source", "INT", sources)
        self._setting("BURSt:IDLE", "idle", "FPT", one_of("FPT", "TOP", "CENTER", "BOTTOM"))
        self._setting("FUNCtion:ARBitrary:MODE", "clock", "FREQ", one_of("FREQ", "SRATe"))
        self.on(_SOURCE + "[TRACe:]DATA:DAC16", self._store)
        self.on(_SOURCE + "BURSt:TRIGger[:IMMediate]", self._manual_trigger)

    def _manual_trigger(self, command: Command) -> None:
        self._trigger_channels([n for n in self._waiting_for("MAN") if n == command.suffix])

    def _store(self, command: Command) -> None:
        self._get(command.suffix, "shape")
        command.word(("VOLATILE",))
        last, data = command.word(("CON", "END"), 1) == "END", command.block(2)
        if len(data) % 2 or not 8 <= len(data) // 2 <= 16_384:
            raise ScpiError(-161, "Invalid block data")
        if np.frombuffer(data, "<u2").max() > 0x3FFF:
            raise ScpiError(-222, "Data out of range")
        self._packets.append(data)
        if last:
            codes = np.frombuffer(b"".join(self._packets), "<u2")
            self._packets.clear()
            self.shapes[command.suffix] = 2 * codes.astype(float) / 0x3FFF - 1
            self.apply(f"ch{command.suffix}.shape", self.arbitrary)
