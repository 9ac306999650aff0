"""A simulator's instruments, served on loopback ports, with a record of all that they did."""

import threading
import time
from collections import deque
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from shotloop.simulators.faults import Faults
from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.imperfections import Imperfections
from shotloop.simulators.instruments.syntax import ScpiError
from shotloop.simulators.server import Server
from shotloop.simulators.simulator import Readings, Simulator, Values

_MOMENTS = ("shot", "trigger", "reading")  # the kinds of event that carry every setting


class Event(NamedTuple):
    """One line of the bench's own record. A change's kind is its cause: set, panel or reset."""

    time: float  # Unix seconds
    instrument: str
    kind: str
    quantity: str
    value: Any
    before: Any = None  # a changed setting's true value until then
    settings: Mapping[str, Mapping[str, Any]] | None = None  # the true ones, by instrument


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

    def power_cycle(
        self,
        instrument: str,
        defaults: Mapping[str, Any] | None = None,
        *,
        seconds: float = 0.0,
        keep_connections: bool = False,
    ) -> None:
        """It comes back after `seconds`, at the factory's settings but for `defaults`.

        Its sockets break, unless kept as by a serial-to-Ethernet adapter. A serial line never does.
        """
        with self.lock:
            self.advance()
            for quantity in defaults or {}:
                self.true_value(instrument, quantity)
            self._servers[instrument].interrupt(
                seconds, silent=keep_connections, keep_connections=keep_connections
            )
            self.instruments[instrument].errors.clear()
            self.instruments[instrument].reset(defaults)

    def outage(self, instrument: str, seconds: float, *, silent: bool = False) -> None:
        """Put it out of reach, with its settings kept. Its sockets are reset, or else ignored."""
        with self.lock:
            self._servers[instrument].interrupt(seconds, silent=silent)
            self._note(instrument, "outage", "", seconds)

    def turn(self, instrument: str, quantity: str, value: Any) -> None:
        """Change a setting at once, as a hand on the front panel does."""
        with self.lock:
            self.true_value(instrument, quantity)
            self.instruments[instrument].force(quantity, value, "panel")

    def impair(
        self,
        instrument: str,
        quantity: str,
        *,
        speed: float | None = None,
        step: float | None = None,
        decimals: int | None = None,
        limits: tuple[float, float] | None = None,
    ) -> None:
        """Make a knob slow, rounding or silently clamping, in place of what it was before."""
        with self.lock:
            if type(self.true_value(instrument, quantity)) not in (int, float):
                raise ValueError(f"{instrument}.{quantity} is not a number, so cannot be impaired")
            knob = Imperfections(speed, step, decimals, limits)
            self.instruments[instrument].imperfections[quantity] = knob

    def hold(self, instrument: str, reading: str, value: Any) -> None:
        """Make a sensor read this value, until it is given None."""
        with self.lock:
            sensor = self.instruments[instrument]
            name = sensor.inputs.get(reading, reading)
            if value is None:
                sensor.held.pop(name, None)
            else:
                sensor.held[name] = value
            self._note(instrument, "hold", reading, value)

    def true_value(self, instrument: str, quantity: str) -> Any:
        """Where a setting is now, whatever was commanded and whatever it reports."""
        with self.lock:
            self.advance()
            state = self.instruments[instrument].state
            if quantity not in state:
                raise ValueError(f"{instrument} has no {quantity!r}; it has {', '.join(state)}")
            return state[quantity]

    def advance(self) -> None:
        """Bring every slow knob up to date. The caller holds the lock."""
        for instrument in self.instruments.values():
            instrument.advance()

    def _fire(self, simulator: Simulator, values: Values) -> Readings:
        index = simulator.index
        try:
            readings = simulator(values)
        except Exception as error:  # a user's model must not take the instrument down with it
            raise ScpiError(-300, f"the simulator raised {error!a:.200}") from error
        self._note("", "shot", "", {"index": index, "values": values, "readings": readings})
        return readings

    def _note(
        self, instrument: str, kind: str, quantity: str, value: Any, before: Any = None
    ) -> None:
        with self.lock:
            settings = None
            if kind in _MOMENTS:
                settings = {name: dict(each.state) for name, each in self.instruments.items()}
            self._events.append(
                Event(time.time(), instrument, kind, quantity, value, before, settings)
            )
