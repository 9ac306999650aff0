"""The base of every driver: a table of quantities, checked and spoken over one transport."""

from __future__ import annotations

import contextlib
import difflib
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from shotloop.drivers import scpi
from shotloop.drivers.errors import DriverError, InstrumentError, Overload, Silence, TransportError
from shotloop.drivers.quantity import Quantity

if TYPE_CHECKING:
    from shotloop.drivers.transport import Transport

_LONGEST_ERROR_QUEUE = 64


class Driver:
    """One instrument. Subclasses fill in `quantities` and change what else differs."""

    quantities: ClassVar[Mapping[str, Quantity]] = {}
    identify: ClassVar[str | None] = "*IDN?"
    errors: ClassVar[str | None] = "SYST:ERR?"
    device_clear: ClassVar[bool] = True  # on opening GPIB, USB, VXI-11 or HiSLIP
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
        self._transport: Transport | None = None
        self._has_error_queue = self.errors is not None
        self._out_of_step = False  # its last answer was not to the question
        self._lock = threading.RLock()

    @property
    def is_open(self) -> bool:
        return self._transport is not None

    def open(self) -> str:
        """Connect, get in step with the instrument, and return its identity. Moves nothing."""
        from shotloop.drivers.handshake import QUIET, resynchronise
        from shotloop.drivers.transport import Transport

        with self._doing("connecting"):
            self.close()
            self._transport = Transport(self.address, self.backend, self.timeout, self.attributes)
            try:
                if self.device_clear:
                    self._transport.clear()
                if self._out_of_step and not self._transport.is_stream:
                    # Only then: on GPIB and USB, a read with nothing to read upsets some models.
                    self._transport.drain(QUIET)
                self.greet()
                if self.identify is not None:
                    answer = resynchronise(
                        self._transport, self.identify.encode(), self.largest_upload
                    )
                    self.identity = _text(answer)
                elif self._transport.is_serial:
                    # With no question to ask, only waiting gets rid of a late reply.
                    self._transport.drain(self.timeout)
                self._find_error_queue()
            except BaseException:
                self.close()
                raise
        return self.identity

    def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None:
            transport.close()

    def get(self, quantity: str) -> Any:
        with self._doing(f"reading {quantity}"):
            row = self._row(quantity)
            if row.get is None:
                raise ValueError("it cannot be read")
            return row.parse(self.query(row.get)) if isinstance(row.get, str) else row.get(self)

    def set(self, quantity: str, value: Any) -> None:
        """Check the value, send it, and return once the instrument has taken it."""
        with self._doing(f"setting {quantity}"):
            row = self._row(quantity)
            value = row.check(value)
            if callable(row.set):
                row.set(self, value)
            else:
                self.write(row.command(value))
            self.confirm()
            if not self._has_error_queue and self.identify is None and row.readable:
                self.get(quantity)  # the only sign of life that there is

    def do(self, action: str) -> None:
        """Send an action once. After a TransportError it may or may not have happened."""
        with self._doing(f"doing {action}"):
            row = self._row(action)
            if row.kind != "action" or row.set is None:
                raise ValueError("it is not an action")
            if callable(row.set):
                row.set(self)
            else:
                self.write(row.set)
            self.confirm()

    def arm(self, quantities: Collection[str]) -> None:
        """Get ready, before the trigger, for these quantities to be read after it."""
        with self._doing("arming"):
            self.prepare(quantities)

    def agrees(self, quantity: str, wanted: Any, read_back: Any) -> bool:
        return self._row(quantity).agrees(wanted, read_back)

    # What a subclass may change.

    def default_attributes(self) -> dict[str, Any]:
        """PyVISA attributes, which the user's own override."""
        return {"read_termination": "\n", "write_termination": "\n"}

    def greet(self) -> None:
        """Send whatever the instrument needs before it will answer."""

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

    def query(self, command: str) -> str:
        return _text(self._ask(command).read_line())

    def query_number(self, command: str) -> float:
        return scpi.parse_number(self.query(command))

    def query_block(self, command: str) -> bytes:
        return self._ask(command).read_block()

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

    def _ask(self, command: str) -> Transport:
        link = self._link()
        if link.has_unread():
            raise TransportError(f"the instrument sent {link.read_line()[:60]!r} unasked")
        link.write(command.encode())
        return link

    def _link(self) -> Transport:
        if self._transport is None:
            raise TransportError("the connection is closed")
        return self._transport

    def _row(self, quantity: str) -> Quantity:
        if quantity not in self.quantities:
            raise ValueError(f"there is no such quantity{suggest(quantity, self.quantities)}")
        return self.quantities[quantity]

    @contextlib.contextmanager
    def _doing(self, what: str) -> Iterator[None]:
        """Say in any error who was doing what, and hang up if a reply may still be on its way."""
        with self._lock:
            try:
                yield
            except BaseException as error:
                if not isinstance(error, InstrumentError | Overload | ValueError):
                    self.close()
                    self._out_of_step = not isinstance(error, Silence)
                who = f"{self.name} ({self.address})"
                if isinstance(error, DriverError | ValueError) and who not in str(error):
                    error.args = (f"{who}, {what}: {error}",)
                raise


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name."""
    names = list(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; there are {', '.join(names)}"


def _text(line: bytes) -> str:
    text = line.decode("latin-1").strip()
    if not text.replace("\t", " ").isprintable():
        raise TransportError(f"the reply was garbled: {line[:60]!r}")
    return text
