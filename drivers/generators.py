"""Waveform generators that play a curve once for each trigger.

Between triggers the output rests at the curve's first value. The driver never uses the DC
function, in which bursts are refused: a constant level is a flat curve.
"""

from __future__ import annotations

from functools import partial
from typing import ClassVar

import numpy as np

from shotloop.drivers import scpi
from shotloop.drivers.driver import Driver
from shotloop.drivers.errors import Overload
from shotloop.drivers.quantity import Quantity, channels, setting
from shotloop.drivers.signals import Array, Curve

SAMPLES = 1000  # for a curve, unless it is too short for the generator's clock
MOST_SAMPLES = 8192
_SMALLEST_SWING = 0.005  # V between the high and the low level; the hardware allows a little less
_FLAT_DURATION = 1e-3


class Generator(Driver):
    fastest: ClassVar[float]  # samples a second
    fewest: ClassVar[int] = 8
    largest_upload = 4 * MOST_SAMPLES

    def load(self, value: Curve | float, n: int) -> None:
        """Make channel n ready to play a curve."""
        curve = value if isinstance(value, Curve) else Curve([0, _FLAT_DURATION], [value, value])
        volts, rate = self._sample(curve)
        low, high = float(curve.values.min()), float(curve.values.max())
        if high - low < _SMALLEST_SWING:
            # Widen towards zero, where the generator is sure to have room.
            low, high = (high - _SMALLEST_SWING, high) if low > 0 else (low, low + _SMALLEST_SWING)
        # Whatever plays meanwhile stays between the old levels and the new. In the wrong
        # order the levels would cross, and the generator would move one by itself.
        levels = [f":SOUR{n}:VOLT:LOW {low!r}", f":SOUR{n}:VOLT:HIGH {high!r}"]
        if low > self.query_number(f":SOUR{n}:VOLT:HIGH?") - _SMALLEST_SWING:
            levels.reverse()
        for level in levels:
            self.write(level)
        self.confirm()  # a curve must not be played between levels that were refused
        self.upload(n, np.clip((volts - low) / (high - low), 0, 1), rate)

    def upload(self, n: int, shape: Array, rate: float) -> None:
        """Send samples from 0 (the low level) to 1 (the high), and wait for a trigger."""
        raise NotImplementedError

    def _sample(self, curve: Curve) -> tuple[Array, float]:
        room = int(curve.times[-1] * self.fastest) - len(curve.times)
        volts, rate = curve.sample(max(min(SAMPLES, room), self.fewest))
        if rate > self.fastest * (1 + 1e-12) or len(volts) > MOST_SAMPLES:
            raise ValueError(
                f"{len(curve.times)} knots in {curve.times[-1]:g} s need {len(volts)} samples at "
                f"{rate:g} a second; the limits are {MOST_SAMPLES} and {self.fastest:g} a second"
            )
        return volts, min(rate, self.fastest)


def _is_high_impedance(driver: Driver, query: str) -> bool:
    try:
        scpi.parse_number(driver.query(query))
    except Overload:  # here it means an infinite load
        return True
    return False


def _channel(n: int, load: str, fastest: float) -> dict[str, Quantity]:
    source = f":SOUR{n}"
    return {
        "waveform": Quantity(
            "waveform", set=partial(Generator.load, n=n), units="V", min=-10, max=10
        ),
        "output": setting(f":OUTP{n}", "switch", words=("OFF", "ON")),
        "high_impedance": Quantity(
            "switch",
            get=partial(_is_high_impedance, query=f":OUTP{n}:{load}?"),
            set=f":OUTP{n}:{load} {{value}}",
            words=("50", "INF"),
        ),
        "shape": setting(
            f"{source}:FUNC", "text", choices=("SINusoid", "SQUare", "RAMP", "PULSe", "NOISe", "DC")
        ),
        "frequency": setting(f"{source}:FREQ", units="Hz", min=1e-6, max=fastest),
        "amplitude": setting(f"{source}:VOLT", units="Vpp", min=1e-3, max=20),
        "offset": setting(f"{source}:VOLT:OFFS", units="V", min=-10, max=10, tolerance=5e-3),
        "phase": setting(f"{source}:PHAS", units="deg", min=-360, max=360),
        "burst": setting(f"{source}:BURS:STAT", "switch", words=("OFF", "ON")),
    }


def _keysight_table(fastest: float) -> dict[str, Quantity]:
    def channel(n: int) -> dict[str, Quantity]:
        return _channel(n, "LOAD", fastest) | {
            "trigger_source": setting(f":TRIG{n}:SOUR", "text", choices=("BUS", "EXTernal")),
            "trigger": Quantity("action", set=f":TRIG{n}"),
        }

    return channels((1, 2), channel) | {"trigger": Quantity("action", set="*TRG")}


def _rigol_channel(n: int) -> dict[str, Quantity]:
    trigger = f":SOUR{n}:BURS:TRIG"
    return _channel(n, "IMP", 60e6) | {
        "trigger_source": setting(f"{trigger}:SOUR", "text", choices=("MANual", "EXTernal")),
        "trigger": Quantity("action", set=trigger),
    }


class Keysight33500(Generator):
    """Keysight 33500B series with arbitrary waveforms."""

    model_pattern = "335[12][12][AB]"
    quantities = _keysight_table(30e6)
    fastest = 250e6

    def upload(self, n: int, shape: Array, rate: float) -> None:
        source = f":SOUR{n}"
        # With its own timer as the trigger, it would play over and over.
        if self.query(f":TRIG{n}:SOUR?") not in ("BUS", "EXT"):
            self.write(f":TRIG{n}:SOUR BUS")
        # A name cannot be used twice until the memory has been cleared.
        self.write(f":FORM:BORD SWAP;{source}:DATA:VOL:CLE")
        self.write(f"{source}:DATA:ARB shotloop,", (2 * shape - 1).astype("<f4").tobytes())
        # The other filters ring at corners, beyond the knots.
        self.write(
            f"*WAI;{source}:FUNC:ARB shotloop;{source}:FUNC:ARB:FILT STEP;"
            f"{source}:FUNC:ARB:SRAT {rate!r};{source}:BURS:MODE TRIG;{source}:BURS:NCYC 1;"
            f"{source}:FUNC ARB;{source}:BURS:STAT ON"
        )


class Keysight33600(Keysight33500):
    """Keysight 33600A series."""

    model_pattern = "336[12][12]A"
    quantities = _keysight_table(120e6)
    fastest = 660e6
    fewest = 32


class RigolDG1000Z(Generator):
    """Rigol DG1022Z, DG1032Z and DG1062Z."""

    model_pattern = "DG10[236]2Z"
    quantities = channels((1, 2), _rigol_channel)
    fastest = 20e6  # of the slowest model
    device_clear = False

    def upload(self, n: int, shape: Array, rate: float) -> None:
        source = f":SOUR{n}"
        if self.query(f"{source}:BURS:TRIG:SOUR?") not in ("MAN", "EXT"):
            self.write(f"{source}:BURS:TRIG:SOUR MAN")
        # The last packet switches to the new curve at once, so the burst must be on by then.
        for command in (
            "FUNC USER",
            "FUNC:ARB:MODE SRAT",
            "BURS:MODE TRIG",
            "BURS:NCYC 1",
            "BURS:IDLE FPT",
            "BURS:STAT ON",
        ):
            self.write(f"{source}:{command}")
        codes = np.rint(shape * 0x3FFF).astype("<u2")
        self.write(f"{source}:TRAC:DATA:DAC16 VOLATILE,END,", codes.tobytes())
        self.write(f"{source}:FUNC:ARB:SRAT {rate!r}")
