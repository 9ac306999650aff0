"""The jobs that the daemon gives the apparatus. `_fire` is the way of one shot."""

import math
import os
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.bring_up import BringUp
from shotloop.daemon.apparatus.faults import InstrumentFault, Interrupted, JobError
from shotloop.daemon.apparatus.guard import Guard
from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.interlocks import check_interlocks
from shotloop.daemon.apparatus.job_context import JobContext
from shotloop.daemon.apparatus.kinds import load_acquire, script_of
from shotloop.daemon.apparatus.loading import LOADING_ALLOWANCE, late_mistakes
from shotloop.daemon.apparatus.readings import arm_for_readings, read_context, read_into
from shotloop.daemon.apparatus.setup import check_ranges
from shotloop.daemon.apparatus.starts import read_starts
from shotloop.daemon.apparatus.user_instruments import Instruments
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.config.load import ExperimentError
from shotloop.daemon.config.units import knob_units, reading_units
from shotloop.daemon.core import ipc
from shotloop.daemon.core.current_shot import CurrentShot, taking
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import BadShot, NotReady
from shotloop.daemon.core.formula import names_in
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.core.records import ShotResult, Values
from shotloop.daemon.objective.evaluate import evaluate_for, keeping_cost, result_of
from shotloop.daemon.objective.outcome import Acquire, Outcome, ShotFault, storable
from shotloop.daemon.objective.user_functions import (
    describe,
    forget_edited,
    load_function,
    loaded_code,
)

# Seconds for which the look at `setup` after one shot also serves before the next.
STILL_VERIFIED_FOR = 0.02


