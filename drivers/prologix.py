"""GPIB instruments behind a Prologix adapter, which is itself on a socket or a serial port.

pyvisa-py's own support gives up on an instrument after 50 ms, and discards stray replies silently.
"""

from __future__ import annotations

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from shotloop.drivers.errors import Silence, TransportError
from shotloop.drivers.handshake import resynchronise
from shotloop.drivers.transport import Transport

_LISTEN = 0.3  # seconds for which the adapter waits for an instrument to talk
_LAG = 0.15  # seconds more, for the way back
_VERSION = b"++ver"
_SETTINGS = (
    "++savecfg 0",  # or each change of address would wear its EEPROM
    "++mode 1",
    "++auto 0",
    "++eoi 1",
    "++eos 3",
    "++eot_enable 0",
    f"++read_tmo_ms {round(1000 * _LISTEN)}",
)
_ADDRESS = re.compile(r"GPIB\d*::(\d+)(?:::(\d+))?(?:::INSTR)? +via +(\S.*)", re.IGNORECASE)

_T = TypeVar("_T")


class _Adapter:
    """The one connection that all the instruments on a bus share."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.line: Transport | None = None
        self.version = b""
        self.users: set[PrologixTransport] = set()

    def connect(
        self, address: str, backend: str, timeout: float, given: Mapping[str, Any]
    ) -> Transport:
        serial = {} if address.upper().startswith("TCPIP") else {"baud_rate": 115_200}
        ends = {"read_termination": "\n", "write_termination": "\n"}
        self.line = Transport(address, backend, timeout, {**serial, **given, **ends})
        resynchronise(self.line, _VERSION, 0)
        self.line.write("\n".join(_SETTINGS).encode())
        self.version = resynchronise(self.line, _VERSION, 0)  # old firmware objects to some
        return self.line

    def disconnect(self) -> None:
        line, self.line = self.line, None
        if line is not None:
            line.close()


_adapters: dict[str, _Adapter] = {}


class PrologixTransport:
    """One instrument on the adapter's bus, with the manners of a `Transport`."""

    is_serial = is_stream = False

    def __init__(
        self, address: str, backend: str, timeout: float, attributes: Mapping[str, Any]
    ) -> None:
        found = _ADDRESS.fullmatch(address.strip())
        if not found or max(int(found[1]), int(found[2] or 0)) > 30:
            raise TransportError(
                "the address must be as in 'GPIB0::8::INSTR via ASRL/dev/ttyUSB0::INSTR', "
                "with a GPIB address from 0 to 30"
            )
        if not attributes.get("read_termination", "\n").endswith("\n"):
            raise TransportError("behind an adapter, read_termination must end with a line feed")
        self.timeout = timeout
        self._select = f"++addr {found[1]}{f' {96 + int(found[2])}' if found[2] else ''}\n".encode()
        self._end = attributes.get("write_termination", "\n").encode()
        self._way = found[3], backend, attributes
        self._adapter = _adapters.setdefault(found[3].upper(), _Adapter())
        self._adapter.users.add(self)

    def close(self) -> None:
        with self._adapter.lock:
            self._adapter.users.discard(self)
            if not self._adapter.users:
                self._adapter.disconnect()

    def write(self, message: bytes) -> None:
        escaped = re.sub(rb"[\n\r\x1b+]", b"\x1b\\g<0>", message + self._end)
        self._exchange(lambda line: line.write(self._select + escaped))

    def read_line(self) -> bytes:
        return self._read(Transport.read_line)

    def read_block(self) -> bytes:
        return self._read(Transport.read_block)

    def take_unread(self) -> bytes:
        return b""  # on GPIB an instrument talks only when it is told to

    def await_data(self, seconds: float) -> bool:
        return False

    def drain(self, quiet: float) -> bool:
        return self._exchange(lambda line: self._listen(line, lambda _: line.drain(quiet))) or False

    def clear(self) -> None:
        self._exchange(lambda line: line.write(self._select + b"++clr"))

    @contextlib.contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        usual, self.timeout = self.timeout, seconds
        try:
            yield
        finally:
            self.timeout = usual

    def _read(self, read: Callable[[Transport], bytes]) -> bytes:
        give_up = time.monotonic() + self.timeout
        while (reply := self._exchange(lambda line: self._listen(line, read))) is None:
            if time.monotonic() > give_up:
                raise Silence(f"no answer within {self.timeout:g} s, though the adapter answers")
            time.sleep(0.002)  # the other instruments' turn
        return reply

    def _listen(self, line: Transport, read: Callable[[Transport], _T]) -> _T | None:
        """Let the instrument talk for a moment. None if it has nothing to say yet."""
        line.write(self._select + b"++read eoi")
        if not line.await_data(_LISTEN + _LAG):
            # A reply that was still on its way would be taken for the next instrument's.
            line.write(_VERSION)
            if line.read_line() != self._adapter.version:
                raise TransportError("the adapter passed on a reply too late")
            return None
        reply = read(line)
        if stray := line.take_unread():
            raise TransportError(f"the reply was followed by {stray!r} unasked")
        return reply

    def _exchange(self, work: Callable[[Transport], _T]) -> _T:
        """After any failure the adapter is connected afresh, by whichever instrument is next."""
        adapter, (address, backend, attributes) = self._adapter, self._way
        with adapter.lock:
            try:
                line = adapter.line or adapter.connect(address, backend, self.timeout, attributes)
                if stray := line.take_unread():
                    raise TransportError(f"the adapter sent {stray!r} unasked")
                with line.patience(self.timeout):
                    return work(line)
            except BaseException:
                adapter.disconnect()
                raise
