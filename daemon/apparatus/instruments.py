"""The instruments of one experiment, shared between the job's thread and the guard's."""

import math
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from shotloop.daemon.apparatus.faults import InstrumentFault, Interrupted, JobError
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import ReadingSpec, split_reference
from shotloop.daemon.core.ipc import Failure
from shotloop.drivers import Driver, DriverError, Overload

T = TypeVar("T")


class SafetyThread(threading.Thread):
    """Reads interlocks or applies safe values. It has first turn at every instrument."""

    def __init__(self, work: Callable[..., object], *arguments: Any) -> None:
        super().__init__(target=work, args=arguments, daemon=True)


class InstrumentSet:
    """Connects, reads and writes by `instrument.quantity`, one thread at a time for each."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.drivers = {
            name: spec.build(name, experiment.drivers[name])
            for name, spec in experiment.instruments.items()
        }
        self.identities: dict[str, str] = {}
        """What each must answer as. One that is missing is learned at its next connection."""
        self.set_up: set[str] = set()
        """Those whose `setup` has been applied since they last connected."""
        self.awaiting_trigger: set[str] = set()
        """Those that are armed for a reading which any other query could spoil."""
        self.locked_out = False
        """The guard is making things safe, so no other thread may send anything."""
        self.on_reconnect: Callable[[str], None] = lambda _: None
        self._seen: set[str] = set()
        self._locks = {name: (threading.Lock(), threading.Lock()) for name in self.drivers}

    def call(self, name: str, work: Callable[[Driver], T]) -> T:
        """Use an instrument's driver, with any fault put down to that instrument."""
        # Python's locks are not fair, so other threads queue at a turnstile that safety ones hold.
        turnstile, lock = self._locks[name]
        try:
            if isinstance(threading.current_thread(), SafetyThread):
                with turnstile, lock:
                    return work(self.drivers[name])
            with turnstile:
                pass
            with lock:
                if self.locked_out:
                    raise Interrupted
                return work(self.drivers[name])
        except DriverError as error:
            raise InstrumentFault(name, str(error)) from error

    def is_ready(self, name: str) -> bool:
        return name in self.set_up and self.drivers[name].is_open

    def open(self, name: str) -> None:
        """Connect if need be, and check that it is the same instrument. This moves nothing."""
        self.call(name, self._open)

    def _open(self, driver: Driver) -> None:
        if driver.is_open:
            return
        name = driver.name
        self.set_up.discard(name)
        identity = driver.open()
        if (known := self.identities.setdefault(name, identity)) != identity:
            driver.close()
            message = f"{name} ({driver.address}) was {known!r}, and now answers as {identity!r}"
            raise JobError(Failure.REPLACED, message, name)
        if name in self._seen:
            self.on_reconnect(name)
        self._seen.add(name)

    def for_each(self, work: Callable[[str], object], names: Iterable[str] | None = None) -> None:
        """Try every instrument, so that all the dead ones are named at once."""
        faults = []
        for name in self.drivers if names is None else names:
            try:
                work(name)
            except InstrumentFault as fault:
                faults.append(fault)
        if faults:
            raise InstrumentFault(faults[0].instrument, "; ".join(map(str, faults)))

    def start_afresh(self, identities: dict[str, str]) -> None:
        """Hang up, so that every instrument is identified and set up again."""
        self.identities = identities
        self._seen.clear()
        self.for_each(lambda name: self.call(name, lambda driver: driver.close()))

    def close(self) -> None:
        for driver in self.drivers.values():
            driver.close()

    def get(self, reference: str) -> Any:
        name, quantity = split_reference(reference)
        return self.call(name, lambda driver: driver.get(quantity))

    def set(self, reference: str, value: Any) -> None:
        name, quantity = split_reference(reference)
        self.call(name, lambda driver: driver.set(quantity, value))

    def do(self, reference: str) -> None:
        name, action = split_reference(reference)
        self.call(name, lambda driver: driver.do(action))

    def arm(self, name: str, quantities: list[str]) -> None:
        if any(self.drivers[name].quantities[quantity].armed for quantity in quantities):
            self.awaiting_trigger.add(name)
        self.call(name, lambda driver: driver.arm(quantities))

    def agrees(self, reference: str, wanted: Any, read_back: Any) -> bool:
        name, quantity = split_reference(reference)
        return self.drivers[name].agrees(quantity, wanted, read_back)

    def resolution(self, reference: str) -> float:
        name, quantity = split_reference(reference)
        return self.drivers[name].resolution(quantity)

    def can_read_back(self, reference: str) -> bool:
        quantity = self.experiment.quantity(reference)
        return quantity.readable and quantity.kind != "waveform"

    def arm_for_readings(self) -> None:
        for name, quantities in self.experiment.shot.quantities_read.items():
            self.arm(name, quantities)

    def read_into(self, readings: dict[str, Any]) -> list[InstrumentFault]:
        """Take the declared readings. One out of range is NaN, and its fault is returned."""
        overloads = []
        fetched: dict[str, Any] = {}
        for name, reading in self.experiment.shot.readings.items():
            try:
                value = fetched[reading.read] if reading.read in fetched else self.get(reading.read)
            except InstrumentFault as fault:
                if not isinstance(fault.__cause__, Overload):
                    raise
                overloads.append(fault)
                readings[name] = math.nan
                continue
            if self.experiment.quantity(reading.read).kind == "trace":
                fetched[reading.read] = value
            readings |= _reduced(name, reading, value)
        return overloads

    def synchronise(self, names: Iterable[str]) -> None:
        """Prove that these instruments' replies so far belonged to their queries."""
        for name in names:
            self.call(name, lambda driver: driver.synchronise())


def _reduced(name: str, reading: ReadingSpec, value: Any) -> dict[str, Any]:
    if reading.reduce is None:
        return {name: value}
    window = (reading.window[0], reading.window[1]) if reading.window else None
    return {name: value.reduce(reading.reduce, window), f"{name}.clipped": value.clipped}
