"""Leaves the apparatus in a known state, and reads it back.

Each instrument has a thread of its own, so a dead one delays no other.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from shotloop.daemon.apparatus.actuators import Knobs, Wait
from shotloop.daemon.apparatus.instruments import InstrumentFault, Rig
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.core.records import Values

TRIES = 3


@dataclass
class Parked:
    before: Values = field(default_factory=dict)
    """Knobs that were found away from their safe value, fit to be a later run's start."""
    read_back: dict[str, Any] = field(default_factory=dict)
    """By instrument.quantity."""
    failures: dict[str, str] = field(default_factory=dict)
    """By instrument."""
    hung: bool = False
    """A thread is stuck inside a driver, so this process should be replaced."""


class _Cancelled(BaseException):
    pass


def make_safe(experiment: Experiment) -> Parked:
    """Apply the safe values from this very process."""
    with closing(Rig(experiment)) as rig:
        return park(Knobs(rig), {}, safe=True, wait=time.sleep)


def park(knobs: Knobs, values: Values, *, safe: bool, wait: Wait) -> Parked:
    """Move the knobs to `values`. With `safe`, the declared safe values come first, and win."""
    parked, cancelled = Parked(), threading.Event()
    workers = [_Worker(knobs, name, values, safe, parked, cancelled) for name in knobs.rig.drivers]
    for worker in workers:
        worker.start()
    try:
        while busy := [worker for worker in workers if worker.is_alive() and not worker.silent]:
            wait(0)
            busy[0].join(0.01)
    except BaseException:
        cancelled.set()
        for worker in workers:
            worker.join()
        raise
    for worker in workers:
        if worker.is_alive():
            parked.failures[worker.name] = f"{worker.name} hangs"
            parked.hung = True
    cancelled.set()
    return parked


class _Worker(threading.Thread):
    def __init__(
        self,
        knobs: Knobs,
        instrument: str,
        values: Values,
        safe: bool,
        parked: Parked,
        cancelled: threading.Event,
    ) -> None:
        super().__init__(name=instrument, daemon=True)
        self.knobs, self.rig, self.parked, self.cancelled = knobs, knobs.rig, parked, cancelled
        self.heard = time.monotonic()
        experiment = self.rig.experiment
        own = [
            name for name, to in knobs.references.items() if split_reference(to)[0] == instrument
        ]
        safe_values = experiment.safe_values if safe else {}
        first = {name: safe_values[name] for name in own if name in safe_values}
        last = {name: values[name] for name in own if name in values and name not in first}
        settings = experiment.instruments[instrument].safe if safe else {}
        # Ramp down before any output is cut, and only then tidy the knobs that do not matter.
        self.steps: list[Callable[[], None]] = [
            partial(self.move_all, first),
            *(
                partial(self.insist, self.apply, f"{instrument}.{name}", value)
                for name, value in settings.items()
            ),
            partial(self.move_all, last),
        ]
        self.failures: list[str] = []
        self.looked_at: set[str] = set()
        if safe:
            self.rig.set_up.discard(instrument)

    @property
    def silent(self) -> bool:
        return time.monotonic() - self.heard > self.rig.experiment.io_allowance

    def run(self) -> None:
        with suppress(_Cancelled):
            for step in self.steps:
                with self.noting_failure():
                    step()
        if self.failures:
            self.parked.failures[self.name] = "; ".join(dict.fromkeys(self.failures))

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Whatever goes wrong with one step, the next may be the one that cuts the power."""
        try:
            yield
        except Exception as error:
            self.failures.append(str(error))

    def insist(self, work: Callable[..., None], *arguments: Any) -> None:
        for tries_left in reversed(range(TRIES)):
            self.wait(0)
            try:
                self.rig.open(self.name)
                work(*arguments)
                return
            except InstrumentFault:
                if not tries_left:
                    raise

    def move_all(self, values: Values) -> None:
        """Together if they can, or else one by one: a broken knob holds back no other."""
        if not values:
            return
        try:
            self.insist(self.move, values)
        except (InstrumentFault, ValueError):
            if len(values) == 1:
                raise
            self.rig.open(self.name)
            for name, value in values.items():
                with self.noting_failure():
                    self.insist(self.move, {name: value})

    def wait(self, seconds: float) -> None:
        if self.cancelled.wait(seconds):
            raise _Cancelled
        self.heard = time.monotonic()

    def move(self, values: Values) -> None:
        readable = [name for name in values if self.knobs.readable(name)]
        for name in readable:
            self.note_start(name)
        self.knobs.move(values, self.wait)
        for name in readable:
            self.confirm(self.knobs.references[name], values[name])

    def note_start(self, name: str) -> None:
        spec = self.knobs.specs[name]
        if spec.start is None and spec.safe is not None and name not in self.looked_at:
            # Only once, so that a knob which cannot be read is still written at the next try.
            self.looked_at.add(name)
            if not self.knobs.is_at(name, spec.safe, present := self.knobs.read(name)):
                self.parked.before[name] = self.knobs.as_start(name, present)
            self.wait(0)

    def apply(self, reference: str, value: Any) -> None:
        self.rig.set(reference, value)
        quantity = self.rig.experiment.quantity(reference)
        if quantity.readable and quantity.kind != "waveform":
            self.confirm(reference, value)

    def confirm(self, reference: str, wanted: Any) -> None:
        self.wait(0)
        found = self.parked.read_back[reference] = self.rig.get(reference)
        if not self.rig.agrees(reference, wanted, found):
            raise InstrumentFault(self.name, f"{reference} was set to {wanted} but reads {found}")
