"""One VISA session, with a deadline on every exchange and one exception for every failure.

It imports PyVISA. Import it early to take that cost off `open()`.
"""

import contextlib
import functools
import os
import select
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

import pyvisa
from pyvisa.constants import StatusCode
from pyvisa.resources import SerialInstrument, TCPIPSocket
from pyvisa_py.tcpip import TCPIPInstrHiSLIP, TCPIPSocketSession  # type: ignore[import-untyped]

from shotloop.drivers.errors import Silence, TransportError
from shotloop.drivers.sessions import (
    WatchedSocket,
    close_resource,
    open_resource,
    session_of,
    visa_attributes,
)

LARGEST_REPLY = 64_000_000  # bytes
_CHUNK = 65_536
_PADDING = b"\0"  # some instruments fill up their replies with it
_MOST_PADDING = 1024

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _exchange(method: _Method) -> _Method:
    """Give a method of `Transport` one deadline, and turn its failures into TransportError."""

    @functools.wraps(method)
    def timed(self: "Transport", *arguments: Any) -> Any:
        self._deadline = time.monotonic() + self.timeout
        if self._socket is not None:
            self._socket.deadline = self._deadline
        try:
            return method(self, *arguments)
        except TransportError:
            raise
        except Exception as error:  # each backend lets its own library's exceptions through
            code = getattr(error, "error_code", None)
            if isinstance(error, TimeoutError) or code == StatusCode.error_timeout:
                raise Silence(f"no complete answer within {self.timeout:g} s") from error
            raise TransportError(str(error) or type(error).__name__) from error

    return cast(_Method, timed)


