"""Oscilloscopes: armed before the trigger, and read only once they have caught it."""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shotloop.drivers import scpi
from shotloop.drivers.driver import Driver
from shotloop.drivers.errors import InstrumentError, TransportError
from shotloop.drivers.quantity import Quantity, channels, setting
from shotloop.drivers.signals import Array, Trace

_POLL = 0.002
_CHANNELS = (1, 2, 3, 4)
_STEPS = 25  # to a division; positions are rounded to about that
_SCREEN = 1200  # points across a Rigol's
_EMPTY_TRIES, _EMPTY_WAIT = 5, 0.05  # and seconds between them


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
    """Arms, waits and reads a trace. A make of scope fills in the commands."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._unread: frozenset[str] = frozenset()  # the traces of this shot; each is given once
        self._steps: dict[str, float] = {}  # of the positions that have been read

    def agrees(self, quantity: str, wanted: Any, read_back: Any) -> bool:
        rounded = quantity in self._steps and abs(wanted - read_back) <= self._steps[quantity]
        return rounded or super().agrees(quantity, wanted, read_back)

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
        if not self.was_triggered():
            raise InstrumentError(
                "the scope was stopped before the trigger; its trace is an old one"
            )
        skipped = self.select(n)
        self.confirm()  # or the trace could be another channel's
        preamble, codes = self._fetch(n)
        return Trace(
            self.volts(codes, preamble),
            start=preamble.xorigin + (skipped - preamble.xreference) * preamble.xincrement,
            interval=preamble.xincrement,
            clipped=bool(codes.min() <= 1 or codes.max() == 255),
        )

    def start_single(self) -> None:
        raise NotImplementedError

    def is_waiting(self) -> bool:
        raise NotImplementedError

    def has_stopped(self) -> bool:
        raise NotImplementedError

    def was_triggered(self) -> bool:
        """Whether a trigger stopped it, and not its Stop key."""
        raise NotImplementedError

    def select(self, n: int) -> int:
        """Choose the channel, as unsigned bytes. Returns the points that precede the first."""
        raise NotImplementedError

    def volts(self, codes: Array, preamble: Preamble) -> Array:
        raise NotImplementedError

    def preamble(self) -> Preamble:
        fields = scpi.parse_numbers(self.query(":WAV:PRE?"))
        if len(fields) != len(Preamble._fields):
            raise TransportError(f"the preamble has {len(fields)} fields in place of 10")
        return Preamble(*fields)

    def _fetch(self, n: int) -> tuple[Preamble, Array]:
        # Just after it has stopped, a scope may have no data yet.
        for _ in range(_EMPTY_TRIES):
            preamble = self.preamble()
            if data := self.query_block(":WAV:DATA?"):
                return preamble, np.frombuffer(data, np.uint8).astype(float)
            self.read_errors()
            if not self.get(f"ch{n}.enabled"):
                raise InstrumentError(f"the trace is empty, as channel {n} is not switched on")
            time.sleep(_EMPTY_WAIT)
        raise InstrumentError("the trace is empty; the scope may have been stopped by hand")

    def _position(self, name: str, header: str, scale: str) -> float:
        """An offset or a delay, which the scope rounds by its present scale."""
        self._steps[name] = self.query_number(f"{scale}?") / _STEPS
        return self.query_number(f"{header}?")

    def _trigger_level(self) -> float:
        source = self.query(":TRIG:EDGE:SOUR?").upper()
        scale = self.query_number(f":{source}:SCAL?") if source.startswith("CHAN") else 1.0
        self._steps["trigger_level"] = scale / _STEPS
        return self.query_number(":TRIG:EDGE:LEV?")

    def _set_edge(self, value: object, header: str) -> None:
        self.write_and_wait(":TRIG:MODE EDGE")  # in another mode these settings do nothing
        self.write(f":TRIG:EDGE:{header} {value}")

    def _wait(self, condition: Callable[[], bool], complaint: str) -> None:
        give_up = time.monotonic() + self.timeout
        while not condition():
            if time.monotonic() > give_up:
                raise InstrumentError(f"in {self.timeout:g} s the scope {complaint}")
            time.sleep(_POLL)


def _position(name: str, header: str, scale: str, units: str) -> Quantity:
    get = partial(Scope._position, name=name, header=header, scale=scale)
    return Quantity(get=get, set=f"{header} {{value}}", units=units)


def _edge(header: str, choices: tuple[str, ...]) -> Quantity:
    put = partial(Scope._set_edge, header=header)
    return Quantity("text", f":TRIG:EDGE:{header}?", put, choices=choices)


def _channel(n: int) -> dict[str, Quantity]:
    return {
        "trace": Quantity("trace", get=partial(Scope.trace, n=n), units="V", armed=True),
        "enabled": setting(f":CHAN{n}:DISP", "switch"),
        "scale": setting(f":CHAN{n}:SCAL", units="V/div", min=5e-4, max=1e4),
        "offset": _position(f"ch{n}.offset", f":CHAN{n}:OFFS", f":CHAN{n}:SCAL", "V"),
        "probe": setting(f":CHAN{n}:PROB", min=0.01, max=1000),
        "coupling": setting(f":CHAN{n}:COUP", "text", choices=("AC", "DC")),
    }


def _table(
    delay: str, other_source: str, force: str | Callable[[Any], None]
) -> dict[str, Quantity]:
    sources = (*(f"CHANnel{n}" for n in _CHANNELS), other_source)
    return channels(_CHANNELS, _channel) | {
        "timebase": setting(":TIM:SCAL", units="s/div", min=1e-9, max=50),
        "delay": _position("delay", delay, ":TIM:SCAL", "s"),
        "trigger_source": _edge("SOUR", sources),
        "trigger_level": Quantity(
            get=Scope._trigger_level, set=partial(Scope._set_edge, header="LEV"), units="V"
        ),
        "trigger_slope": _edge("SLOP", ("POSitive", "NEGative")),
        "trigger": Quantity("action", set=force),
    }


class RigolDS1000Z(Scope):
    """Rigol DS1000Z and MSO1000Z. A trace is the screen, of up to 1,200 points."""

    model_pattern = r"(DS|MSO)1\d\d\dZ"
    quantities = _table(":TIM:OFFS", "AC", ":TFOR")
    device_clear = False

    def start_single(self) -> None:
        self.write_and_wait(":STOP")
        self.write_and_wait(":CLE")
        self.write(":SING")

    def is_waiting(self) -> bool:
        return scpi.same_word("WAIT", self.query(":TRIG:STAT?"))

    def has_stopped(self) -> bool:
        return scpi.same_word("STOP", self.query(":TRIG:STAT?"))

    def was_triggered(self) -> bool:
        return True  # its status does not tell, so arming clears the old trace

    def select(self, n: int) -> int:
        for command in (f"SOUR CHAN{n}", "MODE NORM", "FORM BYTE"):
            self.write_and_wait(f":WAV:{command}")
        self.confirm()
        self._try("STAR 1", f"STOP {_SCREEN}")
        if (points := int(self.preamble().points)) in (0, _SCREEN):
            return 0
        # The record touches one edge of the screen, and only that edge is taken as a start.
        self._try(f"STAR {_SCREEN}", "STAR 1")
        skipped = 0 if self.query_number(":WAV:STAR?") == 1 else _SCREEN - points
        self.write_and_wait(f":WAV:STAR {skipped + 1}")
        self.write_and_wait(f":WAV:STOP {skipped + points}")
        return skipped

    def _try(self, *commands: str) -> None:
        for command in commands:
            self.write_and_wait(f":WAV:{command}")
        self.read_errors()

    def volts(self, codes: Array, preamble: Preamble) -> Array:
        return (codes - preamble.yorigin - preamble.yreference) * preamble.yincrement


class KeysightInfiniiVision(Scope):
    """Keysight InfiniiVision X series. A trace has 1,000 points unless `points` is set."""

    _points = 1000
    _triggered = False  # since arming; kept here, as reading the event clears it

    def _set_points(self, points: int) -> None:
        self.write(f":WAV:POIN:MODE NORM;:WAV:POIN {points}")
        self.confirm()
        self._points = points

    def _force(self) -> None:
        # The trigger event may not count a forced one.
        self._triggered = self._triggered or not self.has_stopped()
        self.write(":TRIG:FORC")

    model_pattern = r"(DSO|MSO|EDU)-?X ?\d{4}"
    quantities = _table(":TIM:POS", "EXTernal", _force) | {
        "points": Quantity("integer", set=_set_points, min=100, max=62_500)
    }
    _RUNNING = 8  # a bit of the operation register

    def start_single(self) -> None:
        # Reading the arm and trigger events clears them, so that only this shot can set them again.
        self.query(":STOP;*OPC?;:AER?;:TER?")
        self._triggered = False
        # Rolling, it would not wait for a trigger; zoomed, it would give a part of the record.
        self.write(":TIM:MODE MAIN;:TRIG:SWE NORM;:SING")

    def is_waiting(self) -> bool:
        return scpi.parse_switch(self.query(":AER?")) and not self.has_stopped()

    def has_stopped(self) -> bool:
        return not scpi.parse_integer(self.query(":OPER:COND?")) & self._RUNNING

    def was_triggered(self) -> bool:
        self._triggered = self._triggered or scpi.parse_switch(self.query(":TER?"))
        return self._triggered

    def select(self, n: int) -> int:
        points = f":WAV:POIN:MODE NORM;:WAV:POIN {self._points}"
        self.write(f":WAV:SOUR CHAN{n};:WAV:FORM BYTE;:WAV:UNS 1;{points}")
        return 0

    def volts(self, codes: Array, preamble: Preamble) -> Array:
        if not codes.all():
            raise InstrumentError("the trace has holes where the scope took no data")
        return (codes - preamble.yreference) * preamble.yincrement + preamble.yorigin
