"""The base of every VISA driver: a table of quantities, checked and spoken over one transport."""

from __future__ import annotations

import dataclasses
import functools
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from shotloop.drivers import scpi
from shotloop.drivers.errors import (
    DriverError,
    InstrumentError,
    Overload,
    Silence,
    TransportError,
    WrongInstrument,
)
from shotloop.drivers.instrument import Instrument
from shotloop.drivers.quantity import Quantity, suggest
from shotloop.drivers.resolution import Resolution

if TYPE_CHECKING:
    from shotloop.drivers.prologix import PrologixTransport
    from shotloop.drivers.transport import Transport

    Link = Transport | PrologixTransport

# Where a model falls short of the table: a row's changed fields, or None if it lacks the quantity.
Limits = Mapping[str, Mapping[str, Any] | None]

_LONGEST_ERROR_QUEUE = 64
_QUIET_AFTER_REPLY = 0.01  # seconds

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _doing(what: str) -> Callable[[_Method], _Method]:
    """Say in any error who was doing what, and hang up if a reply may still be on its way.

    Not a context manager: a signal handler that raised within one's exit would leave the lock held.
    """

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def guarded(self: Driver, *args: Any, **kwargs: Any) -> Any:
            with self._lock:
                try:
                    return method(self, *args, **kwargs)
                except BaseException as error:
                    if not isinstance(error, InstrumentError | Overload | ValueError):
                        self._out_of_step = not isinstance(error, Silence)
                        self.close()
                    who = f"{self.name} ({self.address})"
                    if isinstance(error, DriverError | ValueError) and who not in str(error):
                        error.args = (f"{who}, {what.format(*args, *kwargs.values())}: {error}",)
                    raise

        return cast(_Method, guarded)

    return decorate


