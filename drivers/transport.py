"""One VISA session, with a deadline on every exchange and one exception for every failure.

This is the only module that imports PyVISA. Import it early to take that cost off `open()`.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import pyvisa
from pyvisa.constants import Parity, StatusCode, StopBits
from pyvisa.resources import MessageBasedResource, SerialInstrument, TCPIPSocket
from pyvisa_py.tcpip import TCPIPSocketSession  # type: ignore[import-untyped]

from shotloop.drivers.errors import Silence, TransportError

LARGEST_REPLY = 64_000_000  # bytes
_CHUNK = 65_536
_PADDING = b"\0"  # some instruments fill up their replies with it

# PyVISA shares one manager for each backend, and does not lock while making it.
_managers: dict[str, pyvisa.ResourceManager] = {}
_managers_lock = threading.Lock()


class _WatchedSocket(socket.socket):
    """Stands in for pyvisa-py's socket, which has three ways of outlasting its timeout.

    Left alone, it spins on a closed peer, reads for as long as bytes trickle in, and waits
    for ever to write to a peer that has stopped reading.
    """

    deadline = 0.0

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        data = super().recv(size, flags)
        if not data:
            raise ConnectionError("the instrument closed the connection")
        return data

    def send(self, data: Any, flags: int = 0, /) -> int:
        self.sendall(data, flags)
        # PyVISA's wait before the next write has no timeout, so do that waiting here.
        if not select.select([], [self], [], max(self.deadline - time.monotonic(), 0))[1]:
            raise ConnectionError("the instrument has stopped taking data")
        return len(data)


class Transport:
    """Lines and binary blocks to and from one instrument. Every failure is a TransportError."""

    def __init__(
        self, address: str, backend: str, timeout: float, attributes: Mapping[str, Any]
    ) -> None:
        self.timeout = timeout
        self._socket: _WatchedSocket | None = None
        self._deadline = 0.0
        self._resource = _open_resource(address, backend, timeout)
        try:
            with self._exchange():
                self._configure(attributes)
                self._watch_socket()
        except BaseException:
            self.close()
            raise

    @property
    def is_serial(self) -> bool:
        return isinstance(self._resource, SerialInstrument)

    @property
    def is_stream(self) -> bool:
        """Sockets and serial lines carry bare bytes, so an unread reply stays in the way."""
        return self.is_serial or isinstance(self._resource, TCPIPSocket)

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._resource.close()

    def write(self, message: bytes) -> None:
        with self._exchange():
            self._resource.write_raw(message + self._resource.write_termination.encode())

    def read_line(self) -> bytes:
        with self._exchange():
            return self._read_line()

    def read_block(self) -> bytes:
        """A block is read by its length, since its data may hold the terminator."""
        with self._exchange():
            with self._resource.read_termination_context(""):
                header = self._resource.read_bytes(2)
                while header[:1] == _PADDING and time.monotonic() < self._deadline:
                    header = header[1:] + self._resource.read_bytes(1)
                if header[:1] != b"#" or header[1:] not in b"123456789":
                    raise TransportError(f"expected a block of stated length but got {header!r}")
                length = self._resource.read_bytes(int(header[1:]))
                if not length.isdigit() or int(length) > LARGEST_REPLY:
                    raise TransportError(
                        f"a block's length must be up to {LARGEST_REPLY:,} bytes, not {length!r}"
                    )
                data = self._resource.read_bytes(int(length), _CHUNK)
            if self._read_line().strip():
                raise TransportError("a block was longer than its header said")
            return data

    def take_unread(self) -> bytes:
        """The start of what is waiting unasked, padding apart, where the backend can tell."""
        stray = b""
        with self._exchange():
            while len(stray) < 60 and self._has_unread():
                stray += self._resource.read_bytes(1).strip(_PADDING)
                if time.monotonic() > self._deadline:
                    raise TimeoutError
        return stray

    def drain(self, quiet: float) -> bool:
        """Discard whatever arrives until `quiet` seconds of silence. True if anything did."""
        give_up = time.monotonic() + self.timeout + quiet
        found = False
        with self.patience(quiet), contextlib.suppress(Silence):
            while time.monotonic() < give_up:
                with self._exchange():
                    data = self._resource.read_bytes(
                        1 if self.is_stream else _CHUNK, break_on_termchar=True
                    )
                found |= bool(data.strip(_PADDING))
            raise TransportError("the instrument keeps sending without being asked")
        return found

    def clear(self) -> None:
        """Device clear, where the interface has one. On a socket PyVISA's never returns."""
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
        if self._socket is not None:
            return bool(
                self._session()._pending_buffer or select.select([self._socket], [], [], 0)[0]
            )
        if isinstance(self._resource, SerialInstrument):
            with contextlib.suppress(pyvisa.Error, NotImplementedError):
                return self._resource.bytes_in_buffer > 0
        return False

    def _set_timeout(self, seconds: float) -> None:
        self.timeout = seconds
        with self._exchange():
            self._resource.timeout = max(1000 * seconds, 1)

    def _read_line(self) -> bytes:
        line = bytearray()
        while len(line) < LARGEST_REPLY:
            with self._resource.ignore_warning(StatusCode.success_max_count_read):
                chunk, status = self._resource.visalib.read(self._resource.session, _CHUNK)
            line += chunk
            if status < 0:  # not every backend raises
                raise pyvisa.VisaIOError(status)
            if status != StatusCode.success_max_count_read:
                end = (self._resource.read_termination or "").encode()
                return bytes(line).strip(_PADDING).removesuffix(end).rstrip(_PADDING)
            if time.monotonic() > self._deadline:
                raise TimeoutError
        raise TransportError(f"a reply was longer than {LARGEST_REPLY:,} bytes")

    @contextlib.contextmanager
    def _exchange(self) -> Iterator[None]:
        self._deadline = time.monotonic() + self.timeout
        if self._socket is not None:
            self._socket.deadline = self._deadline
        try:
            yield
        except TransportError:
            raise
        except Exception as error:  # each backend lets its own library's exceptions through
            code = getattr(error, "error_code", None)
            if isinstance(error, TimeoutError) or code == StatusCode.error_timeout:
                raise Silence(f"no complete answer within {self.timeout:g} s") from error
            raise TransportError(str(error) or type(error).__name__) from error

    def _configure(self, attributes: Mapping[str, Any]) -> None:
        self._set_timeout(self.timeout)
        for name, value in attributes.items():
            if not hasattr(type(self._resource), name):
                raise TransportError(f"this kind of address has no attribute {name!r}")
            if name == "parity" and isinstance(value, str):
                value = Parity[value.lower()]
            elif name == "stop_bits" and value in (1, 1.5, 2):
                value = StopBits(round(10 * value))
            setattr(self._resource, name, value)

    def _session(self) -> Any:
        return getattr(self._resource.visalib, "sessions", {}).get(self._resource.session)

    def _watch_socket(self) -> None:
        session = self._session()
        if not isinstance(session, TCPIPSocketSession):
            return
        session.interface = self._socket = _WatchedSocket(fileno=session.interface.detach())
        session.max_recv_size = _CHUNK
        # pyvisa-py reports success for a connection that was refused.
        if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise TransportError(f"cannot connect ({os.strerror(code)}); is it switched on?")
        self._socket.settimeout(self.timeout)
        # Without this, a write followed by a query stalls for 44 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


def _open_resource(address: str, backend: str, timeout: float) -> MessageBasedResource:
    try:
        with _managers_lock:
            if backend not in _managers:
                _managers[backend] = pyvisa.ResourceManager(backend)
        resource = _managers[backend].open_resource(address, open_timeout=round(1000 * timeout))
    except Exception as error:  # pyvisa-py raises a bare Exception
        cause = str(error).removeprefix("could not connect: ")
        if cause in (str(StatusCode.error_timeout), str(int(StatusCode.error_timeout))):
            cause = f"no answer within {timeout:g} s"
        raise TransportError(f"cannot connect ({cause}); check the address and cable") from error
    if not isinstance(resource, MessageBasedResource):
        resource.close()
        raise TransportError("this address is not that of an instrument that takes messages")
    return resource
