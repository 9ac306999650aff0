"""Three-channel bench supplies.

A current setting is only a limit while the supply regulates voltage, so for a coil read
`measured_current` too.
"""

from shotloop.drivers.driver import Driver
from shotloop.drivers.quantity import Quantity, channels


def _keysight_channel(n: int) -> dict[str, Quantity]:
    # The widest of the family (E36313A); a smaller model refuses the excess itself.
    volts, amps = (6.18, 10.3) if n == 1 else (25.75, 2.06)

    def level(header: str, units: str, most: float) -> Quantity:
        get, put = f"{header}? (@{n})", f"{header} {{value}},(@{n})"
        return Quantity("number", get, put, units, min=0, max=most, tolerance=2e-3)

    return {
        "voltage": level("VOLT", "V", volts),
        "current": level("CURR", "A", amps),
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


class RigolDP800(Driver):
    """Rigol DP832 and DP832A."""

    model_pattern = "DP832"
    quantities = channels((1, 2, 3), _rigol_channel)
    device_clear = False