class Transport:
    """Lines and binary blocks to and from one instrument. Every failure is a TransportError."""

    def __init__(
        self, address: str, backend: str, timeout: float, attributes: Mapping[str, Any]
    ) -> None:
        self.timeout = timeout
        self._socket: WatchedSocket | None = None
        self._deadline = 0.0
        self._resource = resource = open_resource(address, backend, timeout)
        self._session = session_of(resource)
        self.is_serial = isinstance(resource, SerialInstrument)
        self.is_stream = self.is_serial or isinstance(resource, TCPIPSocket)
        """Sockets and serial lines carry bare bytes, so an unread reply stays in the way."""
        try:
            self._configure(attributes)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._socket is not None:
            # A forked copy of this process would otherwise keep the instrument's one connection.
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        close_resource(self._resource, self.timeout)

    @_exchange
    def write(self, message: bytes) -> None:
        self._resource.write_raw(message + self._resource.write_termination.encode())

    @_exchange
    def read_line(self) -> bytes:
        line = bytearray()
        while len(line) < LARGEST_REPLY:
            chunk, status = self._read_chunk(_CHUNK)
            line += chunk
            if status != StatusCode.success_max_count_read:
                end = (self._resource.read_termination or "").encode()
                return bytes(line).strip(_PADDING).removesuffix(end).rstrip(_PADDING)
        raise TransportError(f"a reply was longer than {LARGEST_REPLY:,} bytes")

    @_exchange
    def read_block(self) -> bytes:
        """A block is read by its length, since its data may hold the terminator."""
        with self._resource.read_termination_context(""):
            header = self._read_exactly(2)
            for _ in range(_MOST_PADDING):
                if header[:1] != _PADDING:
                    break
                header = header[1:] + self._read_exactly(1)
            if header[:1] != b"#" or header[1:] not in b"123456789":
                raise TransportError(f"expected a block of stated length but got {header!r}")
            length = self._read_exactly(int(header[1:]))
            if not length.isdigit() or int(length) > LARGEST_REPLY:
                raise TransportError(
                    f"a block's length must be up to {LARGEST_REPLY:,} bytes, not {length!r}"
                )
            data = self._read_exactly(int(length))
        if self.read_line().strip():
            raise TransportError("a block was longer than its header said")
        return data

    @_exchange
    def take_unread(self) -> bytes:
        """The start of what is waiting unasked, padding apart, where the backend can tell."""
        stray = b""
        while len(stray) < 60 and self._has_unread():
            stray += self._resource.read_bytes(1).strip(_PADDING)
            if time.monotonic() > self._deadline:
                raise TimeoutError
        return stray

    @_exchange
    def await_data(self, seconds: float) -> bool:
        """Whether anything comes to a stream within this time. It is left unread."""
        give_up = time.monotonic() + seconds
        while not self._has_unread():
            if time.monotonic() > give_up:
                return False
            time.sleep(2e-4)
        return True

    def drain(self, quiet: float) -> bool:
        """Discard whatever arrives until `quiet` seconds of silence. True if anything did."""
        give_up = time.monotonic() + self.timeout + quiet
        found = False
        with self.patience(quiet), contextlib.suppress(Silence):
            while time.monotonic() < give_up:
                found |= bool(self._read_any().strip(_PADDING))
            raise TransportError("the instrument keeps sending without being asked")
        return found

    @_exchange
    def clear(self) -> None:
        """Device clear, where there is one: pyvisa-py has none for USB, and hangs on a socket."""
        if not self.is_stream:
            with contextlib.suppress(pyvisa.Error, NotImplementedError, OSError):
                self._resource.clear()

    @contextlib.contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        """Use another timeout for a while."""
        usual = self.timeout
        try:
            self._set_timeout(seconds)
            yield
        finally:
            self._set_timeout(usual)

    def _has_unread(self) -> bool:
        if self._socket is not None and self.is_stream:
            return bool(
                self._session._pending_buffer or select.select([self._socket], [], [], 0)[0]
            )
        if isinstance(self._resource, SerialInstrument):
            with contextlib.suppress(pyvisa.Error, NotImplementedError):
                return self._resource.bytes_in_buffer > 0
        return False

    @_exchange
    def _set_timeout(self, seconds: float) -> None:
        self.timeout = seconds
        self._resource.timeout = max(1000 * seconds, 1)

    @_exchange
    def _read_any(self) -> bytes:
        return self._resource.read_bytes(1 if self.is_stream else _CHUNK, break_on_termchar=True)

    def _read_chunk(self, most: int) -> tuple[bytes, StatusCode]:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        if self._socket is not None and self.is_stream:
            chunk, status = self._session.read(most)  # quicker, and it warns of nothing
        else:
            with self._resource.ignore_warning(StatusCode.success_max_count_read):
                chunk, status = self._resource.visalib.read(self._resource.session, most)
        if status < 0:  # not every backend raises
            raise pyvisa.VisaIOError(status)
        return chunk, status

    def _read_exactly(self, count: int) -> bytes:
        """PyVISA's own spins for ever if a HiSLIP message ends early."""
        data = bytearray()
        while len(data) < count:
            if not (chunk := self._read_chunk(min(count - len(data), _CHUNK))[0]):
                raise TransportError("a block was shorter than its header said")
            data += chunk
            if self._socket is None:  # on a slow bus the timeout is for each chunk
                self._deadline = time.monotonic() + self.timeout
        return bytes(data)

    @_exchange
    def _configure(self, attributes: Mapping[str, Any]) -> None:
        self._set_timeout(self.timeout)
        for name, value in visa_attributes(attributes).items():
            if not hasattr(type(self._resource), name):
                raise TransportError(f"this kind of address has no attribute {name!r}")
            setattr(self._resource, name, value)
        self._watch_socket()

    def _watch_socket(self) -> None:
        session = self._session
        if isinstance(session, TCPIPInstrHiSLIP):
            hislip = session.interface
            hislip._sync = self._socket = WatchedSocket(fileno=hislip._sync.detach())
            self._socket.settimeout(self.timeout)
        if not isinstance(session, TCPIPSocketSession):
            return
        session.interface = self._socket = WatchedSocket(fileno=session.interface.detach())
        session.max_recv_size = _CHUNK
        # pyvisa-py reports success for a connection that was refused.
        if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise TransportError(f"cannot connect ({os.strerror(code)}); is it switched on?")
        self._socket.settimeout(self.timeout)
        # Without this, a write followed by a query stalls for 44 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
