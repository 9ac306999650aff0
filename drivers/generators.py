"""Keysight's and Rigol's waveform generators."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shotloop.drivers import scpi
from shotloop.drivers.driver import Driver, Limits
from shotloop.drivers.errors import InstrumentError, TransportError
from shotloop.drivers.generator import Generator, Program, channel_table
from shotloop.drivers.quantity import Quantity, channels, setting
from shotloop.drivers.signals import Curve

_KEYSIGHT_DELAY, _RIGOL_DELAY = ":TRIG{n}:DEL", ":SOUR{n}:BURS:TDEL"


def _keysight_table(highest: float) -> dict[str, Quantity]:
    def channel(n: int) -> dict[str, Quantity]:
        return channel_table(n, highest, _KEYSIGHT_DELAY) | {
            "trigger_source": setting(f":TRIG{n}:SOUR", "text", choices=("BUS", "EXTernal")),
            "trigger": Quantity("action", set=f":TRIG{n}"),
        }

    return channels((1, 2), channel) | {"trigger": Quantity("action", set="*TRG")}


def _frequency_limits(highest: float) -> dict[str, dict[str, Any] | None]:
    return {f"ch{n}.frequency": {"max": highest} for n in (1, 2)}


def _uncoupled(n: int, clock: str) -> dict[str, Sequence[str]]:
    """Otherwise loading one channel changes the other."""
    headers = (":SOUR1:TRACK", ":SOUR2:TRACK", f":SOUR{n}:VOLT:COUP", f":SOUR{n}:{clock}:COUP")
    return dict.fromkeys(headers, ("OFF",))


class Keysight33500(Generator):
    """Keysight 33500B series."""

    model_pattern = r"335\d\d[AB]"
    quantities = _keysight_table(30e6)
    delay_header = _KEYSIGHT_DELAY

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._stored: dict[int, tuple[str, bytes]] = {}  # each channel's latest name and samples
        self._is_new = False  # the latest samples have yet to be selected
        self._switched_off: set[int] = set()  # for the memory to be cleared

    @property
    def fastest(self) -> float:
        return 250e6 if self.is_model(r"335(19|2\d)[AB]") else 160e6

    def model_limits(self) -> Limits:
        limits: dict[str, dict[str, Any] | None] = {}
        if self.is_model("335(09|1[012])B|3361[12]A"):
            limits |= _frequency_limits(80e6 if self.is_model("3361[12]A") else 20e6)
        if self._has_one_channel:
            limits |= {name: None for name in self.quantities if name.startswith("ch2.")}
        return limits

    def plain_burst(self, n: int) -> dict[str, Sequence[str]]:
        return (
            ({} if self._has_one_channel else _uncoupled(n, "RATE"))
            | {f":TRIG{n}:SOUR": ("BUS", "EXT")}  # on its own timer it would play over and over
            | super().plain_burst(n)
            | {f":SOUR{n}:FUNC:ARB:FILT": ("STEP",)}  # the others ring at corners, beyond the knots
        )

    def load(self, value: Curve | float, n: int) -> None:
        output = f":OUTP{n}"
        # A constant may be the way to safety, and is never refused for this.
        if n in self._switched_off and isinstance(value, Curve):
            if not scpi.parse_switch(self.query(f"{output}?")):
                raise InstrumentError(f"an upload that failed left ch{n}.output off; switch it on")
            self._switched_off.discard(n)
        left_off = n in self._switched_off
        super().load(value, n)
        if n in self._switched_off and not left_off:
            self.ensure({output: ["ON"]})
            self._switched_off.discard(n)

    def install(self, n: int, program: Program) -> None:
        data = (2 * program.shape - 1).astype("<f4").tobytes()
        # Twice, as the first complaint may have been in the queue already.
        for _ in range(2):
            with suppress(InstrumentError):
                self._store(n, data)
                break
        else:
            # The memory is full. Clearing it loads the factory's waveform, perhaps with its levels.
            if scpi.parse_switch(self.query(f":OUTP{n}?")):
                self._switched_off.add(n)
                self.ensure({f":OUTP{n}": ["OFF"]})
            self.write(f":SOUR{n}:DATA:VOL:CLE")
            self._store(n, data)
        super().install(n, program)

    def upload(self, n: int, program: Program) -> None:
        source = f":SOUR{n}"
        select = [f"{source}:FUNC:ARB {self._stored[n][0]}"] if self._is_new else []
        self.send(*select, f"{source}:FUNC:ARB:SRAT {program.rate!r}")
        self.ensure({f"{source}:FUNC": ["ARB"], f"{source}:BURS:STAT": ["ON"]})

    def send(self, *commands: str) -> None:
        self.write(";".join(commands))

    def query_each(self, headers: Sequence[str]) -> list[str]:
        replies = self.query(";".join(f"{header}?" for header in headers)).split(";")
        if len(replies) != len(headers):
            raise TransportError(f"{len(headers)} queries got {len(replies)} replies")
        return replies

    def _store(self, n: int, data: bytes) -> None:
        """Put samples in the memory, beside those that are playing, unless they are the same."""
        name, stored = self._stored.get(n, ("", b""))
        self._is_new = stored != data or name not in self.query(f":SOUR{n}:FUNC:ARB?").upper()
        if self._is_new:
            name = "S" + secrets.token_hex(5).upper()  # none can be used twice
            self.write(":FORM:BORD SWAP")
            self.write(f":SOUR{n}:DATA:ARB {name},", data)
            self.write("*WAI")
            self.confirm()
            self._stored[n] = name, data

    @property
    def _has_one_channel(self) -> bool:
        return self.is_model(r"33[56]\d[19][AB]")


class Keysight33600(Keysight33500):
    """Keysight 33600A series."""

    model_pattern = r"336\d\dA"
    quantities = _keysight_table(120e6)
    fewest = 32

    @property
    def fastest(self) -> float:
        return 660e6  # of the slowest model


def _rigol_trigger(driver: Driver, n: int) -> None:
    """In any other state it ignores the trigger, and reports no error."""
    burst = f":SOUR{n}:BURS"
    for header, word, what in (
        (f":OUTP{n}", "ON", "output"),
        (f"{burst}:STAT", "ON", "burst"),
        (f"{burst}:TRIG:SOUR", "MAN", "trigger_source"),
    ):
        if not scpi.same_word(word, reply := driver.query(f"{header}?")):
            raise InstrumentError(f"ch{n}.{what} is {reply}, so the trigger would be ignored")
    driver.write(f"{burst}:TRIG")


def _rigol_channel(n: int) -> dict[str, Quantity]:
    table = channel_table(n, 60e6, _RIGOL_DELAY)
    return table | {
        "amplitude": replace(table["amplitude"], min=2e-3),
        "phase": replace(table["phase"], min=0),
        "trigger_source": setting(
            f":SOUR{n}:BURS:TRIG:SOUR", "text", choices=("MANual", "EXTernal")
        ),
        "trigger": Quantity("action", set=partial(_rigol_trigger, n=n)),
    }


class RigolDG1000Z(Generator):
    """Rigol DG1022Z, DG1032Z and DG1062Z."""

    model_pattern = "DG10[236]2Z"
    quantities = channels((1, 2), _rigol_channel)
    delay_header = _RIGOL_DELAY
    samples = 8192  # it may stretch or pad any fewer
    most = 16_380
    device_clear = False

    @property
    def fastest(self) -> float:
        return 20e6  # of the slowest model

    def model_limits(self) -> Limits:
        if self.is_model("DG10[23]2Z"):
            return _frequency_limits(25e6 if self.is_model("DG1022Z") else 30e6)
        return {}

    def plain_burst(self, n: int) -> dict[str, Sequence[str]]:
        return (
            _uncoupled(n, "FREQ")
            | {f":SOUR{n}:BURS:TRIG:SOUR": ("MAN", "EXT")}
            | super().plain_burst(n)
            | {f":SOUR{n}:BURS:IDLE": ("FPT",)}
        )

    def send(self, *commands: str) -> None:
        for command in commands:
            self.write_and_wait(command)

    def query_each(self, headers: Sequence[str]) -> list[str]:
        return [self.query(f"{header}?") for header in headers]

    def upload(self, n: int, program: Program) -> None:
        source = f":SOUR{n}"
        burst = {f"{source}:FUNC:ARB:MODE": ["SRAT"], f"{source}:BURS:STAT": ["ON"]}
        self.send(f"{source}:FUNC USER")
        # The last packet switches to the new curve at once, so the burst must be on by then.
        self.ensure(burst)
        # A curve too short for so many samples is followed by the level at which it rests.
        rest = np.full(max(self.samples - len(program.shape), 0), program.shape[0])
        codes = np.rint(np.append(program.shape, rest) * 0x3FFF).astype("<u2")
        self.write_and_wait(f"{source}:TRAC:DATA:DAC16 VOLATILE,END,", codes.tobytes())
        self.send(f"{source}:FUNC:ARB:SRAT {program.rate!r}")
        self.ensure(burst)
