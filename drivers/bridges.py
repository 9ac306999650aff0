"""What the bridges to PyMeasure's and QCoDeS's drivers share: a line that can fall out of step."""

import socket
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

from shotloop.drivers.device import Device
from shotloop.drivers.errors import InstrumentError, Overload, TransportError
from shotloop.drivers.members import Member

T = TypeVar("T")

# SCPI's word for a reading that is out of range is 9.9E37, and for none at all 9.91E37.
_OVERLOADS = (9.9e37, 9.91e37)
NO_IDENTITY = 'check the address, or give identify = "" if it has none'


class Bridge(Device):
    """Another package's driver, which connects when it is made."""

    _has_identity = False

    @property
    def call_timeout(self) -> float:
        """One call may be several queries."""
        return 1 + 4 * (self.options.timeout or 2)

    def get(self, quantity: str) -> Any:
        value = super().get(quantity)
        if isinstance(value, float) and abs(value) in _OVERLOADS:
            raise Overload(f"{self.name} ({self.address}), reading {quantity}: it is out of range")
        return value

    def synchronise(self) -> None:
        self._use("checking that its replies are in step", self._compare_identity)

    def confirmed(self, send: Callable[[], T]) -> T:
        """Any reply shows that the instrument has dealt with what came before."""
        result = send()
        self._compare_identity()
        return result

    def _compare_identity(self) -> None:
        # Instruments answer in order, so after a stray reply another comes in its place.
        if self._has_identity and (answer := self.ask_identity()) != self.identity:
            raise TransportError(f"its identity was answered with {answer!r:.60}")

    def identify(self) -> str:
        identity = self.ask_identity() if self.options.identifies else None
        self._has_identity = identity is not None
        if identity is not None and (again := self.ask_identity()) != identity:
            raise TransportError(f"its identity was {identity!r:.60} and then {again!r:.60}")
        return identity or self.cls.__name__

    def ask_identity(self) -> str | None:
        """None if its driver knows no way to ask."""
        raise NotImplementedError

    def must_reopen(self, error: BaseException, *, again: bool) -> bool:
        """At once, since a late reply would be taken for the next query's."""
        return not isinstance(error, InstrumentError)

    def visa_address(self) -> str:
        from shotloop.drivers.sessions import visa_address

        if " via " in self.address.lower():
            raise InstrumentError("only shotloop's own drivers can go by way of a Prologix adapter")
        return visa_address(self.address)

    def configure(self, resource: Any) -> None:
        """Give a PyVISA resource the file's timeout, and a socket the line ending that it needs."""
        from shotloop.drivers.sessions import session_of

        if self.options.timeout or resource.timeout > 1000 * (self.call_timeout - 1):
            resource.timeout = 1000 * (self.options.timeout or self.call_timeout - 1)
        if self.address.upper().endswith("::SOCKET") and not resource.read_termination:
            resource.read_termination = "\n"
        if isinstance(line := getattr(session_of(resource), "interface", None), socket.socket):
            # Without this, a write followed by a query stalls for 44 ms.
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def one_of(row: Member, allowed: Iterable[Any]) -> Member:
    """The row of a setting that takes only these values."""
    values = list(allowed)
    if values and all(isinstance(value, bool) for value in values):
        return replace(row, kind="switch")
    is_plain = all(isinstance(value, str | Real) for value in values)
    return replace(row, choices=values if is_plain and len(values) <= 100 else None)


def within(row: Member, low: Any, high: Any, *, whole: bool = False) -> Member:
    """The row of a number with these limits, which may be infinite."""
    low, high = (float(end) if abs(end) < 1e18 else None for end in (low, high))
    return replace(row, kind="integer" if whole else "number", min=low, max=high)
