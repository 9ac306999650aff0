"""Meters that give one number for each reading."""

import time
from collections.abc import Collection
from functools import partial

from shotloop.drivers import scpi
from shotloop.drivers.driver import Driver, Limits
from shotloop.drivers.errors import InstrumentError, Overload, TransportError
from shotloop.drivers.quantity import Quantity, setting

_MEASURING, _WAITING = 16, 32  # bits of the operation register
_POLL = 0.002  # s
_INTEGRATING = ("VOLT", "CURR", "RES", "FRES", "TEMP")  # the functions that have an NPLC
_CYCLE = 2 / 50  # s for each power-line cycle, at 50 Hz and with the automatic zero
_MEMORIES = (1000, 10_000, 50_000)  # the models' samples; of more, only the latest are kept
_ONE_TRIGGER = "TRIGger:COUNt 1"  # a last user may have left another count


class Keysight3446x(Driver):
    """Keysight 34460A, 34461A and 34465A multimeters.

    `voltage`, `current` and `resistance` measure when they are read. `triggered` is armed before
    the shot's trigger and fetched after it.
    """

    model_pattern = "3446[015]A|34470A"
    _armed = False
    _function: str | None = None  # the one that the user chose

    def model_limits(self) -> Limits:
        if self.is_model("3446[01]A"):
            return {"voltage_nplc": {"choices": (0.02, 0.2, 1, 10, 100)}}
        return {}

    def prepare(self, quantities: Collection[str]) -> None:
        if "triggered" in quantities:
            if self._trigger_source() == "IMM":
                raise InstrumentError(
                    "it would measure at once, before the shot's trigger; "
                    'put trigger_source = "EXT" or "BUS" in its setup'
                )
            self._initiate()

    def _trigger_source(self) -> str:
        return self.query_word("TRIGger:SOURce?", "IMM", "EXT", "BUS", "INT")

    def _initiate(self) -> None:
        self._armed = False
        self.write("ABOR")
        self.write(_ONE_TRIGGER)
        self.write("INIT")  # empties the reading memory
        self.confirm()
        self._armed = True

    def _present_function(self) -> str:
        return self.query("SENSe:FUNCtion?").strip('"')

    def _switch(self, function: str) -> None:
        self.write(f'SENSe:FUNCtion "{function}"')
        self.confirm()

    def _choose(self, function: str) -> None:
        self._switch(function)
        self._function = function

    def _measure(self, function: str) -> float:
        # MEAS? would be shorter, but resets the range and the integration time.
        if self._present_function() != function:
            self._switch(function)
        try:
            value = self._read()
        except (InstrumentError, Overload):
            self._switch_back(function)
            raise
        self._switch_back(function)
        return value

    def _switch_back(self, borrowed: str) -> None:
        if self._function is not None and self._function != borrowed:
            self._switch(self._function)

    def _read(self) -> float:
        if self._trigger_source() in ("EXT", "INT"):
            self._initiate()
            return self._fetch()
        self.write(_ONE_TRIGGER)
        link = self._link()
        each, count = self._sampling()
        with link.patience(link.timeout + each * count):
            return self._mean("READ?", count)

    def _fetch(self) -> float:
        if not self._armed:
            raise InstrumentError("the meter was not armed, so its reading would be an old one")
        self._armed = False
        each, count = self._sampling()
        # FETC? with no trigger would block it until a device clear, which a socket does not have.
        give_up = time.monotonic() + self.timeout + each * count
        while scpi.parse_integer(self.query("STAT:OPER:COND?")) & (_MEASURING | _WAITING):
            if time.monotonic() > give_up:
                self.write("ABOR")
                raise InstrumentError(
                    "the meter saw no trigger; check its cable and trigger_source"
                )
            time.sleep(_POLL)
        return self._mean("FETC?", count)

    def _sampling(self) -> tuple[float, int]:
        """The seconds that a sample may take, and how many make a reading."""
        function = self._present_function()
        cycles = self.query_number(f"SENSe:{function}:NPLC?") if function in _INTEGRATING else 25
        return cycles * _CYCLE, scpi.parse_integer(self.query("SAMPle:COUNt?"))

    def _mean(self, query: str, count: int) -> float:
        reply = self.query(query)
        samples = scpi.parse_numbers(reply)
        if len(samples) not in {count, *(min(count, most) for most in _MEMORIES)}:
            raise TransportError(
                f"the reply {reply[:60]!r} has {len(samples)} numbers in place of {count}; "
                "the meter was interrupted, or it uses a decimal comma"
            )
        return sum(samples) / len(samples)

    quantities = {
        "voltage": Quantity(get=partial(_measure, function="VOLT"), units="V"),
        "current": Quantity(get=partial(_measure, function="CURR"), units="A"),
        "resistance": Quantity(get=partial(_measure, function="RES"), units="ohm"),
        "reading": Quantity(get=_read),
        "triggered": Quantity(get=_fetch, armed=True),
        "function": Quantity(
            "text",
            "SENSe:FUNCtion?",
            _choose,
            choices=("VOLT", "VOLT:AC", "CURR", "CURR:AC", "RES", "FRES", "FREQ", "TEMP"),
        ),
        "voltage_range": setting(
            "SENSe:VOLTage:DC:RANGe",
            units="V",
            choices=(0.1, 1, 10, 100, 1000),
            changes=["voltage_autorange"],
        ),
        "voltage_autorange": setting("SENSe:VOLT:RANGe:AUTO", "switch", changes=["voltage_range"]),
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
        in_dbm = self.query_word("SENS:POW:DC:UNIT?", "W", "DBM") == "DBM"
        power = self.query_number("MEAS:POW?")
        return 1e-3 * 10 ** (power / 10) if in_dbm else power

    quantities = {
        "power": Quantity(get=_power, units="W"),
        "wavelength": setting("SENS:CORR:WAV", units="nm", min=185, max=25_000, tolerance=1),
        "averages": setting("SENS:AVER:COUN", "integer", min=1, max=10_000),
        "autorange": setting("SENS:POW:DC:RANG:AUTO", "switch"),
        # The meter rounds up to its next range, so a read-back would not agree.
        "range": Quantity(
            set="SENS:POW:DC:RANG:UPP {value}", units="W", min=0, changes=["autorange"]
        ),
    }
