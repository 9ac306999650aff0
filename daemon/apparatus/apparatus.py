"""The jobs that the daemon gives the apparatus. `fire` is the way of one shot."""

import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from shotloop.daemon.apparatus.actuators import Knobs
from shotloop.daemon.apparatus.instruments import InstrumentFault, Rig
from shotloop.daemon.apparatus.job_context import Control
from shotloop.daemon.apparatus.kinds import load_acquire
from shotloop.daemon.apparatus.safe_state import park
from shotloop.daemon.apparatus.user_code import describe, load_function
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.errors import BadShot, NotReady
from shotloop.daemon.core.link import Message
from shotloop.daemon.core.records import Values
from shotloop.daemon.objective.outcome import Acquire, Outcome, ShotFault, storable

# A user's file may import something as slow as TensorFlow, from a network drive.
LOADING_ALLOWANCE = 300.0


class Apparatus:
    def __init__(self, experiment: Experiment, control: Control) -> None:
        self.experiment, self.control = experiment, control
        self.rig = Rig(experiment)
        self.knobs = Knobs(self.rig)
        self.readings: dict[str, Any] = {}
        self._loaded = False
        self._acquire: Acquire | None = None
        self._cost: Callable[..., Any] | None = None

    def connect(self) -> Message:
        """Reach every instrument and read the knobs. This moves nothing."""
        self._load()
        self.rig.close()
        knobs, starts, at_safe = self.knobs, {}, []
        with self.control.allowing("connect", self.experiment.io_allowance):
            self.rig.for_each(self.rig.open)
            for name, spec in knobs.specs.items():
                if spec.start is None:
                    present = knobs.read(name)
                    starts[name] = knobs.as_start(name, present)
                    if spec.safe is not None and knobs.is_at(name, spec.safe, present):
                        at_safe.append(name)
        identities = {name: driver.identity for name, driver in self.rig.drivers.items()}
        return {"identities": identities, "starts": starts, "at_safe": at_safe}

    def check(self) -> Message:
        """Reconnect and set up whatever needs it, then read the interlocks."""
        if not self.rig.ready:
            # Nothing is switched on while a sensor objects. An instrument's own come after setup.
            self._check_interlocks(self.rig.sensors_interlocks)
            try:
                with self.control.allowing("connect", self.experiment.io_allowance):
                    self.rig.for_each(self.rig.prepare)
            except InstrumentFault:
                # If the dead instrument carries an interlock, that matters more.
                self._check_interlocks(self.rig.interlocks)
                raise
        self._check_interlocks(self.rig.interlocks)
        return {}

    def move(self, values: Values, settle: float = 0.0) -> Message:
        self.check()
        # A coil can overheat during a long ramp. A lock may be lost in one, and come back.
        watch = partial(self.rig.check_interlocks, self.rig.halting_interlocks)
        with self.control.patiently("set", watch) as wait:
            self.knobs.move(values, wait)
            if settle:
                wait(settle)
        return {}

    def park(self, values: Values, safe: bool) -> Message:
        with self.control.patiently("park") as wait:
            return vars(park(self.knobs, values, safe=safe, wait=wait))

    def fire(self, number: int, values: Values) -> Message:
        started, outcome = time.time(), Outcome(readings=self.readings)
        if not self._loaded:
            self._load()
        self.move(values, self.experiment.shot.settle)
        overloads = self._take(number, values, outcome)
        # A laser that lost its lock during the shot has spoilt it.
        self._check_interlocks(self.rig.interlocks)
        failed = not self._analyse(outcome)
        if overloads and (outcome.bad or failed):
            self.control.stage = "read"
            raise overloads[0]
        if outcome.retake:
            raise NotReady(outcome.note or "the apparatus was not ready")
        outcome.note = "; ".join(filter(None, [outcome.note, *map(str, overloads)]))
        return outcome.result(failed=failed) | {"started": started, "finished": time.time()}

    def _take(self, number: int, values: Values, outcome: Outcome) -> list[InstrumentFault]:
        self.control.stage = "arm"
        self.rig.arm()
        if self.experiment.shot.triggers:
            self.control.wait(0)
            self.control.stage = "trigger"
            self.rig.trigger()
        if acquire := self._acquire:
            self.control.stage = "shot"
            self._call(outcome, self.experiment.shot.kind, acquire, number, dict(values))
        self.control.stage = "read"
        return self.rig.read_into(outcome.readings)

    def _analyse(self, outcome: Outcome) -> bool:
        """Whether the cost could be settled. If not, the readings stand and nothing is refired."""
        try:
            if self._cost and not (outcome.bad or outcome.retake):
                self.control.stage = "analysis"
                self.control.send("readings", readings=storable(outcome.readings)[0])
                self._call(outcome, "cost function", self._cost, dict(outcome.readings))
            outcome.conclude(self.experiment.objective)
        except (ShotFault, ValueError) as error:
            outcome.note = str(error)
            return False
        return True

    def _call(self, outcome: Outcome, what: str, code: Callable[..., Any], *given: Any) -> None:
        try:
            with self.control.user_code():
                returned = code(*given)
        except BadShot as error:
            outcome.bad, outcome.note = True, str(error)[:1000]
        except NotReady as error:
            outcome.retake, outcome.note = True, str(error)[:1000]
        except (ShotFault, InstrumentFault):
            raise
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            raise ShotFault(f"the {what} raised {describe(error)}") from error
        else:
            # A shot function need return nothing when the file declares the readings.
            if returned is not None or code is self._cost or not self.experiment.shot.read:
                outcome.absorb(returned)

    def _check_interlocks(self, names: list[str]) -> None:
        if names:
            with self.control.allowing("interlocks", 2 * self.experiment.io_allowance):
                self.rig.check_interlocks(names)

    def _load(self) -> None:
        function = self.experiment.objective.function
        with self.control.allowing("load", LOADING_ALLOWANCE):
            self._acquire = load_acquire(self.knobs, self.control.wait)
            self._cost = load_function(function, self.experiment.folder) if function else None
        self._loaded = True
