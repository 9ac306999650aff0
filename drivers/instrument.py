"""What an instrument is, however it is reached. `Driver` speaks VISA, and `Device` calls Python."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol

from shotloop.drivers.quantity import Quantity


class Instrument(Protocol):
    """A table of quantities that can be read, set and done. A fault is a DriverError."""

    name: str
    address: str
    identity: str
    quantities: Mapping[str, Quantity]
    """Complete once it has been opened."""

    @property
    def is_open(self) -> bool: ...

    def open(self) -> str:
        """Connect, and return its identity."""

    def hang_up(self) -> None:
        """Stop trusting the connection, so that the next `open` identifies it afresh."""
        self.close()

    def close(self) -> None: ...

    def get(self, quantity: str) -> Any: ...

    def check(self, quantity: str, value: Any) -> Any:
        """Send nothing, but raise as `set` would for a value that it cannot take."""

    def set(self, quantity: str, value: Any) -> None: ...

    def do(self, action: str, /) -> Any: ...

    def arm(self, quantities: Collection[str]) -> None:
        """Get ready, before the trigger, for these quantities to be read after it."""

    def synchronise(self) -> None:
        """Raise unless every reply so far was the answer to its own query."""

    def resolution(self, quantity: str) -> float:
        """The step in which a number is reported, or 0.0 if that is unknown."""
        return 0.0

    def agrees(self, quantity: str, wanted: Any, read_back: Any) -> bool:
        """Whether a read-back shows that the instrument took the wanted value."""
        return self.quantities[quantity].agrees(wanted, read_back)
