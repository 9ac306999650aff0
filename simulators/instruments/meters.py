"""A power meter and a multimeter."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from shotloop.simulators.instruments.base import OVERLOAD, Instrument, between, one_of, whole
from shotloop.simulators.instruments.syntax import Command, ScpiError


def to_digits(value: float) -> float:
    """The meters give nine significant digits."""
    return float(_digits(value))


def _digits(value: float) -> str:
    return f"{value:+.8E}"


class ThorlabsPM100D(Instrument):
    """Measures its source's `power`, in watts, at each query."""

    identity = "Thorlabs,PM100D,SIMULATED,1.0"

    def __init__(self) -> None:
        super().__init__()
        power = "[SENSe:]POWer[:DC]"
        self.setting("[SENSe:]CORRection:WAVelength", "wavelength", 633.0, between(400, 1100))
        self.setting("[SENSe:]AVERage[:COUNt]", "averages", 1, whole(1, 10_000))
        self.setting(f"{power}:UNIT", "unit", "W", one_of("W", "DBM"))
        self.setting(f"{power}:RANGe:AUTO", "autorange", True, Command.switch)
        self.setting(f"{power}:RANGe[:UPPer]", "range", 0.05, self._fix_range)
        self.on("MEASure[:SCALar][:POWer]?", self._read)
        self.on("READ?", self._read)

    def _fix_range(self, command: Command) -> float:
        watts = command.number(0, 0.05)
        self.apply("autorange", False)
        return watts

    def _read(self, command: Command) -> str:
        watts = self.measure("power")
        if watts > (0.05 if self.state["autorange"] else self.state["range"]):
            return _digits(OVERLOAD)
        if self.state["unit"] == "DBM":
            return _digits(10 * math.log10(max(watts, 1e-12) / 1e-3))
        return _digits(watts)


class Keysight34465A(Instrument):
    """Measures its source's `VOLT`, `CURR` or whichever function is chosen."""

    identity = "Keysight Technologies,34465A,SIMULATED,1.0"
    inputs: ClassVar = {
        **dict.fromkeys(("voltage", "reading", "triggered"), "VOLT"),
        "current": "CURR",
        "resistance": "RES",
    }
    capacity = 50_000  # samples; beyond that the oldest are overwritten

    def __init__(self) -> None:
        super().__init__()
        self._waiting = 0  # for so many triggers
        self._blocked = False  # by a query that awaits a trigger
        self._memory: list[float] = []
        functions = one_of(
            *("VOLTage", "VOLTage:AC", "CURRent", "CURRent:AC"),
            *("RESistance", "FRESistance", "FREQuency", "TEMPerature"),
        )
        volts = "[SENSe:]VOLTage[:DC]"
        self.setting("[SENSe:]FUNCtion[:ON]", "function", "VOLT", functions, reply='"{}"'.format)
        self.setting(f"{volts}:RANGe", "voltage_range", 10.0, self._fix_range)
        self.setting(f"{volts}:RANGe:AUTO", "voltage_autorange", True, Command.switch)
        self.setting(f"{volts}:NPLC", "voltage_nplc", 10.0, between(0.02, 100))
        for function in ("CURRent", "RESistance", "FRESistance", "TEMPerature"):
            name = f"{function.lower()}_nplc"
            self.setting(f"[SENSe:]{function}[:DC]:NPLC", name, 10.0, between(0.02, 100))
        self.on("STATus:OPERation:CONDition?", self._condition)
        self.setting("SAMPle:COUNt", "samples", 1, whole(1, 1_000_000))
        self.setting("TRIGger:COUNt", "triggers", 1, whole(1, 1_000_000))
        self.setting(
            "TRIGger:SOURce", "trigger_source", "IMM", one_of("IMMediate", "EXTernal", "BUS")
        )
        self.on("INITiate[:IMMediate]", self._initiate)
        self.on("ABORt", self._abort)
        self.on("*TRG", self._bus_trigger)
        self.on("FETCh?", self._fetch)
        self.on("READ?", self._read)

    def reset(self, defaults: Mapping[str, Any] | None = None) -> None:
        self._waiting, self._blocked = 0, False
        super().reset(defaults)

    def execute(self, message: Sequence[Command]) -> bytes:
        return b"" if self._blocked and self._waiting else super().execute(message)

    def _condition(self, command: Command) -> str:
        if self.self_triggering:
            self.external_trigger()
        return "+48" if self._waiting else "+0"

    def external_trigger(self) -> None:
        if self._waiting and self.state["trigger_source"] == "EXT":
            self._sample()

    def _fix_range(self, command: Command) -> float:
        volts = command.number(0, 1000)
        self.apply("voltage_autorange", False)
        return next(size for size in (0.1, 1.0, 10.0, 100.0, 1000.0) if size >= volts)

    def _initiate(self, command: Command) -> None:
        if self._waiting:
            raise ScpiError(-213, "Init ignored")
        self._memory, self._waiting, self._blocked = [], self.state["triggers"], False
        while self._waiting and self.state["trigger_source"] == "IMM":
            self._sample()

    def _abort(self, command: Command) -> None:
        self._waiting = 0

    def _bus_trigger(self, command: Command) -> None:
        if not self._waiting or self.state["trigger_source"] != "BUS":
            raise ScpiError(-211, "Trigger ignored")
        self.trigger()
        self._sample()

    def _sample(self) -> None:
        value = self.measure(self.state["function"])
        fixed = self.state["function"] == "VOLT" and not self.state["voltage_autorange"]
        if fixed and abs(value) > 1.2 * self.state["voltage_range"]:
            value = math.copysign(OVERLOAD, value)
        self._memory = (self._memory + [value] * self.state["samples"])[-self.capacity :]
        self._waiting -= 1

    def _fetch(self, command: Command) -> str | None:
        if self.self_triggering:
            self.external_trigger()
        if self._waiting:
            self._blocked = self.worst_case
            return None
        if not self._memory:
            raise ScpiError(-230, "Data corrupt or stale")
        return ",".join(map(_digits, self._memory))

    def _read(self, command: Command) -> str | None:
        if self.state["trigger_source"] == "BUS":
            raise ScpiError(-214, "Trigger deadlock")
        self._initiate(command)
        return self._fetch(command)
