"""Keysight's and Rigol's waveform generators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shotloop.simulators.instruments.base import between, on_or_off, one_of
from shotloop.simulators.instruments.generator import FACTORY_SHAPE, SOURCE, Array, Generator
from shotloop.simulators.instruments.syntax import Command, ScpiError


def as_played(knots: Sequence[float]) -> Array:
    """Knots after a trip through a Keysight generator, which holds them as 32-bit fractions."""
    volts = np.asarray(knots, dtype=float)
    low, swing = volts.min(), np.ptp(volts)
    if swing == 0:
        return volts
    stored = (2 * (volts - low) / swing - 1).astype(np.float32).astype(float)
    return np.asarray(low + swing * (stored + 1) / 2)


class Keysight33522B(Generator):
    identity = "Agilent Technologies,33522B,SIMULATED,1.0"
    arbitrary = "ARB"
    highest, fastest = 30e6, 250e6
    capacity = 1_000_000  # samples in each channel's memory

    def __init__(self) -> None:
        super().__init__("RATE")
        self.setting("TRIGger#:DELay", "ch{n}.trigger_delay", 0.0, between(0, 1000))
        self._memory: dict[int, dict[str, Array]] = {n: {} for n in self.channels}
        sources = one_of("IMMediate", "EXTernal", "TIMer", "BUS")
        self.setting("TRIGger#:SOURce", "ch{n}.trigger_source", "IMM", sources)
        self.setting("FORMat:BORDer", "byte_order", "NORM", one_of("NORMal", "SWAPped"))
        self._setting(
            "FUNCtion:ARBitrary:FILTer", "filter", "STEP", one_of("NORMal", "STEP", "OFF")
        )
        self._setting("FUNCtion:ARBitrary", "name", "EXP_RISE", self._select, reply='"{}"'.format)
        self.on(SOURCE + "DATA:VOLatile:CLEar", self._clear)
        self.on(SOURCE + "DATA:ARBitrary", self._store)
        self.on("*TRG", lambda command: self._trigger_channels(self._waiting_for("BUS")))
        self.on("TRIGger#", lambda command: self._trigger_channels([command.suffix]))

    def reset(self, defaults: Mapping[str, Any] | None = None) -> None:
        self._memory = {n: {} for n in self.channels}
        super().reset(defaults)

    def _clear(self, command: Command) -> None:
        n = command.suffix
        if self._get(n, "output"):
            self.note("glitch", f"ch{n}.waveform", "the factory's waveform was loaded")
        self._memory[n].clear()
        self.shapes[n], self.state[f"ch{n}.name"] = FACTORY_SHAPE, "EXP_RISE"
        if self.worst_case:
            self._set_levels(n, -self._peak(n), self._peak(n))

    def _store(self, command: Command) -> None:
        self._get(command.suffix, "name")
        name, data = command.text().upper(), command.block(1)
        if name in self._memory[command.suffix]:
            raise ScpiError(786, "Specified arb waveform already exists")
        if len(name) > 12 or len(data) % 4 or len(data) < 4 * 8:
            raise ScpiError(-161, "Invalid block data")
        if sum(map(len, self._memory[command.suffix].values())) + len(data) // 4 > self.capacity:
            raise ScpiError(781, "Not enough memory to store new arb waveform")
        samples = np.frombuffer(data, "<f4" if self.state["byte_order"] == "SWAP" else ">f4")
        if not (np.abs(samples) <= 1).all():
            raise ScpiError(-222, "Data out of range")
        self._memory[command.suffix][name] = samples.astype(float)

    def _select(self, command: Command) -> str:
        name = command.text().upper()
        if name not in self._memory[command.suffix]:
            raise ScpiError(785, "Specified arb waveform does not exist")
        if self.worst_case and np.ptp(self._memory[command.suffix][name]) < 2:
            raise ScpiError(-221, "Settings conflict; amplitude limited by the waveform")
        self.shapes[command.suffix] = self._memory[command.suffix][name]
        return name


class Keysight33622A(Keysight33522B):
    identity = "Agilent Technologies,33622A,SIMULATED,1.0"
    highest, fastest = 120e6, 1e9


class RigolDG1062Z(Generator):
    identity = "Rigol Technologies,DG1062Z,SIMULATED,1.0"
    arbitrary = "USER"
    highest, fastest = 60e6, 60e6
    loses_hasty_commands = True

    def __init__(self) -> None:
        super().__init__("FREQuency", on_or_off)
        self.setting("OUTPut#:IMPedance", "ch{n}.load", 50.0, self._load)
        self._setting("BURSt:TDELay", "trigger_delay", 0.0, between(0, 100))
        self._packets: list[bytes] = []
        sources = one_of("INTernal", "EXTernal", "MANual")
        self._setting("BURSt:TRIGger:SOURce", "trigger_source", "INT", sources)
        self._setting("BURSt:IDLE", "idle", "FPT", one_of("FPT", "TOP", "CENTER", "BOTTOM"))
        self._setting("FUNCtion:ARBitrary:MODE", "clock", "FREQ", one_of("FREQ", "SRATe"))
        self.on(SOURCE + "[TRACe:]DATA:DAC16", self._store)
        self.on(SOURCE + "BURSt:TRIGger[:IMMediate]", self._manual_trigger)

    def within(self, command: Command, low: float, high: float) -> float:
        low = 0 if low == -360 else low  # it has no negative phases
        return float(min(max(command.number(), low), high))

    def highest_for(self, shape: str) -> float:
        return {"SIN": self.highest, "RAMP": 1e6}.get(shape, 25e6)

    def _manual_trigger(self, command: Command) -> None:
        if command.suffix in self._waiting_for("MAN") and self._get(command.suffix, "output"):
            self._trigger_channels([command.suffix])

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
            if self.worst_case:  # stretched, as in its other mode
                at = np.linspace(0, len(codes) - 1, max(len(codes), 8192))
                codes = codes[np.rint(at).astype(int)]
            self.shapes[command.suffix] = 2 * codes.astype(float) / 0x3FFF - 1
            self.apply(f"ch{command.suffix}.shape", self.arbitrary)
