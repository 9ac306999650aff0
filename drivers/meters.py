"""Meters that give one number for each reading."""

from collections.abc import Collection
from functools import partial
from typing import ClassVar

from shotloop.drivers import scpi
from shotloop.drivers.driver import Driver
from shotloop.drivers.errors import InstrumentError
from shotloop.drivers.quantity import Quantity, setting


class Keysight3446x(Driver):
    """Keysight 34460A, 34461A and 34465A multimeters.

    `voltage`, `current` and `resistance` measure when they are read. `triggered` is armed before
    the shot's trigger and fetched after it.
    """

    model_pattern = "3446[015]A|34470A"
    _armed = False

    def prepare(self, quantities: Collection[str]) -> None:
        if "triggered" in quantities:
            self.write("ABOR")
            self.write("INIT")  # empties the reading memory
            self.confirm()
            self._armed = True

    def _measure(self, function: str) -> float:
        # MEAS? would be shorter, but resets the range and the integration time.
        if self.query("SENSe:FUNCtion?").strip('"') != function:
            self.write(f'SENSe:FUNCtion "{function}"')
            self.confirm()
        return self._mean("READ?")

    def _fetch(self) -> float:
        if not self._armed:
            raise InstrumentError("the meter was not armed, so its reading would be an old one")
        self._armed = False
        return self._mean("FETC?")

    def _mean(self, query: str) -> float:
        samples = scpi.parse_numbers(self.query(query))
        return sum(samples) / len(samples)

    quantities: ClassVar[dict[str, Quantity]] = {
        "voltage": Quantity(get=partial(_measure, function="VOLT"), units="V"),
        "current": Quantity(get=partial(_measure, function="CURR"), units="A"),
        "resistance": Quantity(get=partial(_measure, function="RES"), units="ohm"),
        "reading": Quantity(get=partial(_mean, query="READ?")),
        "triggered": Quantity(get=_fetch, armed=True),
        "function": Quantity(
            "text",
            "SENSe:FUNCtion?",
            'SENSe:FUNCtion "{value}"',
            choices=("VOLT", "VOLT:AC", "CURR", "CURR:AC", "RES", "FRES", "FREQ", "TEMP"),
        ),
        "voltage_range": setting(
            "SENSe:VOLTage:DC:RANGe", units="V", choices=(0.1, 1, 10, 100, 1000)
        ),
        "voltage_autorange": setting("SENSe:VOLT:RANGe:AUTO", "switch"),
        "voltage_nplc": setting("SENSe:VOLT:NPLC", choices=(0.02, 0.06, 0.2, 1, 10, 100)),
        "samples": setting("SAMPle:COUNt", "integer", min=1, max=1_000_000),
        "trigger_source": setting(
            "TRIGger:SOURce", "text", choices=("IMMediate", "EXTernal", "BUS")
        ),
        "trigger": Quantity("action", set="*TRG"),
    }


class ThorlabsPM100(Driver):
    """Thorlabs PM100D, PM100A and PM100USB optical power meters."""

    model_pattern = "PM100"

    def _power(self) -> float:
        # The front panel can switch to dBm at any time.
        in_dbm = self.query("SENS:POW:DC:UNIT?").upper() == "DBM"
        power = self.query_number("MEAS:POW?")
        return 1e-3 * 10 ** (power / 10) if in_dbm else power

    quantities: ClassVar[dict[str, Quantity]] = {
        "power": Quantity(get=_power, units="W"),
        "wavelength": setting("SENS:CORR:WAV", units="nm", min=185, max=25_000, tolerance=1),
        "averages": setting("SENS:AVER:COUN", "integer", min=1, max=10_000),
        "autorange": setting("SENS:POW:DC:RANG:AUTO", "switch"),
        # The meter rounds up to its next range, so a read-back would not agree.
        "range": Quantity(set="SENS:POW:DC:RANG:UPP {value}", units="W", min=0),
    }
