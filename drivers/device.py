"""An instrument that is a Python object: any class with `open` and `close`."""

import array
import copy
import ctypes
import logging
import math
import re
import time
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from shotloop.drivers.call_thread import CallThread
from shotloop.drivers.errors import DriverError, InstrumentError, Overload, Stuck, WrongInstrument
from shotloop.drivers.instrument import Instrument
from shotloop.drivers.members import Member, members_of
from shotloop.drivers.quantity import Kind, suggest
from shotloop.drivers.signals import Trace

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class DeviceOptions:
    """What the experiment file says of a device."""

    address: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)  # for its constructor
    timeout: float | None = None
    model: str = ""
    details: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by quantity
    settings: Mapping[str, Kind] = field(default_factory=dict)  # the kinds that it is sent
    readings: Collection[str] = ()
    # For those that speak VISA.
    backend: str = "@py"
    attributes: Mapping[str, Any] = field(default_factory=dict)
    identifies: bool = True
    has_error_queue: bool = True


class Device(Instrument):
    """Calls the object from one thread and within a deadline, and turns its errors into faults.

    It stays open through a fault, unless the same call fails twice running.
    """

    def __init__(
        self, name: str, cls: type, options: DeviceOptions, thread: CallThread | None = None
    ) -> None:
        self.name, self.cls, self.options = name, cls, options
        self.address = options.address or cls.__name__
        self.identity = ""
        self.quantities: dict[str, Member] = {}
        self.thread = thread or CallThread(name)
        self.object: Any = None
        self._connected = self._identified = False
        self._failing: set[str] = set()

    @property
    def is_open(self) -> bool:
        return self._connected and self._identified

    @property
    def call_timeout(self) -> float:
        return self.options.timeout or 8.0

    @property
    def opening_timeout(self) -> float:
        return 4 + 4 * (self.options.timeout or 2)

    def open(self) -> str:
        """One that is healthy is only asked for its identity again."""
        return self._call("opening", self._open, self.opening_timeout)

    def hang_up(self) -> None:
        self._identified = False

    def close(self, patience: float = math.inf) -> None:
        """Never raises. A new thread takes over if a call outlasts its deadline or `patience`."""
        deadline = time.monotonic() + patience
        while self.thread.is_busy:
            if self.thread.is_stuck or time.monotonic() > deadline:
                self.thread.end()
                self.thread = CallThread(self.name)
            time.sleep(0.005)
        try:
            self.thread.call(self._close, f"{self.name}, closing,", self.opening_timeout)
        except Stuck as error:
            logger.warning("%s", error)

    def get(self, quantity: str) -> Any:
        row = self._row(quantity)
        read = row.set if row.kind == "action" else row.get
        if not callable(read):
            raise ValueError(f"{self.name}.{quantity} cannot be read")
        return self._use(f"reading {quantity}", lambda: self._as_read(quantity, row, read()))

    def check(self, quantity: str, value: Any) -> Any:
        row = self._row(quantity)
        try:
            return row.check(value)
        except ValueError as error:
            raise ValueError(f"{self.name} ({self.address}), setting {quantity}: {error}") from None

    def set(self, quantity: str, value: Any) -> None:
        value, write = self.check(quantity, value), self._row(quantity).set
        assert callable(write)
        self._use(f"setting {quantity}", lambda: self.confirmed(lambda: write(value)))

    def do(self, action: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Call a method, and return what it does."""
        row = self._row(action)
        if row.kind != "action" and action not in self.options.readings:
            raise ValueError(f"{self.name}.{action} is not an action")
        method = row.set if row.kind == "action" else row.get
        assert callable(method)
        call = partial(method, *arguments, **keywords)
        return self._use(f"doing {action}", lambda: _detached(self.confirmed(call)))

    # What a bridge to another package changes. These run on the device's thread.

    def connect(self) -> None:
        if self.object is None:
            address = {"address": self.options.address} if self.options.address else {}
            self.object = self.cls(**address, **self.options.arguments)
        self.object.open()

    def disconnect(self) -> None:
        self.object.close()

    def identify(self) -> str:
        identity = getattr(self.object, "identity", self.cls.__name__)
        return str(identity() if callable(identity) else identity)

    def discover(self) -> dict[str, Member]:
        return members_of(self.object)

    def confirmed(self, send: Callable[[], T]) -> T:
        """Send something, and raise if the device objects to it."""
        return send()

    def must_reopen(self, error: BaseException, *, again: bool) -> bool:
        """A ValueError is taken for a refusal by a device that is well."""
        return again and not isinstance(error, ValueError | Overload)

    def _open(self) -> str:
        if self._failing:
            self._close()
        if self._connected:
            try:
                self.identity = self.identify()
            except Exception:
                self._close()
        try:
            if not self._connected:
                self.connect()
                self._connected = True
                self.identity = self.identify()
                self.quantities = completed(self.discover(), self.options)
            if not re.search(self.options.model, self.identity, re.IGNORECASE):
                raise WrongInstrument(
                    f"it calls itself {self.identity[:100]!r}, but the model should be "
                    f"{self.options.model}"
                )
        except BaseException:
            self._close()
            raise
        self._identified = True
        return self.identity

    def _close(self) -> None:
        was_connected, self._connected, self._identified = self._connected, False, False
        self._failing.clear()
        try:
            if was_connected:
                self.disconnect()
        except BaseException as error:
            logger.warning("%s (%s), closing: %s", self.name, self.address, _described(error))

    def _use(self, what: str, work: Callable[[], T]) -> T:
        def attempt() -> T:
            if not self._connected:
                raise InstrumentError("it is closed")
            try:
                result = work()
            except BaseException as error:
                if self.must_reopen(error, again=what in self._failing):
                    self._close()
                elif self.must_reopen(error, again=True):
                    self._failing.add(what)
                raise
            self._failing.discard(what)
            return result

        return self._call(what, attempt, self.call_timeout)

    def _call(self, what: str, work: Callable[[], T], seconds: float) -> T:
        who = f"{self.name} ({self.address})"

        def translated() -> T:
            try:
                return work()
            except DriverError as error:
                error.args = (f"{who}, {what}: {error}",)
                raise
            except BaseException as error:
                raise InstrumentError(f"{who}, {what}: {_described(error)}") from error

        return self.thread.call(translated, f"{who}, {what},", seconds)

    def _as_read(self, quantity: str, row: Member, value: Any) -> Any:
        if quantity in self.options.settings and row.kind in ("number", "integer"):
            if not isinstance(value, Real) or not np.isfinite(float(value)):
                raise ValueError(
                    f"it gave {value!r:.60}, which is not a finite number; if it cannot be read "
                    f"back, say so with quantities.{quantity}.readable = false"
                )
            number = float(value)
            return round(number) if row.kind == "integer" and number.is_integer() else number
        if row.kind == "trace" and not isinstance(value, Trace):
            return Trace(np.array(value, dtype=float), interval=row.interval)
        if isinstance(value, np.generic):
            return value.item()
        return _detached(value)

    def _row(self, quantity: str) -> Member:
        if quantity not in self.quantities:
            hint = suggest(quantity, self.quantities)
            raise ValueError(f"{self.name} has no quantity {quantity!r}{hint}")
        return self.quantities[quantity]


def completed(found: Mapping[str, Member], options: DeviceOptions) -> dict[str, Member]:
    """The table, with what the file states of it and what its use of a quantity implies."""
    table = dict(found)
    for name, row in found.items():
        if row.kind == "action" and name in options.readings and not row.needs_arguments:
            row = Member("any", get=row.set)
        if row.kind in ("any", "array") and row.writable and name in options.settings:
            kind = options.settings[name]
            row = replace(row, kind=kind, choices=row.choices if kind == "any" else None)
        details = dict(options.details.get(name, {}))
        if not details.pop("readable", True):
            details["get"] = None
        try:
            table[name] = replace(row, **details)
        except ValueError as error:
            raise InstrumentError(f"quantities.{name}: {error}") from None
    return table


def _detached(value: Any) -> Any:
    """A copy of the data, as a camera may fill its buffer again before they have been stored."""
    if isinstance(value, np.ndarray | array.array | bytearray):
        return copy.copy(value)
    if isinstance(value, ctypes.Array):
        return type(value).from_buffer_copy(value)
    if isinstance(value, memoryview):
        return np.array(value)
    if isinstance(value, Trace):
        return replace(value, values=value.values.copy())
    if type(value) in (list, tuple):
        return type(value)(map(_detached, value))
    if type(value) is dict:
        return {key: _detached(item) for key, item in value.items()}
    return value


def _described(error: BaseException) -> str:
    """The exception, and the first line of the device's own code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    where = f" ({Path(theirs[0].filename).name}, line {theirs[0].lineno})" if theirs else ""
    return f"{type(error).__name__}: {str(error)[:1000]}{where}"
