"""Three-channel bench supplies.

A current setting is only a limit while the supply regulates voltage, so for a coil read
`measured_current` too.
"""

from shotloop.drivers.driver import Driver, Limits
from shotloop.drivers.quantity import Quantity, channels

_LEAST_CURRENT = 1e-3  # A


def _keysight_channel(n: int) -> dict[str, Quantity]:
    # The widest of the family.
    volts, amps = (6.18, 10.3) if n == 1 else (25.75, 2.06)

    def set_current(driver: Driver, value: float) -> None:
        # Some models go no lower than 1 mA, and would refuse a safe value of zero.
        driver.write(f"CURR {'MIN' if value < _LEAST_CURRENT else value},(@{n})")

    return {
        "voltage": Quantity(
            "number",
            f"VOLT? (@{n})",
            f"VOLT {{value}},(@{n})",
            "V",
            -volts if n == 3 else 0,
            volts,
            tolerance=2e-3,
        ),
        "current": Quantity("number", f"CURR? (@{n})", set_current, "A", 0, amps, tolerance=2e-3),
        "output": Quantity("switch", f"OUTP? (@{n})", f"OUTP {{value}},(@{n})"),
        "measured_voltage": Quantity(get=f"MEAS:VOLT? (@{n})", units="V"),
        "measured_current": Quantity(get=f"MEAS:CURR? (@{n})", units="A"),
    }


def _rigol_channel(n: int) -> dict[str, Quantity]:
    # The DP832. Commands name their channel, so none depends on which one is selected.
    volts = 5.3 if n == 3 else 32

    def level(header: str, units: str, most: float) -> Quantity:
        get, put = f":SOUR{n}:{header}?", f":SOUR{n}:{header} {{value}}"
        # The base model resolves 10 mV and 1 mA.
        return Quantity(
            "number", get, put, units, 0, most, tolerance=0.01 if units == "V" else 1e-3
        )

    return {
        "voltage": level("VOLT", "V", volts),
        "current": level("CURR", "A", 3.2),
        "output": Quantity(
            "switch", f":OUTP? CH{n}", f":OUTP CH{n},{{value}}", words=("OFF", "ON")
        ),
        "measured_voltage": Quantity(get=f":MEAS:VOLT? CH{n}", units="V"),
        "measured_current": Quantity(get=f":MEAS:CURR? CH{n}", units="A"),
        "measured_power": Quantity(get=f":MEAS:POWE? CH{n}", units="W"),
        "mode": Quantity("text", get=f":OUTP:MODE? CH{n}"),
    }


class KeysightE36300(Driver):
    """Keysight E36311A, E36312A and E36313A."""

    model_pattern = "E3631[123]A"
    quantities = channels((1, 2, 3), _keysight_channel)

    def model_limits(self) -> Limits:
        limits: dict[str, dict[str, float]] = {}
        if self.is_model("E3631[12]A"):
            limits |= {f"ch{n}.current": {"max": 5.15 if n == 1 else 1.03} for n in (1, 2, 3)}
        if self.is_model("E3631[23]A"):  # the E36311A's third output is the negative one
            limits["ch3.voltage"] = {"min": 0}
        return limits


class RigolDP800(Driver):
    """Rigol DP832 and DP832A."""

    model_pattern = "DP832"
    quantities = channels((1, 2, 3), _rigol_channel)
    device_clear = False
