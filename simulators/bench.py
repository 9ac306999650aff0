"""A simulator's instruments, served on loopback ports, with a record of all that they did."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from shotloop.simulators.faults import Faults
from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.syntax import ScpiError
from shotloop.simulators.server import Server
from shotloop.simulators.simulator import Readings, Simulator, Values


class Event(NamedTuple):
    """One line of the bench's own record: a set, trigger, reading, shot, fault or reset."""

    time: float  # Unix seconds
    instrument: str
    kind: str
    quantity: str
    value: Any


class Bench:
    """Serves a simulator's instruments, or a plain mapping of instruments, while it is entered.

    `latency` (seconds for each message) and `faults` may be changed while it runs. Instruments
    named in `serial` get a pseudo-terminal in place of a port. `keep` bounds the record.
    """

    def __init__(
        self,
        simulator: Simulator | Mapping[str, Instrument],
        *,
        latency: float = 0.0,
        faults: Faults | None = None,
        serial: Collection[str] = (),
        keep: int | None = None,
    ) -> None:
        self.latency = latency
        self.faults = faults or Faults()
        self.lock = threading.RLock()  # held while any instrument carries out a message
        self.addresses: dict[str, str] = {}
        self._serial = serial
        self._events: deque[Event] = deque(maxlen=keep)
        self._servers: dict[str, Server] = {}
        if isinstance(simulator, Simulator):
            self.instruments = simulator.wire(partial(self._fire, simulator))
        else:
            self.instruments = dict(simulator)
        for name, instrument in self.instruments.items():
            instrument.note = partial(self._note, name)

    def __enter__(self) -> Self:
        for name, instrument in self.instruments.items():
            server = self._servers[name] = Server(self, name, instrument, name in self._serial)
            self.addresses[name] = server.address
            server.start()
        return self

    def __exit__(self, *exception: object) -> None:
        while self._servers:
            self._servers.popitem()[1].stop()

    def record(
        self, kind: str | None = None, instrument: str | None = None, quantity: str | None = None
    ) -> list[Event]:
        """The events so far, oldest first, narrowed by whichever arguments are given."""
        with self.lock:
            events = list(self._events)
        return [
            event
            for event in events
            if kind in (None, event.kind)
            and instrument in (None, event.instrument)
            and quantity in (None, event.quantity)
        ]

    def inject(self, instrument: str, fault: str, on: str = "") -> None:
        """Spoil the next message that the fault can apply to and whose header contains `on`."""
        self._servers[instrument].saboteur.demand(fault, on)

    def switch_off(self, instrument: str) -> None:
        """Cut its power: it loses its settings and resets every connection that speaks to it."""
        with self.lock:
            self._servers[instrument].powered = False
            self.instruments[instrument].errors.clear()
            self.instruments[instrument].reset()

    def switch_on(self, instrument: str) -> None:
        self._servers[instrument].powered = True

    def _fire(self, simulator: Simulator, values: Values) -> Readings:
        index = simulator.index
        try:
            readings = simulator(values)
        except Exception as error:  # a user's model must not take the instrument down with it
            raise ScpiError(-300, f"the simulator raised {error!a:.200}") from error
        self._note("", "shot", "", {"index": index, "values": values, "readings": readings})
        return readings

    def _note(self, instrument: str, kind: str, quantity: str, value: Any) -> None:
        with self.lock:
            self._events.append(Event(time.time(), instrument, kind, quantity, value))
