"""The instruments of one experiment: connecting, set-up, readings and interlocks."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import InterlockSpec, ReadingSpec, split_reference
from shotloop.drivers import Driver, DriverError, Overload

INTERLOCK_TRIES = 3


class InstrumentFault(Exception):
    def __init__(self, instrument: str, message: str) -> None:
        super().__init__(message)
        self.instrument = instrument


class Tripped(Exception):
    def __init__(self, name: str, action: str, why: str) -> None:
        super().__init__(f"the interlock {name!r} tripped: {why}")
        self.action = action


class Rig:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.drivers = {
            name: spec.build(name, experiment.drivers[name])
            for name, spec in experiment.instruments.items()
        }
        self.set_up: set[str] = set()
        interlocks = experiment.interlocks
        self.halting_interlocks = [name for name, it in interlocks.items() if it.action == "halt"]
        # One that halts is never hidden by one that only waits.
        self.interlocks = list(dict.fromkeys([*self.halting_interlocks, *interlocks]))
        driven = {split_reference(spec.sets or "")[0] for spec in experiment.parameters.values()}
        driven |= {name for name, spec in experiment.instruments.items() if spec.safe}
        self.sensors_interlocks = [
            name
            for name in self.halting_interlocks
            if split_reference(interlocks[name].read)[0] not in driven
        ]
        """The halting ones on instruments that drive nothing."""

    @contextmanager
    def using(self, name: str) -> Iterator[Driver]:
        """The instrument's driver, with any fault put down to that instrument."""
        try:
            yield self.drivers[name]
        except DriverError as error:
            raise InstrumentFault(name, str(error)) from error

    @property
    def ready(self) -> bool:
        return all(driver.is_open and name in self.set_up for name, driver in self.drivers.items())

    def open(self, name: str) -> None:
        """Connect if need be. This moves nothing."""
        with self.using(name) as driver:
            if not driver.is_open:
                self.set_up.discard(name)
                driver.open()

    def prepare(self, name: str) -> None:
        self.open(name)
        if name not in self.set_up:
            with self.using(name) as driver:
                for quantity, value in self.experiment.instruments[name].setup.items():
                    driver.set(quantity, value)
            self.set_up.add(name)

    def for_each(self, work: Callable[[str], None]) -> None:
        """Try every instrument, so that all the dead ones are named at once."""
        faults = []
        for name in self.drivers:
            try:
                work(name)
            except InstrumentFault as fault:
                faults.append(fault)
        if faults:
            raise InstrumentFault(faults[0].instrument, "; ".join(map(str, faults)))

    def close(self) -> None:
        for driver in self.drivers.values():
            driver.close()

    def get(self, reference: str) -> Any:
        name, quantity = split_reference(reference)
        with self.using(name) as driver:
            return driver.get(quantity)

    def set(self, reference: str, value: Any) -> None:
        name, quantity = split_reference(reference)
        with self.using(name) as driver:
            driver.set(quantity, value)

    def agrees(self, reference: str, wanted: Any, read_back: Any) -> bool:
        name, quantity = split_reference(reference)
        return self.drivers[name].agrees(quantity, wanted, read_back)

    def arm(self) -> None:
        wanted: dict[str, list[str]] = {}
        for reading in self.experiment.shot.readings.values():
            name, quantity = split_reference(reading.read)
            wanted.setdefault(name, []).append(quantity)
        for name, quantities in wanted.items():
            with self.using(name) as driver:
                driver.arm(quantities)

    def trigger(self) -> None:
        for reference in self.experiment.shot.triggers:
            name, action = split_reference(reference)
            with self.using(name) as driver:
                driver.do(action)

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

    def check_interlocks(self, names: list[str]) -> None:
        """Raise Tripped for the first of these that objects."""
        for name in names:
            spec = self.experiment.interlocks[name]
            if why := self._objection(spec):
                raise Tripped(name, spec.action, why)

    def _objection(self, spec: InterlockSpec) -> str:
        # One lost reply should not end a night's work, so reconnect and ask again.
        for _ in range(INTERLOCK_TRIES):
            try:
                self.prepare(split_reference(spec.read)[0])
                return objection(spec, self.get(spec.read), self)
            except InstrumentFault as fault:
                why = f"it cannot be read: {fault}"
        return why


def objection(spec: InterlockSpec, value: Any, rig: Rig) -> str:
    """Why the value trips the interlock, or nothing if it does not."""
    reads = f"{spec.read} reads {value} {rig.experiment.quantity(spec.read).units}".rstrip()
    if spec.equals is not None and not rig.agrees(spec.read, spec.equals, value):
        return f"{reads}, not {spec.equals}"
    # Written so that NaN trips.
    if spec.min is not None and not value >= spec.min:
        return f"{reads}, below the minimum of {spec.min:g}"
    if spec.max is not None and not value <= spec.max:
        return f"{reads}, above the maximum of {spec.max:g}"
    return ""


def _reduced(name: str, reading: ReadingSpec, value: Any) -> dict[str, Any]:
    if reading.reduce is None:
        return {name: value}
    window = (reading.window[0], reading.window[1]) if reading.window else None
    return {name: value.reduce(reading.reduce, window), f"{name}.clipped": value.clipped}
