"""Bench supplies, each channel driving a resistor."""

from collections.abc import Callable
from functools import partial
from typing import Any

from shotloop.simulators.instruments.base import OVERLOAD, Instrument, on_or_off
from shotloop.simulators.instruments.syntax import Command, ScpiError

_LEVEL = "[:LEVel][:IMMediate][:AMPLitude]"


def to_resolution(level: float) -> float:
    """The supplies resolve 1 mV and 1 mA."""
    return round(level, 3)


class Supply(Instrument):
    channels = (1, 2, 3)
    limits: dict[str, tuple[float, float, float]]
    least_current = 0.0  # at worst

    def __init__(self, load: float = 1.0) -> None:
        super().__init__()
        self.load = load  # ohms
        self.source = lambda name: None  # a number here overrides Ohm's law

    def output(self, name: str) -> Any:
        """The voltage or current in the load: whichever limit is reached first holds."""
        channel, what = name.split(".")
        if what not in ("voltage", "current"):
            return super().output(name)
        volts, amps = (to_resolution(self.state[f"{channel}.{x}"]) for x in ("voltage", "current"))
        if not self.state[f"{channel}.output"]:
            return 0.0
        return min(volts, amps * self.load) if what == "voltage" else min(amps, volts / self.load)

    def _declare_level(
        self, notation: str, what: str, default: float, channel: Callable[[Command], int]
    ) -> None:
        self.setting(
            notation + _LEVEL,
            "ch{n}." + what,
            default,
            lambda command: float(command.number(*self._range(what, channel(command)))),
            reply=lambda level: f"{level:.3f}",
            channel=channel,
        )

    def _range(self, what: str, n: int) -> tuple[float, float]:
        least = self.least_current if what == "current" and self.worst_case else 0.0
        most = self.limits[what][n - 1]
        return min(least, most), max(least, most)

    def _measured(self, what: str, command: Command) -> str:
        n = self._named_channel(command)
        volts, amps = self.output(f"ch{n}.voltage"), self.output(f"ch{n}.current")
        value = {"voltage": volts, "current": amps, "power": volts * amps}[what]
        name = f"ch{n}.measured_{what}"
        if (given := self.sense(name)) is not None:
            value = given
        if self.overloaded:
            value = OVERLOAD
        self.note("reading", name, round(value, 4))
        return f"{value:.4f}"

    def _named_channel(self, command: Command) -> int:
        raise NotImplementedError


class KeysightE36313A(Supply):
    identity = "Keysight Technologies,E36313A,SIMULATED,1.0"
    least_current = 1e-3

    def __init__(self, load: float = 1.0) -> None:
        super().__init__(load)
        self.limits = {"voltage": (6.18, 25.75, 25.75), "current": (10.3, 2.06, 2.06)}
        self._declare_level("[SOURce:]VOLTage", "voltage", 0.0, self._named_channel)
        self._declare_level("[SOURce:]CURRent", "current", 1.0, self._named_channel)
        self.setting(
            "OUTPut[:STATe]", "ch{n}.output", False, Command.switch, channel=self._named_channel
        )
        self.on("MEASure[:SCALar]:VOLTage[:DC]?", partial(self._measured, "voltage"))
        self.on("MEASure[:SCALar]:CURRent[:DC]?", partial(self._measured, "current"))

    def _named_channel(self, command: Command) -> int:
        return int(command.word(("(@1)", "(@2)", "(@3)"), -1)[2])


class RigolDP832(Supply):
    identity = "RIGOL TECHNOLOGIES,DP832,SIMULATED,1.0"

    def __init__(self, load: float = 1.0) -> None:
        super().__init__(load)
        self.limits = {"voltage": (32, 32, 5.3), "current": (3.2, 3.2, 3.2)}
        self._declare_level("[SOURce#:]VOLTage", "voltage", 0.0, self._suffix)
        self._declare_level("[SOURce#:]CURRent", "current", 3.0, self._suffix)
        self.setting(
            "OUTPut[:STATe]",
            "ch{n}.output",
            False,
            lambda command: command.switch(1),
            reply=on_or_off,
            channel=self._named_channel,
        )
        self.on("OUTPut:MODE?", self._mode)
        self.on("MEASure[:VOLTage][:DC]?", partial(self._measured, "voltage"))
        self.on("MEASure:CURRent[:DC]?", partial(self._measured, "current"))
        self.on("MEASure:POWEr[:DC]?", partial(self._measured, "power"))

    def _suffix(self, command: Command) -> int:
        if command.suffix not in self.channels:
            raise ScpiError(-114, "Header suffix out of range")
        return command.suffix

    def _named_channel(self, command: Command) -> int:
        return int(command.word(("CH1", "CH2", "CH3"))[2])

    def _mode(self, command: Command) -> str:
        n = self._named_channel(command)
        limited = self.state[f"ch{n}.voltage"] > self.state[f"ch{n}.current"] * self.load
        return "CC" if limited else "CV"
