"""The base of waveform generators that play a curve once for each trigger.

Between triggers the output rests at the curve's first value. The driver never uses the DC
function, in which bursts are refused: a constant level is a flat curve.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from shotloop.drivers import scpi
from shotloop.drivers.driver import Driver
from shotloop.drivers.errors import InstrumentError, Overload, TransportError
from shotloop.drivers.quantity import Quantity, setting
from shotloop.drivers.signals import Array, Curve

_SMALLEST_SWING = 0.005  # V between the high and the low level; the hardware allows a little less
_LEVEL_TOLERANCE = 0.002  # V, on top of 0.1%
_AMPLITUDE_STEP = 1e-4  # V
_FLAT_DURATION = 1e-3  # s
_PEAK = 10.0  # V into an open circuit

# For each header, the words that will do. The first is sent if none of them is found.
Wanted = Mapping[str, Sequence[str]]


class Program(NamedTuple):
    """A curve as a generator holds it."""

    shape: Array  # from 0 (the low level) to 1 (the high)
    rate: float  # samples a second
    low: float
    high: float


class Generator(Driver):
    """Turns a curve into levels and samples, and checks that the instrument holds them."""

    samples: ClassVar[int] = 1000  # for a curve, unless it is too short for the clock
    fewest: ClassVar[int] = 8
    most: ClassVar[int] = 8192
    delay_header: ClassVar[str]  # with {n} for the channel
    largest_upload = 32_768

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._loaded: dict[int, Curve | float] = {}
        self._largest: dict[int, Array] = {}  # each channel's peak and swing so far
        self._chosen: set[str] = set()  # the headers that the user has set

    def open(self) -> str:
        self._loaded.clear()
        return super().open()

    def agrees(self, quantity: str, wanted: Any, read_back: Any) -> bool:
        rounded = quantity.endswith("amplitude") and abs(wanted - read_back) <= _AMPLITUDE_STEP
        return rounded or super().agrees(quantity, wanted, read_back)

    def load(self, value: Curve | float, n: int) -> None:
        """Make channel n ready to play a curve."""
        curve = value if isinstance(value, Curve) else Curve([0, _FLAT_DURATION], [value, value])
        program = self._compile(curve)
        self._check_load(n, program)
        self.ensure(self.plain_burst(n))
        try:
            self.install(n, program)
        except InstrumentError:
            if np.ptp(curve.values) >= _SMALLEST_SWING:
                raise
            # Samples that do not span the converter's range may be refused. These come too late
            # to be part of the curve, and lie within the smallest swing of it.
            spanning = np.append(program.shape, [0, 1, program.shape[0]])
            self.install(n, program._replace(shape=spanning))
        last = {f":SOUR{n}:VOLT:RANG:AUTO": ["OFF"]}
        if isinstance(value, Curve):  # a constant is the way to safety, which must open no gate
            last |= {f":OUTP{n}:MODE": ["NORM"], self.delay_header.format(n=n): ["0"]}
        self.ensure({key: words for key, words in last.items() if key not in self._chosen})
        self._loaded[n] = value

    # What a make of generator fills in.

    @property
    def fastest(self) -> float:
        """Samples a second."""
        raise NotImplementedError

    def plain_burst(self, n: int) -> dict[str, Sequence[str]]:
        """The settings that would change what is played, if left as someone else had them."""
        return {
            f":OUTP{n}:POL": ["NORM"],
            f":SOUR{n}:SUM:STAT": ["OFF"],
            f":SOUR{n}:BURS:MODE": ["TRIG"],
            f":SOUR{n}:BURS:NCYC": ["1"],
            f":SOUR{n}:BURS:PHAS": ["0"],
        }

    def upload(self, n: int, program: Program) -> None:
        """Have the channel wait for a trigger with these samples, at this rate."""
        raise NotImplementedError

    def send(self, *commands: str) -> None:
        raise NotImplementedError

    def query_each(self, headers: Sequence[str]) -> list[str]:
        raise NotImplementedError

    # What it may call.

    def ensure(self, wanted: Wanted) -> None:
        """Change only the settings that differ, since any change can disturb a live output."""
        if wrong := self._differing(wanted):
            for header in wrong:
                self.send(f"{header} {wanted[header][0]}")
            self.confirm()
            for header, reply in self._differing(wanted).items():
                raise InstrumentError(f"{header} is still {reply}, not {wanted[header][0]}")

    def install(self, n: int, program: Program) -> None:
        """Whatever plays meanwhile stays between the old levels and the new."""
        autorange = f":SOUR{n}:VOLT:RANG:AUTO"
        size = np.array([max(-program.low, program.high), program.high - program.low])
        # Switching the attenuators interrupts the output, so only the largest curve yet may do so.
        if (size > self._largest.get(n, 0)).any():
            self.ensure({autorange: ["ON"]})
        self._move_levels(n, program)
        self.read_errors()  # the old samples or the held attenuators may object; the end decides
        self.upload(n, program)
        self.confirm()
        if self._mismatch(n, program):
            self.ensure({autorange: ["ON"]})
            self._move_levels(n, program)
            self.confirm()
            if mismatch := self._mismatch(n, program):
                raise InstrumentError(mismatch)
        self._largest[n] = np.maximum(size, self._largest.get(n, 0))

    def _differing(self, wanted: Wanted) -> dict[str, str]:
        replies = zip(wanted, self.query_each(list(wanted)), strict=True) if wanted else ()
        return {
            header: reply
            for header, reply in replies
            if not any(scpi.same_word(word, reply) for word in wanted[header])
        }

    def _compile(self, curve: Curve) -> Program:
        room = int(curve.times[-1] * self.fastest) - len(curve.times)
        volts, rate = curve.sample(max(min(self.samples, room), self.fewest))
        if rate > self.fastest * (1 + 1e-12) or len(volts) > self.most:
            raise ValueError(
                f"{len(curve.times)} knots in {curve.times[-1]:g} s need {len(volts)} samples at "
                f"{rate:g} a second; the limits are {self.most} and {self.fastest:g} a second"
            )
        low, high = float(curve.values.min()), float(curve.values.max())
        if high - low < _SMALLEST_SWING:
            # Widen towards zero, where the generator is sure to have room.
            low, high = (high - _SMALLEST_SWING, high) if low > 0 else (low, low + _SMALLEST_SWING)
        shape = np.clip((volts - low) / (high - low), 0, 1)
        return Program(shape, min(rate, self.fastest), low, high)

    def _check_load(self, n: int, program: Program) -> None:
        ohms = self._load_ohms(n)
        if max(-program.low, program.high) > (peak := _PEAK / (1 + 50 / ohms)):
            raise InstrumentError(
                f"{program.low:g} to {program.high:g} V is out of range: told to expect {ohms:g} "
                f"ohm, it gives at most {peak:g} V; is `high_impedance` set?"
            )

    def _move_levels(self, n: int, program: Program) -> None:
        # In the wrong order the levels would cross, and the generator would move one by itself.
        levels = [f":SOUR{n}:VOLT:LOW {program.low!r}", f":SOUR{n}:VOLT:HIGH {program.high!r}"]
        if program.low > self.query_number(f":SOUR{n}:VOLT:HIGH?") - _SMALLEST_SWING:
            levels.reverse()
        self.send(*levels)

    def _mismatch(self, n: int, program: Program) -> str:
        """Some generators clamp a value and report no error."""
        headers = [f":SOUR{n}:{tail}" for tail in ("VOLT:LOW", "VOLT:HIGH", "FUNC:ARB:SRAT")]
        low, high, rate = map(scpi.parse_number, self.query_each(headers))
        tolerance = _LEVEL_TOLERANCE + 1e-3 * max(-program.low, program.high)
        if max(abs(low - program.low), abs(high - program.high)) > tolerance:
            return (
                f"its levels are {low:g} and {high:g} V, not {program.low:g} and {program.high:g} V"
            )
        if not math.isclose(rate, program.rate, rel_tol=1e-4, abs_tol=1e-6):
            return f"it plays {rate:g} samples a second, not {program.rate:g}"
        return ""

    def _load_ohms(self, n: int) -> float:
        try:
            ohms = self.query_number(f":OUTP{n}:LOAD?")
        except Overload:  # here it means an infinite load
            return math.inf
        if ohms <= 0:
            raise TransportError(f"it says that its load is {ohms:g} ohm")
        return ohms

    def _is_high_impedance(self, n: int) -> bool:
        return math.isinf(self._load_ohms(n))

    def _set_high_impedance(self, high: bool, n: int) -> None:
        before = self._load_ohms(n)
        self.send(f":OUTP{n}:LOAD {'INF' if high else 50}")
        # The output stays as it was and the levels are relabelled, so they are now wrong.
        if n in self._loaded and self._load_ohms(n) != before:
            self.load(self._loaded[n], n)

    def _amplitude(self, n: int) -> float:
        if scpi.same_word("VPP", self.query(f":SOUR{n}:VOLT:UNIT?")):
            return self.query_number(f":SOUR{n}:VOLT?")
        return self.query_number(f":SOUR{n}:VOLT:HIGH?") - self.query_number(f":SOUR{n}:VOLT:LOW?")

    def _set_amplitude(self, volts: float, n: int) -> None:
        self.ensure({f":SOUR{n}:VOLT:UNIT": ["VPP"]})
        self.write(f":SOUR{n}:VOLT {volts!r}")

    def _set_shape(self, shape: str, n: int) -> None:
        self._loaded.pop(n, None)
        self.write(f":SOUR{n}:FUNC {shape}")

    def _choose(self, value: bool | float, header: str) -> None:
        self._chosen.add(header)
        self.write(f"{header} {('NORM', 'GAT')[value] if isinstance(value, bool) else value}")

    def _is_gated(self, n: int) -> bool:
        return self.query_word(f":OUTP{n}:MODE?", "NORMal", "GATed") == "GATed"


def channel_table(n: int, highest: float, delay: str) -> dict[str, Quantity]:
    """What every generator's channel has. `highest` is in hertz, and `delay` is a header."""
    source, delay = f":SOUR{n}", delay.format(n=n)
    return {
        "waveform": Quantity(
            "waveform",
            set=lambda generator, value: generator.load(value, n),
            units="V",
            min=-_PEAK,
            max=_PEAK,
            changes=("shape", "frequency", "amplitude", "offset", "phase", "burst"),
        ),
        "output": setting(f":OUTP{n}", "switch", words=("OFF", "ON")),
        "high_impedance": Quantity(
            "switch",
            get=partial(Generator._is_high_impedance, n=n),
            set=partial(Generator._set_high_impedance, n=n),
        ),
        "shape": Quantity(
            "text",
            get=f"{source}:FUNC?",
            set=partial(Generator._set_shape, n=n),
            choices=("SINusoid", "SQUare", "RAMP", "PULSe", "NOISe", "DC"),
        ),
        "frequency": setting(f"{source}:FREQ", units="Hz", min=1e-6, max=highest),
        "amplitude": Quantity(
            get=partial(Generator._amplitude, n=n),
            set=partial(Generator._set_amplitude, n=n),
            units="Vpp",
            min=1e-3,
            max=2 * _PEAK,
        ),
        "offset": setting(f"{source}:VOLT:OFFS", units="V", min=-_PEAK, max=_PEAK, tolerance=5e-3),
        "phase": setting(
            f"{source}:PHAS", units="deg", min=-360, max=360, tolerance=0.03, period=360
        ),
        "burst": setting(f"{source}:BURS:STAT", "switch", words=("OFF", "ON")),
        "gated": Quantity(
            "switch",
            get=partial(Generator._is_gated, n=n),
            set=partial(Generator._choose, header=f":OUTP{n}:MODE"),
        ),
        "trigger_delay": Quantity(
            get=f"{delay}?",
            set=partial(Generator._choose, header=delay),
            units="s",
            min=0,
            max=100,
            tolerance=1e-8,
        ),
    }
