"""A lock-in amplifier and an RF source, in the dialect of Stanford Research Systems."""

import cmath
import math
from typing import Any, ClassVar

from shotloop.simulators.instruments.base import Instrument, between, whole
from shotloop.simulators.instruments.syntax import Command, ScpiError

_EXECUTION_ERROR, _COMMAND_ERROR = 16, 32
_INPUT_OVERLOAD, _OUTPUT_OVERLOAD = 1, 4


class SR830(Instrument):
    """Its source gives `signal` as a complex voltage, and `aux1` to `aux4`."""

    identity = "Stanford_Research_Systems,SR830,SIMULATED,ver1.0"
    terminator = b"\r"  # as on RS-232
    channels = (1, 2, 3, 4)
    inputs: ClassVar = {"x": "signal", "r": "signal"} | {
        f"aux{n}.input": f"aux{n}" for n in channels
    }

    def __init__(self) -> None:
        super().__init__()
        self._reached_by = 0  # as OUTX numbers the interfaces
        self.status = 0  # latched until read
        plain = "{:.10g}".format
        self.setting("OUTX", "interface", 1, whole(0, 1))
        self.setting("FREQ", "frequency", 1e3, between(1e-3, 102e3), reply=plain)
        self.setting("PHAS", "phase", 0.0, between(-360, 729.99), reply=plain)
        self.setting("SLVL", "amplitude", 1.0, between(0.004, 5), reply=plain)
        self.setting("HARM", "harmonic", 1, whole(1, 19_999))
        self.setting("FMOD", "internal_reference", 1, whole(0, 1))
        self.setting("SENS", "sensitivity", 26, whole(0, 26))
        self.setting("OFLT", "time_constant", 8, whole(0, 19))
        self.setting("OFSL", "filter_slope", 1, whole(0, 3))
        self.setting(
            "AUXV",
            "aux{n}.output",
            0.0,
            lambda command: command.number(-10.5, 10.5, position=1),
            reply=plain,
            channel=whole(1, 4),
        )
        self.on("OAUX?", lambda command: plain(self.measure(f"aux{whole(1, 4)(command)}")))
        self.on("OUTP?", lambda command: plain(self._demodulate()[whole(1, 4)(command) - 1]))
        self.on("LIAS?", self._read_status)

    @property
    def full_scale(self) -> float:
        decade, step = divmod(int(self.state["sensitivity"]) + 1, 3)
        return (1, 2, 5)[step] * 10.0 ** (decade - 9)

    def declare_error_query(self) -> None:
        self.on("*ESR?", self._read_events)

    def use_gpib(self) -> None:
        """Be reached through GPIB from now on, and not through RS-232."""
        self.terminator, self._reached_by = b"\n", 1

    def execute(self, message: Any) -> bytes:
        reply = super().execute(message)
        return reply if self.state["interface"] == self._reached_by else b""

    def _demodulate(self) -> tuple[float, float, float, float]:
        if self.overloaded:
            self.overloaded = False
            self.status |= _INPUT_OVERLOAD
        signal = self.measure("signal") * cmath.rect(1, -math.radians(self.state["phase"]))
        if abs(signal) > 1.09 * self.full_scale:
            self.status |= _OUTPUT_OVERLOAD
            signal *= 1.09 * self.full_scale / abs(signal)
        return signal.real, signal.imag, abs(signal), math.degrees(cmath.phase(signal))

    def _read_status(self, command: Command) -> str:
        status, self.status = self.status, 0
        return str(status)

    def _read_events(self, command: Command) -> str:
        bits = {_COMMAND_ERROR if error.code > -200 else _EXECUTION_ERROR for error in self.errors}
        self.errors.clear()
        return str(sum(bits))


class SG384(Instrument):
    """With the frequency doubler fitted."""

    identity = "Stanford Research Systems,SG384,SIMULATED,ver1.0"
    terminator = b"\r\n"
    highest = 4.05e9  # Hz, on the N connector

    def __init__(self) -> None:
        super().__init__()
        self.setting("FREQ", "frequency", 10e6, between(0, 8.1e9), reply="{:.6f}".format)
        self.setting("PHAS", "phase", 0.0, between(-360, 360))
        self._connector("R", "rf", (950e3, self.highest), (-110, 16.5))
        self._connector("L", "bnc", (0, 62.5e6), (-47, 13))
        self._connector("H", "doubler", (self.highest, 8.1e9), (-10, 16.5))
        self.setting("MODL", "modulation", False, Command.switch)
        self.setting("TYPE", "modulation_type", 1, whole(0, 6))
        self.setting("MFNC", "modulation_function", 0, whole(0, 5))
        self.setting("RATE", "modulation_rate", 1e3, between(1e-6, 5e5))
        self.setting("FDEV", "deviation", 1e3, between(0.1, 32e6))

    def declare_error_query(self) -> None:
        self.on("LERR?", self._last_error)

    def _connector(
        self, letter: str, name: str, band: tuple[float, float], levels: tuple[float, float]
    ) -> None:
        def enable(command: Command) -> bool:
            if not band[0] <= self.state["frequency"] <= band[1]:
                raise ScpiError(-221, "Not allowed")
            return command.switch()

        def shown(on: bool) -> str:
            return str(int(on and band[0] <= self.state["frequency"] <= band[1]))

        self.setting(f"AMP{letter}", f"{name}.level", 0.0, between(*levels), reply="{:.2f}".format)
        self.setting(f"ENB{letter}", f"{name}.output", True, enable, reply=shown)

    def _last_error(self, command: Command) -> str:
        if not self.errors:
            return "0"
        return str({-113: 111, -221: 11}.get(self.errors.pop(0).code, 10))