class Apparatus:
    """Does one job at a time on the main thread, and says how it ended."""

    def __init__(self, experiment: Experiment, context: JobContext, record: HardwareRecord) -> None:
        self.experiment, self.context = experiment, context
        self._stage = ""
        self._code: dict[str, str] = {}
        self.instruments = InstrumentSet(experiment)
        self.actuators = Actuators(self.instruments)
        self.guard = Guard(self.actuators, context, record)
        self.bring_up = BringUp(self.actuators, self.guard.energise)
        self.guard.was_reset = self.bring_up.was_reset
        self.actuators.before_write = self.bring_up.require_ready
        self.instruments.after_exchange = context.renew
        self._acquire: Acquire | None = None
        self._cost: Callable[..., Any] | None = None
        self._goal, self._outcome = RunGoal(), Outcome()
        self._read_from: set[str] = set()
        self._verified = -math.inf
        self._moved = False
        self._waiting_at: Values | None = None

    def perform(self, job: ipc.Job) -> ipc.JobEnd:
        context = self.context
        context.job, context.stage = job.job, type(job).__name__.lower()
        self._outcome, self._moved = Outcome(), False
        self.guard.take_charge()
        self.guard.job_is_running = True
        try:
            if isinstance(job, ipc.MakeSafe):
                with context.patiently("park") as wait:
                    return self.guard.make_safe(job, wait)
            return context.interruptibly(partial(self._work, job))
        except (Exception, Interrupted) as error:
            return self._failed(error)
        finally:
            self.guard.job_is_running = False
            self.instruments.busy.clear()

    def _work(self, job: ipc.Connect | ipc.Fire | ipc.Move) -> ipc.JobEnd:
        if self.guard.cause:
            raise Interrupted
        try:
            match job:
                case ipc.Connect():
                    return self._connect(job)
                case ipc.Fire():
                    with taking(CurrentShot(job.number, Path(os.fsdecode(job.log)), self._stage)):
                        return self._fire(job)
                case ipc.Move():
                    return self._move(job)
        except JobError as error:
            if error.failure is Failure.DISTURBED:
                # A knob that moved because its instrument was reset calls for the safe values.
                self.bring_up.verify()
            raise

    def _failed(self, error: BaseException) -> ipc.JobFailed:
        failure, message, instrument = Failure.FAULT, str(error), ""
        if isinstance(error, JobError):
            failure, instrument = error.failure, error.instrument
        elif isinstance(error, Interrupted):
            failure, message = Failure.INTERRUPTED, "the shot was interrupted"
        elif isinstance(error, NotReady):
            failure = Failure.NOT_READY
        elif not isinstance(error, ShotFault | ValueError):
            traceback.print_exc()
            message = describe(error)
        if failure is Failure.HALT:
            self.guard.go_safe(failure, message)
        if cause := self.guard.cause:
            failure, message = cause.failure, cause.message
        readings, fatal = storable(self._outcome.readings)[0], _is_out_of_memory(error)
        stage, fatal = self.context.stage, fatal or self.instruments.is_stuck
        return ipc.JobFailed(failure, stage, message, instrument, readings, self._moved, fatal)

    def _connect(self, job: ipc.Connect) -> ipc.Identified:
        self._goal, self._stage = job.goal, job.stage
        self._load()
        instruments, actuators = self.instruments, self.actuators
        with self.context.allowing("connect", self.experiment.io_allowance):
            if job.afresh:
                instruments.start_afresh(job.identities)
                actuators.forget(actuators.specs)
            instruments.for_each(instruments.open)
            if mistakes := late_mistakes(self.experiment):
                raise ExperimentError("the experiment file", mistakes)
            instruments.for_each(partial(check_ranges, instruments))
            starts, at_safe = read_starts(actuators)
            context = read_context(instruments)
        units = knob_units(self.experiment), reading_units(self.experiment)
        code = self._code = loaded_code(self.experiment.folder) | script_of(self.experiment)
        return ipc.Identified(dict(instruments.identities), starts, at_safe, *units, context, code)

    def _move(self, job: ipc.Move) -> ipc.Arrived:
        actuators = self.actuators
        if not job.until_ready:
            # A person asked for this setting, wherever the knobs have been put meanwhile.
            actuators.forget(actuators.specs)
        self._prepare(job.values, self.experiment.halting_interlocks)
        if not job.until_ready or job.values != self._waiting_at:
            self._set_knobs(job.values, 0)
        if job.until_ready:
            self._waiting_at = job.values
            self._check_interlocks(list(self.experiment.interlocks))
        return ipc.Arrived(dict(actuators.read_back))

    def _fire(self, job: ipc.Fire) -> ipc.Measured:
        started, outcome, experiment = time.time(), self._outcome, self.experiment
        # One that halts is never hidden by one that only waits.
        interlocks = list(dict.fromkeys([*experiment.halting_interlocks, *experiment.interlocks]))
        self._prepare(job.values, experiment.halting_interlocks if job.despite_wait else interlocks)
        self._set_knobs(job.values, experiment.shot.settle)
        code = self._code | script_of(experiment)
        overloads = self._take(job, outcome)
        context = read_context(self.instruments)
        # A laser that lost its lock during the shot has spoilt it.
        self._check_interlocks(interlocks)
        self._verify(outcome)
        outcome.note = "; ".join(filter(None, [outcome.note, *map(str, overloads)]))
        result = self._analyse(outcome, job.values)
        # A reading that has a limit and is off its scale must not be fired for again.
        is_limited = overloads and self._limit_is_unread(outcome)
        if overloads and result.status is not ShotStatus.OK and not (outcome.retake or is_limited):
            self.context.stage = "read"
            raise overloads[0]
        if outcome.retake:
            raise NotReady(outcome.note or "the apparatus was not ready")
        edited, self._code = {} if code == self._code else code, code
        return ipc.Measured(result, started, time.time(), context, edited)

    def _limit_is_unread(self, outcome: Outcome) -> bool:
        names = (name for text in self._goal.limits for name in (text, *names_in(text)))
        return any(outcome.readings.get(name) is math.nan for name in names)

    def _prepare(self, values: Values, interlocks: list[str]) -> None:
        """Set up whatever needs it, see that the rest is as it was, and read the interlocks."""
        if self.bring_up.due:
            self._waiting_at = None
            with self.context.patiently("connect") as wait:
                self.bring_up.prepare(values, wait)
        self._check_interlocks(interlocks)
        if time.monotonic() > self._verified + STILL_VERIFIED_FOR:
            with self.context.patiently("set"):
                self.bring_up.verify()
        self.guard.energise()

    def _set_knobs(self, values: Values, settle: float) -> None:
        self._moved, self._waiting_at = True, None
        with self.context.patiently("set") as wait:
            self.actuators.move(self.experiment.by_output(values), wait)
            if settle:
                wait(settle)
                # One that was slow may have passed through its value, and not be back yet.
                slow = self.actuators.slow
                targets = self.experiment.by_output(values).items()
                self.actuators.await_arrival({k: v for k, v in targets if k in slow}, wait)

    def _take(self, job: ipc.Fire, outcome: Outcome) -> list[InstrumentFault]:
        context, instruments, shot = self.context, self.instruments, self.experiment.shot
        sensors = (split_reference(read)[0] for read in self.experiment.context_reads.values())
        self._read_from = {*shot.quantities_read, *sensors}
        context.stage = "read"
        outcome.readings |= read_context(instruments)
        context.stage = "arm"
        arm_for_readings(instruments)
        context.stage = "trigger"
        for reference in shot.triggers:
            instruments.do(reference)
        if self._acquire:
            context.stage = "shot"
            self._call(outcome, shot.kind, self._acquire, job.number, dict(job.values))
        context.stage = "read"
        overloads = read_into(instruments, outcome.readings)
        instruments.busy.clear()
        return overloads

    def _verify(self, outcome: Outcome) -> None:
        """A shot stands only if the apparatus was as the log will say."""
        with self.context.patiently("verify"):
            self.bring_up.verify()
            self.actuators.verify()
            self.instruments.synchronise(self._read_from)
        self._verified = time.monotonic()
        for name in self.actuators.tolerances.learned:
            outcome.readings[f"{name}.read_back"] = self.actuators.found[name]

    def _analyse(self, outcome: Outcome, values: Values) -> ShotResult:
        """If no cost can be had, the readings stand and nothing is fired again."""
        sent: dict[str, Any] = {}
        try:
            if self._cost and not (outcome.bad or outcome.retake):
                self.context.stage = "analysis"
                self.context.send(ipc.ReadingsTaken(storable(outcome.readings)[0]))
                sent = dict(outcome.readings)
                self._call(outcome, "cost function", self._cost, dict(sent))
            result = evaluate_for(self._goal, outcome, values, told=False)
        except (ShotFault, ValueError) as error:
            if _is_out_of_memory(error):
                raise
            outcome.note = str(error)
            kept = keeping_cost(outcome) if isinstance(outcome.cost, Real) else outcome
            result = result_of(kept, ShotStatus.FAILED)
            result = replace(result, measures=self._goal.measures(values, result.readings))
        # The daemon has these as they were taken, before the cost function could change them.
        for name in [name for name in sent if outcome.readings[name] is sent[name]]:
            result.readings.pop(name, None)
        return result

    def _call(self, outcome: Outcome, what: str, code: Callable[..., Any], *given: Any) -> None:
        try:
            returned = code(*given)
        except BadShot as error:
            outcome.bad, outcome.note = True, str(error)[:1000]
        except NotReady as error:
            outcome.retake, outcome.note = True, str(error)[:1000]
        except (ShotFault, JobError):
            raise
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            raise ShotFault(f"the {what} raised {describe(error)}") from error
        else:
            # A shot function need return nothing when the file declares the readings.
            if returned is not None or code is self._cost or not self.experiment.shot.read:
                outcome.absorb(returned)
        self.context.checkpoint()

    def _check_interlocks(self, names: list[str]) -> None:
        if names:
            with self.context.allowing("interlocks", 2 * self.experiment.io_allowance):
                check_interlocks(self.instruments, names)

    def _load(self) -> None:
        experiment, function = self.experiment, self._goal.objective.get("function")
        with self.context.allowing("load", LOADING_ALLOWANCE):
            forget_edited()
            self._acquire = load_acquire(
                experiment, lambda values: Instruments(self.bring_up, values, self._read_from)
            )
            # A later stage's too, so that a fault in it shows while somebody is still there.
            for reference in experiment.cost_functions.values():
                load_function(reference, experiment.folder)
            self._cost = load_function(function, experiment.folder) if function else None
            self.instruments.forget_unopened()
            self.instruments.for_each(self.instruments.load)


def _is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError)
