"""The instruments of one experiment, shared between the job's thread and the guard's."""

import math
import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from numbers import Real
from typing import Any, TypeVar

from shotloop.daemon.apparatus.faults import InstrumentFault, Interrupted, JobError
from shotloop.daemon.apparatus.loading import load_instrument
from shotloop.daemon.apparatus.positions import Positions
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.objective.user_functions import describe
from shotloop.drivers import Driver, DriverError, Instrument, InstrumentError
from shotloop.drivers.device import Device

T = TypeVar("T")


class SafetyThread(threading.Thread):
    """Reads interlocks or applies safe values. It has first turn at every instrument."""

    def __init__(self, work: Callable[..., object], *arguments: Any) -> None:
        super().__init__(target=work, args=arguments, daemon=True)


def _is_safety_thread() -> bool:
    return isinstance(threading.current_thread(), SafetyThread)


class InstrumentSet:
    """Connects, reads and writes by `instrument.quantity`, one thread at a time for each."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.drivers: dict[str, Instrument] = {
            name: spec.build(name, spec.driver_class())
            for name, spec in experiment.instruments.items()
            if not spec.is_foreign
        }
        """A foreign one is loaded at its first use, so a spare process runs none of its code."""
        self.positions = Positions(experiment)
        self.identities: dict[str, str] = {}
        """What each must answer as. One that is missing is learned at its next connection."""
        self.set_up: set[str] = set()
        """Those whose `setup` has been applied since they last connected."""
        self.busy: set[str] = set()
        """Those whose interlocks cannot be read now: armed, or set to measure another thing."""
        self.locked_out = False
        """The guard is making things safe, so no other thread may send anything."""
        self.on_reconnect: Callable[[str], None] = lambda _: None
        self.after_exchange: Callable[[], None] = lambda: None
        self._seen: set[str] = set()
        self._locks = {k: (threading.Lock(), threading.Lock()) for k in experiment.instruments}
        self._is_ending = False

    def call(self, name: str, work: Callable[[Instrument], T]) -> T:
        """Use an instrument's driver, with any fault put down to that instrument."""
        # Python's locks are not fair, so other threads queue at a turnstile that safety ones hold.
        turnstile, lock = self._locks[name]
        try:
            if _is_safety_thread():
                with turnstile, lock:
                    return work(self._loaded(name))
            with turnstile:
                pass
            with lock:
                if self.locked_out:
                    raise Interrupted
                result = work(self._loaded(name))
            self.after_exchange()
            return result
        except DriverError as error:
            raise InstrumentFault(name, str(error)) from error
        except (JobError, ValueError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise InstrumentFault(name, f"the driver of {name} raised {describe(error)}") from error

    def _loaded(self, name: str) -> Instrument:
        if self._is_ending and self.experiment.instruments[name].is_foreign:
            raise InstrumentFault(name, f"{name} has been closed, as this process is ending")
        if name not in self.drivers:
            driver = self.drivers[name] = load_instrument(self.experiment, name)
            if isinstance(driver, Driver):
                self.experiment.tables[name] = driver.quantities
        return self.drivers[name]

    def load(self, name: str) -> None:
        """Run its driver's file, and open nothing."""
        self.call(name, lambda _: None)

    @property
    def is_stuck(self) -> bool:
        """A device's call is overdue, which only a new process is sure to mend."""
        drivers = list(self.drivers.values())
        return any(isinstance(each, Device) and each.thread.is_stuck for each in drivers)

    def is_open(self, name: str) -> bool:
        return name in self.drivers and self.drivers[name].is_open

    def is_ready(self, name: str) -> bool:
        return name in self.set_up and self.drivers[name].is_open

    def open(self, name: str) -> None:
        """Connect if need be, and check that it is the same instrument. This moves nothing."""
        self.call(name, self._open)

    def _open(self, driver: Instrument) -> None:
        if driver.is_open:
            return
        name = driver.name
        self.set_up.discard(name)
        identity = driver.open()
        self.experiment.tables[name] = driver.quantities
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
        for name in self.experiment.instruments if names is None else names:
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
        self.for_each(lambda name: self.call(name, lambda driver: driver.hang_up()))

    def forget_unopened(self) -> None:
        """A device that has never opened is loaded again, as its file may have been mended."""
        for name, driver in list(self.drivers.items()):
            if isinstance(driver, Device) and not (driver.quantities or driver.thread.is_busy):
                del self.drivers[name]
                driver.thread.end()

    def close(self) -> None:
        _close_together(list(self.drivers.values()), math.inf)

    def close_for_good(self, patience: float = math.inf) -> None:
        """The foreign drivers. A call that is under way is given `patience` seconds to end."""
        self._is_ending = self.locked_out = True
        specs, drivers = self.experiment.instruments, list(self.drivers.values())
        _close_together([each for each in drivers if specs[each.name].is_foreign], patience)

    def get(self, reference: str) -> Any:
        name, quantity = split_reference(reference)
        return self.call(name, lambda driver: driver.get(quantity))

    def get_unless_busy(self, reference: str) -> Any:
        """None if it is. That is settled under its lock, so that it cannot change meanwhile."""
        name, quantity = split_reference(reference)
        return self.call(name, lambda driver: None if name in self.busy else driver.get(quantity))

    def set(self, reference: str, value: Any, took: Callable[[Any], bool] | None = None) -> None:
        """`took` judges a read-back, in place of the driver's tolerance, if it complains."""
        name, quantity = split_reference(reference)
        took = took or partial(self.agrees, reference, value)

        def send(driver: Instrument) -> None:
            row = driver.quantities.get(quantity)
            if row and row.kind == "action" and value is True:
                driver.do(quantity)
                return
            is_blind = row and not row.readable and isinstance(driver.check(quantity, value), Real)
            with self.positions.sending(reference, value) if is_blind else nullcontext():
                try:
                    driver.set(quantity, value)
                except InstrumentError:
                    # One in trouble may complain of everything, and must still be made safe.
                    may_look = (
                        _is_safety_thread() and driver.is_open and self.can_read_back(reference)
                    )
                    if not (may_look and took(driver.get(quantity))):
                        raise

        self.call(name, send)

    def do(self, reference: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Only a Python device's methods take arguments, and return something."""
        name, action = split_reference(reference)
        if (arguments or keywords) and not isinstance(self.drivers.get(name), Device):
            raise ValueError(f"{reference} takes no arguments, as it is a command or a stand-in's")
        return self.call(name, lambda driver: driver.do(action, *arguments, **keywords))

    def arm(self, name: str, quantities: list[str]) -> None:
        if any(self.drivers[name].quantities[quantity].armed for quantity in quantities):
            self.busy.add(name)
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

    def synchronise(self, names: Iterable[str]) -> None:
        """Prove that these instruments' replies so far belonged to their queries."""
        for name in names:
            self.call(name, lambda driver: driver.synchronise())


def _close_together(drivers: list[Instrument], patience: float) -> None:
    """A device that is slow to close delays no other."""
    threads = [SafetyThread(each.close, patience) for each in drivers if isinstance(each, Device)]
    for thread in threads:
        thread.start()
    for driver in drivers:
        if not isinstance(driver, Device):
            driver.close()
    for thread in threads:
        thread.join()