class Driver(Instrument):
    """One instrument. Subclasses fill in `quantities` and change what else differs."""

    quantities: Mapping[str, Quantity] = {}
    identify: ClassVar[str | None] = "*IDN?"
    errors: ClassVar[str | None] = "SYST:ERR?"
    model_pattern: str = ""  # a regular expression that the identity must contain, in any case
    device_clear: ClassVar[bool] = True  # on opening GPIB, VXI-11, HiSLIP, or USB by a vendor
    largest_upload: ClassVar[int] = 0  # bytes that it may still await from a killed process

    def __init__(
        self,
        name: str,
        address: str,
        *,
        backend: str = "@py",
        timeout: float = 2.0,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.address = address
        self.backend = backend
        self.timeout = timeout
        self.attributes = self.default_attributes() | dict(attributes or {})
        self.identity = ""
        self._transport: Link | None = None
        self._limits: Limits = {}
        self._has_error_queue = self.errors is not None
        self._out_of_step = False  # its last answer was not to the question
        self._last_reply = ""
        self._resolutions: dict[str, Resolution] = defaultdict(Resolution)
        self._lock = threading.RLock()

    @property
    def is_open(self) -> bool:
        return self._transport is not None

    @_doing("connecting")
    def open(self) -> str:
        """Connect, get in step with the instrument, and return its identity. Moves nothing."""
        from shotloop.drivers.handshake import QUIET, resynchronise
        from shotloop.drivers.prologix import PrologixTransport
        from shotloop.drivers.transport import Transport

        self.close()
        link = PrologixTransport if " via " in self.address.lower() else Transport
        self._transport = link(self.address, self.backend, self.timeout, self.attributes)
        try:
            if self.device_clear:
                self._transport.clear()
            if self._out_of_step and not self._transport.is_stream:
                # Only then: on GPIB and USB, a read with nothing to read upsets some models.
                self._transport.drain(QUIET)
            self.greet()
            if self.identify is not None:
                answer = resynchronise(self._transport, self.identify.encode(), self.largest_upload)
                self.identity = _text(answer)
            elif self._transport.is_serial:
                # With no question to ask, only waiting gets rid of a late reply.
                self._transport.drain(self.timeout)
            self._check_model()
            self._limits = self.model_limits()
            self._find_error_queue()
        except BaseException:
            self.close()
            raise
        return self.identity

    def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None:
            transport.close()

    @_doing("reading {}")
    def get(self, quantity: str) -> Any:
        row = self._row(quantity)
        if row.get is None:
            raise ValueError("it cannot be read")
        self._last_reply = ""
        value = row.parse(self.query(row.get)) if isinstance(row.get, str) else row.get(self)
        if row.kind == "number":
            digits = row.extract(self._last_reply) if isinstance(row.get, str) else self._last_reply
            # A function may have converted the reply, whose digits then say nothing of the value.
            if scpi.is_number(digits) and float(digits) == value:
                self._resolutions[quantity].observe(digits)
        return value

    @_doing("setting {}")
    def check(self, quantity: str, value: Any) -> Any:
        row = self._row(quantity)
        value = row.check(value)
        if limits := self._limits.get(quantity):
            try:
                dataclasses.replace(row, **limits).check(value)
            except ValueError as error:
                raise InstrumentError(f"{error} for this model, {self.identity}") from None
        return value

    @_doing("setting {}")
    def set(self, quantity: str, value: Any) -> None:
        """Check the value, send it, and return once the instrument has taken it."""
        row = self._row(quantity)
        value = self.check(quantity, value)
        if callable(row.set):
            row.set(self, value)
        else:
            self.write(row.command(value))
        self.confirm()
        if not self._has_error_queue and self.identify is None and row.readable:
            self.get(quantity)  # the only sign of life that there is

    @_doing("doing {}")
    def do(self, action: str) -> None:
        """Send an action once. After a TransportError it may or may not have happened."""
        row = self._row(action)
        if row.kind != "action" or row.set is None:
            raise ValueError("it is not an action")
        if callable(row.set):
            row.set(self)
        else:
            self.write(row.set)
        self.confirm()

    @_doing("arming")
    def arm(self, quantities: Collection[str]) -> None:
        self.prepare(quantities)

    @_doing("checking that its replies are in step")
    def synchronise(self) -> None:
        if self.identify is not None:
            # Instruments answer in order, so after a stray reply another comes in its place.
            if (answer := self.query(self.identify)) != self.identity:
                raise TransportError(f"{self.identify} was answered with {answer[:60]!r}")
        elif self._has_error_queue:
            if found := self.read_errors():  # a stray whole number passes for an entry
                raise TransportError(f"{self.errors} was answered with {found[0][:60]!r}")
        elif self._link().is_stream and self._link().drain(_QUIET_AFTER_REPLY):
            raise TransportError("the instrument sent more replies than it was asked for")

    def resolution(self, quantity: str) -> float:
        return self._resolutions[quantity].step

    # What a subclass may change.

    def default_attributes(self) -> dict[str, Any]:
        """PyVISA attributes, which the user's own override."""
        return {"read_termination": "\n", "write_termination": "\n"}

    def greet(self) -> None:
        """Send whatever the instrument needs before it will answer."""

    def model_limits(self) -> Limits:
        """Asked at each `open`, once the identity is known."""
        return {}

    def prepare(self, quantities: Collection[str]) -> None:
        """The work behind `arm`."""

    def read_errors(self) -> list[str]:
        """Empty the error queue, and return what it held."""
        found: list[str] = []
        while self.errors is not None and len(found) < _LONGEST_ERROR_QUEUE:
            entry = self.query(self.errors)
            if (code := scpi.error_code(entry)) is None:
                raise TransportError(f"{self.errors} was answered with {entry[:60]!r}")
            if code == 0:
                break
            found.append(entry)
        return found

    # What a quantity's functions may call.

    def write(self, command: str, block: bytes | None = None) -> None:
        """Send a command, followed by a binary block if one is given."""
        self._link().write(command.encode() + (b"" if block is None else scpi.block(block)))

    def write_and_wait(self, command: str, block: bytes | None = None) -> None:
        """For instruments that lose a command if it comes on the heels of another."""
        self.write(command, block)
        if not scpi.parse_switch(self.query("*OPC?")):
            raise TransportError("*OPC? was answered with 0")

    def is_model(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.identity, re.IGNORECASE))

    def query(self, command: str) -> str:
        self._last_reply = _text(self._alone(self._ask(command).read_line()))
        return self._last_reply

    def query_number(self, command: str) -> float:
        return scpi.parse_number(self.query(command))

    def query_word(self, command: str, *words: str) -> str:
        """Whichever of the words the reply is, however it is spelt."""
        reply = self.query(command)
        for word in words:
            if scpi.same_word(word, reply):
                return word
        raise TransportError(
            f"{command} was answered with {reply[:60]!r}, not {' or '.join(words)}"
        )

    def query_block(self, command: str) -> bytes:
        return self._alone(self._ask(command).read_block())

    def confirm(self) -> None:
        """Wait until the instrument has dealt with all that was sent, and raise if it objects."""
        if self._has_error_queue:
            if found := dict.fromkeys(self.read_errors()):
                raise InstrumentError(f"the instrument reports {'; '.join(found)}")
        elif self.identify is not None:
            # With no error queue, a complaint comes as a reply that nobody asked for.
            answer = self.query(self.identify)
            if answer != self.identity:
                raise TransportError(f"the instrument answered the command with {answer[:60]!r}")

    def _check_model(self) -> None:
        if not self.is_model(self.model_pattern):
            raise WrongInstrument(
                f"it calls itself {self.identity[:100]!r}, but the model should be "
                f"{self.model_pattern}; check the address, or name this one with the key `model`"
            )

    def _find_error_queue(self) -> None:
        """Empty it of what is not ours. One that complains twice alike of the query has none."""
        if self.errors is None:
            return
        try:
            entry = self.query(self.errors)
        except Silence as error:
            hint = 'if it has no error queue, declare it with errors = ""'
            raise Silence(f"{error} to {self.errors}; {hint}") from error
        self._has_error_queue = scpi.error_code(entry) is not None
        if self._has_error_queue:
            self.read_errors()
        elif entry == self.identity or self.query(self.errors) != entry:
            raise TransportError(f"{self.errors} was answered with {entry[:60]!r}")

    def _ask(self, command: str) -> Link:
        link = self._link()
        if stray := link.take_unread():
            raise TransportError(f"the instrument sent {stray!r} unasked")
        link.write(command.encode())
        return link

    def _alone(self, reply: bytes) -> bytes:
        """Of two replies to one query, nothing tells which is the answer."""
        if stray := self._link().take_unread():
            raise TransportError(f"the reply {reply[:60]!r} was followed by {stray!r} unasked")
        return reply

    def _link(self) -> Link:
        if self._transport is None:
            raise TransportError("the connection is closed")
        return self._transport

    def _row(self, quantity: str) -> Quantity:
        if quantity not in self.quantities:
            raise ValueError(f"there is no such quantity{suggest(quantity, self.quantities)}")
        if self._limits.get(quantity, {}) is None:
            raise InstrumentError(f"this model, {self.identity}, does not have it")
        return self.quantities[quantity]


def _text(line: bytes) -> str:
    text = line.decode("latin-1").strip()
    if not text.replace("\t", " ").isprintable():
        raise TransportError(f"the reply was garbled: {line[:60]!r}")
    return text
