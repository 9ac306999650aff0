"""Stanford Research Systems instruments, which speak a dialect of their own."""

import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from shotloop.drivers import scpi
from shotloop.drivers.driver import Driver, Limits
from shotloop.drivers.errors import InstrumentError, Overload, TransportError
from shotloop.drivers.quantity import Quantity, setting

_SENSITIVITIES = [float(f"{m}e{e}") for e in range(-9, 1) for m in (1, 2, 5)][1:-2]
_TIME_CONSTANTS = [float(f"{m}e{e}") for e in range(-5, 5) for m in (1, 3)]
_OUTPUTS = {"x": (1, "V"), "y": (2, "V"), "r": (3, "V"), "theta": (4, "deg")}
_OVERLOADS = {1: "input", 2: "filter", 4: "output"}
_UNLOCKED = 8
_PROMPT = 0.2  # seconds within which it answers, if it answers here at all
_EVENTS = {
    1: "input overflow",
    4: "output overflow",
    16: "value out of range",
    32: "unknown command",
}


def _indexed(header: str, choices: Sequence[float], units: str) -> Quantity:
    """A setting that the user gives by its value and the instrument takes by its position."""

    def get(driver: Driver) -> float:
        index = scpi.parse_integer(driver.query(f"{header}?"))
        if not 0 <= index < len(choices):
            raise TransportError(f"{header}? answered {index}, which stands for no setting")
        return choices[index]

    def put(driver: Driver, value: float) -> None:
        driver.write(f"{header} {choices.index(value)}")

    return Quantity(get=get, set=put, units=units, choices=choices)


def _demodulated(driver: Driver, output: int) -> float:
    value = driver.query_number(f"OUTP? {output}")
    status = scpi.parse_integer(driver.query("LIAS?"))
    if stages := [stage for bit, stage in _OVERLOADS.items() if status & bit]:
        raise Overload(f"the {' and '.join(stages)} overloaded; choose a wider sensitivity")
    if status & _UNLOCKED:
        raise InstrumentError("the lock-in is not locked to its reference")
    return value


class SR830(Driver):
    """SRS SR830 lock-in amplifier. Its sine output cannot be turned off, only down to 4 mV."""

    model_pattern = "SR830"
    quantities = {
        **{
            name: Quantity(get=partial(_demodulated, output=output), units=units)
            for name, (output, units) in _OUTPUTS.items()
        },
        # It takes few digits and has a short input queue.
        "frequency": Quantity("number", "FREQ?", "FREQ {value:.4f}", "Hz", 1e-3, 102e3),
        "phase": Quantity(
            "number", "PHAS?", "PHAS {value:.2f}", "deg", -180, 180, tolerance=0.01, period=360
        ),
        "amplitude": Quantity("number", "SLVL?", "SLVL {value:.3f}", "V", 4e-3, 5, tolerance=2e-3),
        "harmonic": setting("HARM", "integer", min=1, max=19_999),
        "internal_reference": setting("FMOD", "switch"),
        "sensitivity": _indexed("SENS", _SENSITIVITIES, "V"),
        "time_constant": _indexed("OFLT", _TIME_CONSTANTS, "s"),
        "filter_slope": _indexed("OFSL", (6, 12, 18, 24), "dB/octave"),
        **{f"aux{n}.input": Quantity(get=f"OAUX? {n}", units="V") for n in (1, 2, 3, 4)},
        **{
            f"aux{n}.output": Quantity(
                "number", f"AUXV? {n}", f"AUXV {n},{{value:.3f}}", "V", -10.5, 10.5, tolerance=1e-3
            )
            for n in (1, 2, 3, 4)
        },
    }
    errors = "*ESR?"

    def default_attributes(self) -> dict[str, Any]:
        """A socket is taken to be a serial-to-Ethernet adapter."""
        address = self.address.upper()
        on_rs232 = not address.startswith("GPIB") and (
            address.startswith(("ASRL", "COM")) or "SOCKET" in address
        )
        return {"read_termination": "\r" if on_rs232 else "\n", "write_termination": "\n"}

    def greet(self) -> None:
        # It answers on whichever interface it was last told to, not on the one that asked.
        if self.attributes["read_termination"] != "\r":
            self.write("OUTX 1")
        elif not self._answer_to("*IDN?"):
            # Through an adapter, OUTX 0 would leave it mute for every program on the bus.
            if b"GPIB" in self._answer_to("++ver").upper():
                raise InstrumentError(
                    "this is a GPIB adapter; write the address "
                    f"as in 'GPIB0::8::INSTR via {self.address}'"
                )
            self.write("OUTX 0")

    def _answer_to(self, query: str) -> bytes:
        self.write(query)
        if not self._link().await_data(_PROMPT):
            return b""
        time.sleep(_PROMPT / 4)  # for the rest of it
        return self._link().take_unread()

    def prepare(self, quantities: Collection[str]) -> None:
        if _OUTPUTS.keys() & quantities:
            self.query("LIAS?")  # the bits latch, and one from before this shot does not count

    def read_errors(self) -> list[str]:
        events = scpi.parse_integer(self.query("*ESR?"))
        return [meaning for bit, meaning in _EVENTS.items() if events & bit]


def _switch_all(driver: Driver, on: bool) -> None:
    if on:
        raise ValueError("it can only be false; switch on one connector, such as rf.output")
    # A connector that is absent, or cannot give this frequency, objects to any setting.
    for header in ("ENBR", "ENBL", "ENBH"):
        driver.write(f"{header} 0")
    driver.read_errors()
    if _any_on(driver):
        raise InstrumentError("an output is still on")


def _any_on(driver: Driver) -> bool:
    # Only the doubler, an option, gives more than the N connector's highest frequency.
    doubled = driver.query_number("FREQ?") > (6.075e9 if driver.is_model("SG386") else 4.05e9)
    headers = ("ENBH",) if doubled else ("ENBR", "ENBL")
    return any(scpi.parse_switch(driver.query(f"{header}?")) for header in headers)


class SG380(Driver):
    """SRS SG382, SG384 and SG386 RF sources. `outputs = false` switches off every connector."""

    model_pattern = "SG38[246]"
    quantities = {
        "frequency": setting("FREQ", units="Hz", min=0, max=8.1e9, tolerance=1e-3),
        "phase": setting("PHAS", units="deg", min=-360, max=360, tolerance=1, period=360),
        "rf.level": setting("AMPR", units="dBm", min=-110, max=16.5, tolerance=0.01),
        "rf.output": setting("ENBR", "switch", changes=["outputs"]),
        "bnc.level": setting("AMPL", units="dBm", min=-47, max=13, tolerance=0.01),
        "bnc.output": setting("ENBL", "switch", changes=["outputs"]),
        "doubler.level": setting("AMPH", units="dBm", min=-10, max=16.5, tolerance=0.01),
        "doubler.output": setting("ENBH", "switch", changes=["outputs"]),
        "outputs": Quantity("switch", get=_any_on, set=_switch_all),
        "modulation": setting("MODL", "switch"),
        "modulation_type": setting("TYPE", "integer", min=0, max=6),
        "modulation_function": setting("MFNC", "integer", min=0, max=5),
        "modulation_rate": setting("RATE", units="Hz", min=1e-6, max=5e5),
        "deviation": setting("FDEV", units="Hz", min=0.1, max=32e6),
    }
    errors = "LERR?"

    def model_limits(self) -> Limits:
        if self.is_model("SG382"):
            return {"frequency": {"max": 2.025e9}, "doubler.level": None, "doubler.output": None}
        return {}
