"""Applies the safe values, and reads them back.

Each instrument has a thread of its own, so a dead one delays no other.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from shotloop.daemon.apparatus.actuators import Actuators, Wait
from shotloop.daemon.apparatus.faults import InstrumentFault, Interrupted
from shotloop.daemon.apparatus.instruments import SafetyThread
from shotloop.daemon.apparatus.setup import apply_setting, safe_of
from shotloop.daemon.apparatus.starts import as_start
from shotloop.daemon.core.ipc import SafeReport
from shotloop.daemon.core.records import Values

TRIES = 3


def apply_safe_state(
    actuators: Actuators, values: Values, names: Iterable[str], wait: Wait = time.sleep
) -> SafeReport:
    """Make these instruments safe, and then move their other knobs to `values`."""
    report = SafeReport()
    workers = [_Worker(actuators, name, values, report) for name in names]
    for worker in workers:
        worker.start()
    while busy := [worker for worker in workers if worker.is_alive() and not worker.silent]:
        wait(0)
        busy[0].join(0.01)
    for worker in workers:
        if worker.is_alive():
            worker.abandoned.set()
            report.failures[worker.name], report.hung = f"{worker.name} hangs", True
    report.hung |= actuators.instruments.is_stuck
    return report


class _Worker(SafetyThread):
    """Makes one instrument safe. Whatever fails, it goes on, as the next step may cut the power."""

    def __init__(self, actuators: Actuators, name: str, values: Values, report: SafeReport) -> None:
        super().__init__(self.work)
        self.name, self.report = name, report
        self.actuators, self.instruments = actuators, actuators.instruments
        self.heard, self.abandoned = time.monotonic(), threading.Event()
        experiment = self.instruments.experiment
        own, safe_values = experiment.knobs_of[name], experiment.by_output(experiment.safe_values)
        values = experiment.by_output(values)
        first = {knob: safe_values[knob] for knob in own if knob in safe_values}
        last = {knob: values[knob] for knob in own if knob in values and knob not in first}
        # Ramp down before any output is cut, and only then tidy the knobs that do not matter.
        self.steps: list[Callable[[], None]] = [
            partial(self.ramp_down, first),
            *(
                partial(self.insist, self.apply, *each)
                for each in safe_of(experiment, name).items()
            ),
            partial(self.move_all, last),
        ]
        self.failures: list[str] = []
        self.looked_at: set[str] = set()
        self.instruments.set_up.discard(name)

    @property
    def silent(self) -> bool:
        return time.monotonic() - self.heard > self.instruments.experiment.io_allowance

    def work(self) -> None:
        with suppress(Interrupted):
            for step in self.steps:
                with self.noting_failure():
                    step()
        for knob in self.instruments.experiment.knobs_of[self.name]:
            if why := self.actuators.broken.pop(knob, ""):
                self.failures.append(
                    f"{self.actuators.references[knob]} cannot be read back: {why}"
                )
        if self.failures:
            self.report.failures[self.name] = "; ".join(dict.fromkeys(self.failures))

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.append(str(error))

    def insist(self, work: Callable[..., None], *arguments: Any) -> None:
        for tries_left in reversed(range(TRIES)):
            self.wait(0)
            try:
                self.instruments.open(self.name)
                work(*arguments)
                return
            except InstrumentFault:
                if not tries_left:
                    raise

    def ramp_down(self, values: Values) -> None:
        """An instrument that comes back in mid-try must get its ramp before its output is cut."""
        noted = len(self.failures)
        with self.noting_failure():
            self.move_all(values)
        if len(self.failures) == noted or self.instruments.is_open(self.name):
            return
        try:
            self.insist(lambda: None)
        except Exception:
            raise Interrupted from None
        del self.failures[noted:]
        self.move_all(values)

    def move_all(self, values: Values) -> None:
        """Together if they can, or else one by one: a broken knob holds back no other."""
        if not values:
            return
        try:
            self.insist(self.move, values)
        except Exception:
            if len(values) == 1:
                raise
            self.instruments.open(self.name)
            for name, value in values.items():
                with self.noting_failure():
                    self.insist(self.move, {name: value})

    def wait(self, seconds: float) -> None:
        if self.abandoned.wait(seconds):
            raise Interrupted
        self.heard = time.monotonic()

    def move(self, values: Values) -> None:
        actuators = self.actuators
        for name in filter(actuators.readable, values):
            if actuators.specs[name].is_ramped and actuators.specs[name].safe is not None:
                self.try_read_back(name)
        readable = [name for name in values if actuators.readable(name)]
        for name in readable:
            self.note_start(name)
        actuators.move(values, self.wait, insist=True)
        actuators.forget(values)
        for name in readable:
            reference = actuators.references[name]
            self.report.read_back[reference] = actuators.read_back[reference]

    def try_read_back(self, name: str) -> None:
        """If the instrument answers and this query does not, the ramp must do without it."""
        for _ in range(TRIES):
            try:
                self.actuators.read(name)
                self.actuators.require_credible(name)
                return
            except InstrumentFault as fault:
                why = str(fault)
            self.wait(0)
            self.instruments.open(self.name)
            self.wait(0)
        self.actuators.broken[name] = why

    def note_start(self, name: str) -> None:
        actuators, spec = self.actuators, self.actuators.specs[name]
        if spec.start is None and spec.safe is not None and name not in self.looked_at:
            # Only once, so that a knob which cannot be read is still written at the next try.
            self.looked_at.add(name)
            if not actuators.is_at(name, spec.safe, present := actuators.read(name)):
                knob = actuators.outputs[name].knob
                self.report.before.setdefault(knob, as_start(actuators, name, present))
            self.wait(0)

    def apply(self, reference: str, value: Any) -> None:
        if (found := apply_setting(self.instruments, reference, value, self.wait)) is not None:
            self.report.read_back[reference] = found
