"""Opens and closes PyVISA resources within a deadline, and says why one cannot be opened."""

import contextlib
import re
import select
import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import pyvisa
from pyvisa.constants import Parity, StatusCode, StopBits
from pyvisa.resources import MessageBasedResource, Resource, TCPIPInstrument

from shotloop.drivers.errors import TransportError

_T = TypeVar("_T")

# PyVISA shares one manager for each backend, and does not lock while making it.
_managers: dict[str, pyvisa.ResourceManager] = {}
_managers_lock = threading.Lock()

_NO_VISA = "the vendor's VISA library cannot be loaded; install it, or leave out `backend`"
# By a word of PyVISA's complaint.
_MISSING = {
    "install PyUSB": "the package pyusb is missing; run: pip install 'shotloop[usb]'",
    "PyUSB does not seem": "the library libusb is missing; run: pip install 'shotloop[usb]'",
    "install linux-gpib": "no GPIB library is installed; run: pip install 'shotloop[gpib]', "
    "and install linux-gpib or the board's own driver",
    "locate the gpib library": "the GPIB library is missing; install linux-gpib or the board's own "
    "driver",
    "VISA library": _NO_VISA,
    "Error while accessing": _NO_VISA,
}


class WatchedSocket(socket.socket):
    """Stands in for pyvisa-py's socket, which has three ways of outlasting its timeout.

    Left alone, it spins on a closed peer, reads for as long as bytes trickle in, and waits
    for ever to write to a peer that has stopped reading.
    """

    deadline = 0.0

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        return self._watch(super().recv, size, flags)

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        return self._watch(super().recv_into, buffer, nbytes, flags)

    def _watch(self, receive: Callable[..., _T], *arguments: Any) -> _T:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        if not (received := receive(*arguments)):
            raise ConnectionError("the instrument closed the connection")
        return received

    def send(self, data: Any, flags: int = 0, /) -> int:
        self.sendall(data, flags)
        # PyVISA's wait before the next write has no timeout, so do that waiting here.
        if not select.select([], [self], [], max(self.deadline - time.monotonic(), 0))[1]:
            raise ConnectionError("the instrument has stopped taking data")
        return len(data)


def visa_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """As PyVISA takes them, from how people write them."""
    converted = dict(attributes)
    if isinstance(parity := converted.get("parity"), str):
        converted["parity"] = Parity[parity.lower()]
    if converted.get("stop_bits") in (1, 1.5, 2):
        converted["stop_bits"] = StopBits(round(10 * converted["stop_bits"]))
    return converted


def visa_address(address: str) -> str:
    return re.sub(r"(?i)^COM(\d+)$", r"ASRL\1::INSTR", address)


def session_of(resource: Resource) -> Any:
    """What pyvisa-py keeps behind a resource; None with another backend."""
    return getattr(resource.visalib, "sessions", {}).get(resource.session)


def open_resource(address: str, backend: str, timeout: float) -> MessageBasedResource:
    if address.upper().startswith("PRLGX"):
        raise TransportError(
            "this is an adapter, not an instrument; write the address as in "
            "'GPIB0::8::INSTR via TCPIP::192.0.2.10::1234::SOCKET'"
        )
    address = visa_address(address)
    try:
        with _managers_lock:
            if backend not in _managers:
                _managers[backend] = pyvisa.ResourceManager(backend)
        if re.match(r"(?i)TCPIP(?!.*::SOCKET$)", address):
            resource = _open_aside(_managers[backend], address, timeout)
        else:
            resource = _managers[backend].open_resource(address, open_timeout=round(1000 * timeout))
    except Exception as error:  # pyvisa-py raises a bare Exception
        raise TransportError(f"cannot connect{_explain(error, timeout)}") from error
    if not isinstance(resource, MessageBasedResource):
        resource.close()
        raise TransportError("this address is not that of an instrument that takes messages")
    return resource


def close_resource(resource: Resource, timeout: float) -> None:
    if isinstance(resource, TCPIPInstrument):  # VXI-11 waits 5 s for a farewell
        closing = threading.Thread(target=_close, args=[resource], daemon=True)
        closing.start()
        closing.join(min(timeout, 0.2))
    else:
        _close(resource)


def _close(resource: Resource) -> None:
    with contextlib.suppress(Exception):
        resource.close()


def _open_aside(manager: pyvisa.ResourceManager, address: str, timeout: float) -> Resource:
    """On a thread that can be abandoned: VXI-11 and HiSLIP wait 5 s, whatever they are told."""
    opening: Future[Resource] = Future()

    def work() -> None:
        try:
            opening.set_result(manager.open_resource(address, open_timeout=round(1000 * timeout)))
        except Exception as error:
            opening.set_exception(error)

    try:
        threading.Thread(target=work, daemon=True).start()
        return opening.result(timeout)
    except BaseException:
        opening.add_done_callback(lambda late: None if late.exception() else _close(late.result()))
        raise


def _explain(error: Exception, timeout: float) -> str:
    cause = str(error).removeprefix("could not connect: ")
    for word, advice in _MISSING.items():
        if word in cause:
            return f": {advice}"
    timeouts = (str(StatusCode.error_timeout), str(int(StatusCode.error_timeout)))
    if isinstance(error, TimeoutError) or cause in timeouts:
        cause = f"no answer within {timeout:g} s"
    return f" ({cause or type(error).__name__}); check the address and cable"
