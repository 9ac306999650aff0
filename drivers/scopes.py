"""Oscilloscopes: armed before the trigger, and read only once they have caught it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from shotloop.drivers import scpi
from shotloop.drivers.driver import Driver
from shotloop.drivers.errors import InstrumentError, TransportError
from shotloop.drivers.quantity import Quantity, channels, setting
from shotloop.drivers.signals import Array, Trace

_POLL = 0.002
_CHANNELS = (1, 2, 3, 4)


class Preamble(NamedTuple):
    format: float
    type: float
    points: float
    averages: float
    xincrement: float
    xorigin: float
    xreference: float
    yincrement: float
    yorigin: float
    yreference: float


class Scope(Driver):
    _unread: frozenset[str] = frozenset()  # the traces of this shot; each is given once

    def open(self) -> str:
        self._unread = frozenset()  # whatever it has caught meanwhile is not our shot
        return super().open()

    def prepare(self, quantities: Collection[str]) -> None:
        if not any(self._row(name).armed for name in quantities):
            return
        self._unread = frozenset()
        self.start_single()
        self.confirm()
        # Until it has armed, its status still describes the last shot.
        self._wait(self.is_waiting, "did not arm, or something triggered it before the shot")
        self._unread = frozenset(self.quantities)

    def trace(self, n: int) -> Trace:
        name = f"ch{n}.trace"
        if name not in self._unread:
            raise InstrumentError(
                "the trace would be an old one; arm the scope before each trigger"
            )
        self._unread -= {name}
        self._wait(self.has_stopped, "saw no trigger; check its cable, source and level")
        self.select(n)
        self.confirm()  # or the trace could be another channel's
        fields = scpi.parse_numbers(self.query(":WAV:PRE?"))
        if len(fields) != len(Preamble._fields):
            raise TransportError(f"the preamble has {len(fields)} fields in place of 10")
        preamble = Preamble(*fields)
        codes = np.frombuffer(self.query_block(":WAV:DATA?"), np.uint8).astype(float)
        if not len(codes):
            raise InstrumentError(f"the trace is empty; is channel {n} switched on?")
        return Trace(
            self.volts(codes, preamble),
            start=preamble.xorigin - preamble.xreference * preamble.xincrement,
            interval=preamble.xincrement,
            clipped=bool(codes.min() <= 1 or codes.max() == 255),
        )

    def start_single(self) -> None:
        raise NotImplementedError

    def is_waiting(self) -> bool:
        raise NotImplementedError

    def has_stopped(self) -> bool:
        raise NotImplementedError

    def select(self, n: int) -> None:
        """Choose the channel to be read, one unsigned byte for each sample."""
        raise NotImplementedError

    def volts(self, codes: Array, preamble: Preamble) -> Array:
        raise NotImplementedError

    def _wait(self, condition: Callable[[], bool], complaint: str) -> None:
        give_up = time.monotonic() + self.timeout
        while not condition():
            if time.monotonic() > give_up:
                raise InstrumentError(f"in {self.timeout:g} s the scope {complaint}")
            time.sleep(_POLL)


def _channel(n: int) -> dict[str, Quantity]:
    return {
        "trace": Quantity("trace", get=partial(Scope.trace, n=n), units="V", armed=True),
        "enabled": setting(f":CHAN{n}:DISP", "switch"),
        "scale": setting(f":CHAN{n}:SCAL", units="V/div", min=5e-4, max=1e4),
        "offset": setting(f":CHAN{n}:OFFS", units="V"),
        "probe": setting(f":CHAN{n}:PROB", min=0.01, max=1000),
        "coupling": setting(f":CHAN{n}:COUP", "text", choices=("AC", "DC")),
    }


def _table(delay: str, other_source: str, force: str) -> dict[str, Quantity]:
    sources = (*(f"CHANnel{n}" for n in _CHANNELS), other_source)
    return channels(_CHANNELS, _channel) | {
        "timebase": setting(":TIM:SCAL", units="s/div", min=1e-9, max=50),
        "delay": setting(delay, units="s"),
        "trigger_source": setting(":TRIG:EDGE:SOUR", "text", choices=sources),
        "trigger_level": setting(":TRIG:EDGE:LEV", units="V"),
        "trigger_slope": setting(":TRIG:EDGE:SLOP", "text", choices=("POSitive", "NEGative")),
        "trigger": Quantity("action", set=force),
    }


class RigolDS1000Z(Scope):
    """Rigol DS1000Z and MSO1000Z. A trace is the 1,200 points of the screen."""

    model_pattern = r"(DS|MSO)1\d\d\dZ"
    quantities = _table(":TIM:OFFS", "AC", ":TFOR")
    device_clear = False

    def start_single(self) -> None:
        self.write(":STOP")
        self.write(":SING")

    def is_waiting(self) -> bool:
        return self.query(":TRIG:STAT?") == "WAIT"

    def has_stopped(self) -> bool:
        return self.query(":TRIG:STAT?") == "STOP"

    def select(self, n: int) -> None:
        for command in (f"SOUR CHAN{n}", "MODE NORM", "FORM BYTE", "STAR 1", "STOP 1200"):
            self.write(f":WAV:{command}")

    def volts(self, codes: Array, preamble: Preamble) -> Array:
        return (codes - preamble.yorigin - preamble.yreference) * preamble.yincrement


class KeysightInfiniiVision(Scope):
    """Keysight InfiniiVision X series. A trace has 1,000 points unless `points` is set."""

    model_pattern = r"(DSO|MSO|EDU)-?X ?\d{4}"
    quantities = _table(":TIM:POS", "EXTernal", ":TRIG:FORC") | {
        "points": Quantity("integer", set=":WAV:POIN {value}", min=100, max=62_500)
    }
    _RUNNING = 8  # a bit of the operation register

    def start_single(self) -> None:
        # Reading the arm event clears it, so that only this arming can set it again.
        self.query(":STOP;*OPC?;:AER?")
        self.write(":SING")

    def is_waiting(self) -> bool:
        return scpi.parse_switch(self.query(":AER?")) and not self.has_stopped()

    def has_stopped(self) -> bool:
        return not scpi.parse_integer(self.query(":OPER:COND?")) & self._RUNNING

    def select(self, n: int) -> None:
        self.write(f":WAV:SOUR CHAN{n};:WAV:FORM BYTE;:WAV:UNS 1")

    def volts(self, codes: Array, preamble: Preamble) -> Array:
        if not codes.all():
            raise InstrumentError("the trace has holes where the scope took no data")
        return (codes - preamble.yreference) * preamble.yincrement + preamble.yorigin
