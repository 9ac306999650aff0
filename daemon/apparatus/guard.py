"""Guards the hardware from threads of its own, whatever the job or the daemon is doing."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from shotloop.daemon.apparatus.actuators import Actuators, Wait
from shotloop.daemon.apparatus.faults import JobError
from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.daemon.apparatus.instruments import SafetyThread
from shotloop.daemon.apparatus.interlocks import check_interlocks
from shotloop.daemon.apparatus.job_context import JobContext
from shotloop.daemon.apparatus.safe_state import apply_safe_state
from shotloop.daemon.apparatus.setup import first_difference, lasting, safe_of
from shotloop.daemon.apparatus.unaided import RETRY_EVERY, keep_trying
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.core import ipc, platform
from shotloop.daemon.core.alerts import alert
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.core.link import Link
from shotloop.daemon.core.locks import InUse

DAEMON_DIED = "the daemon died"
TICK = 0.05
READ_INTERLOCKS_EVERY = 0.2
# Counted in ticks, so that a computer that froze as a whole is not taken for a silent daemon.
SILENT_AFTER = 1.4
# The spare acts if by then the process in charge shows no sign of life either.
SPARE_STANDS_IN_AFTER = 1.8
READ_KNOBS_EVERY = 1.0
# Seldom, as a query may lock a front panel that somebody wants to use.
READ_WHILE_SAFE_EVERY = 5.0


class Guard:
    """Goes safe unasked when a halting interlock trips, or the daemon falls silent or dies.

    From then on no job can reach an instrument, until the daemon sends `MakeSafe`.
    """

    def __init__(self, actuators: Actuators, context: JobContext, record: HardwareRecord) -> None:
        self.actuators, self.instruments = actuators, actuators.instruments
        self.experiment, self.context, self.record = actuators.experiment, context, record
        self.in_charge = False
        """False while this process is the spare."""
        self.energised = False
        """Something may be switched on, or away from its safe value."""
        self.cause: ipc.WentSafe | None = None
        self.job_is_running = False
        self.was_reset: Callable[[str], bool] = lambda _: False
        self._watching = False
        self._safe_since: float | None = None
        """When the safe values were confirmed, for as long as they are believed to hold."""
        self._deciding, self._ramping = threading.Lock(), threading.Lock()
        self._outbox: queue.Queue[ipc.Message] = queue.Queue()
        self._reading_since: dict[str, float] = {}
        self.instruments.on_reconnect = lambda name: self._outbox.put(ipc.Reconnected(name))

    def start(self, link: Link[ipc.ToGuard]) -> None:
        SafetyThread(self._listen, link).start()
        interlocks: dict[str, list[str]] = {}
        for name in self.experiment.halting_interlocks:
            instrument = split_reference(self.experiment.interlocks[name].read)[0]
            interlocks.setdefault(instrument, []).append(name)
        # A thread for each instrument, so that a dead one blinds no other.
        for instrument, names in interlocks.items():
            SafetyThread(self._watch, instrument, names).start()
        for instrument, knobs in self.experiment.knobs_of.items():
            if knobs:
                SafetyThread(self._watch_knobs, instrument, knobs).start()
        if self.experiment.declares_safe:
            SafetyThread(self._watch_safe_values).start()

    def take_charge(self) -> None:
        """The process before this one may have left the hardware on, or been watching it."""
        with self._deciding:
            if not self.in_charge:
                self.in_charge = True
                self.energised = self._watching = self.record.energised
                self.actuators.may_jump = self.energised
                self._safe_since = time.monotonic() if self.record.watched else None

    def energise(self) -> None:
        """Call before anything is switched on or moved."""
        self._safe_since = None
        if not (self.energised and self._watching):
            self.energised = self._watching = True
            self.record.mark(energised=self.experiment.declares_safe)

    def go_safe(self, failure: Failure, message: str) -> None:
        """Stop the job and begin the safe ramp, from any thread."""
        with self._deciding:
            if self.cause:
                return
            self.cause = ipc.WentSafe(failure, message)
            self._watching, self.instruments.locked_out = False, True
            self._outbox.put(self.cause)
            SafetyThread(self._ramp_down, self.cause).start()
        self.context.interrupt(self.context.job)

    def make_safe(self, job: ipc.MakeSafe, wait: Wait) -> ipc.SafeReport:
        """The daemon's own request, which takes over from the guard's."""
        with self._deciding:
            self.cause, self._watching, self.instruments.locked_out = None, False, False
            self.energised, self._safe_since = True, None
        while not self._ramping.acquire(timeout=TICK):
            wait(0)
        try:
            report = apply_safe_state(self.actuators, job.values, job.instruments, wait)
            self._note(report)
        finally:
            self._ramping.release()
        # Word of a trip must go out before this report, or it would halt a run that has resumed.
        while self._outbox.unfinished_tasks:
            wait(TICK / 10)
        return report

    def outlive_daemon(self) -> None:
        """The daemon is dead: make things safe, with patience for an instrument that is away."""
        with self._deciding:
            self.cause = ipc.WentSafe(Failure.UNATTENDED, DAEMON_DIED)
            self._watching, self.instruments.locked_out = False, True
        self.context.interrupt(self.context.job)
        if self.energised:
            # InUse: a new daemon has the instruments, and finds the record.
            with suppress(InUse):
                report = keep_trying(self.actuators, self.record, self._wanted_after_death)
                raise_alert(self.experiment, report)

    def _wanted_after_death(self, report: ipc.SafeReport) -> bool:
        if report.failures:
            return self.record.energised
        # With the instruments' locks held, let a ramp that is under way finish.
        self._ramping.acquire()
        return True

    def _listen(self, link: Link[ipc.ToGuard]) -> None:
        silence, other = 0.0, 0
        while True:
            message = link.poll(TICK)
            silence = 0.0 if message else silence + TICK
            if isinstance(message, ipc.Interrupt):
                self.context.interrupt(message.job)
            elif isinstance(message, ipc.CloseDevices):
                SafetyThread(self._close_devices, message).start()
            elif message and message.in_charge:
                other = message.in_charge
            elif message:
                self.take_charge()
                link.send(message)
            if self.in_charge and silence >= SILENT_AFTER / 2:
                self.record.touch()
            elif other and silence >= SPARE_STANDS_IN_AFTER and self.record.is_neglected:
                platform.kill_group(other)
                self.take_charge()
            if silence >= SILENT_AFTER and self.energised and self.experiment.declares_safe:
                why = f"the daemon was suspended or stuck for more than {SILENT_AFTER:g} s"
                self.go_safe(Failure.UNATTENDED, why)
            for instrument, since in list(self._reading_since.items()):
                if self._watching and time.monotonic() - since > 2 * self.experiment.io_allowance:
                    self.go_safe(Failure.HALT, f"the interlocks on {instrument} cannot be read")
            while not self._outbox.empty():
                link.send(self._outbox.get())
                self._outbox.task_done()

    def _close_devices(self, request: ipc.CloseDevices) -> None:
        # An interlock on a closed device cannot be read, which must not pass for a trip.
        self._watching = False
        try:
            self.instruments.close_for_good(request.patience)
        finally:
            self._outbox.put(request)

    def _watch(self, instrument: str, names: list[str]) -> None:
        while True:
            time.sleep(READ_INTERLOCKS_EVERY)
            if not self._watching or instrument in self.instruments.busy:
                continue
            self._reading_since[instrument] = time.monotonic()
            try:
                check_interlocks(self.instruments, names)
            # Whatever keeps an interlock from being read counts as tripping it.
            except Exception as error:
                if self._watching and isinstance(error, JobError):
                    self.go_safe(error.failure, str(error))
                elif self._watching:
                    self.go_safe(Failure.HALT, f"an interlock cannot be read: {error}")
            del self._reading_since[instrument]

    def _watch_knobs(self, instrument: str, knobs: list[str]) -> None:
        """Between jobs, a knob beyond its bounds is made safe after a reset, or else reported."""
        actuators, reported = self.actuators, ""
        while True:
            time.sleep(READ_KNOBS_EVERY)
            # An instrument that is away is the next job's concern.
            with suppress(JobError, ValueError):
                if not self._watching or self.job_is_running:
                    continue
                self.instruments.open(instrument)
                why = actuators.first_astray(knobs)
                is_new, reported = why and not reported, why
                if why and self._watching and not self.job_is_running:
                    if self.was_reset(instrument) and self.experiment.declares_safe:
                        self.go_safe(Failure.CHANGED, f"{instrument} was reset, and {why}")
                    elif is_new:
                        self._outbox.put(ipc.Disturbed(why))

    def _watch_safe_values(self) -> None:
        """Say once that one no longer holds, and move nothing: a person may be at the bench."""
        instruments, experiment = self.instruments, self.experiment
        while True:
            time.sleep(READ_WHILE_SAFE_EVERY)
            since = self._safe_since
            for name, spec in experiment.instruments.items():
                safe, knobs = safe_of(experiment, name), experiment.knobs_of[name]
                # Another package's driver may reset its instrument on connecting.
                may_open = instruments.is_open(name) or not spec.is_foreign
                if not (self._is_resting(since) and may_open and (safe or knobs)):
                    continue
                with suppress(JobError, ValueError):
                    instruments.open(name)
                    why = first_difference(instruments, lasting(experiment, safe))
                    why = why or self.actuators.first_astray(knobs, from_safe=True)
                    if why and self._is_resting(since):
                        self._safe_since = None
                        self._outbox.put(ipc.LeftSafe(why))

    def _is_resting(self, since: float | None) -> bool:
        is_busy = self.job_is_running or self.instruments.locked_out
        return since is not None and since == self._safe_since and not is_busy

    def _ramp_down(self, cause: ipc.WentSafe) -> None:
        names = list(self.experiment.instruments)
        unannounced = cause.failure is Failure.UNATTENDED
        while names and self.energised:
            with self._ramping:
                if self.cause is not cause:
                    return
                report = apply_safe_state(self.actuators, {}, names)
                self._note(report)
            if unannounced:
                # The daemon is in no state to run the alert.
                unannounced = False
                SafetyThread(raise_alert, self.experiment, report, cause.message).start()
            names = list(report.failures)
            time.sleep(RETRY_EVERY)

    def _note(self, report: ipc.SafeReport) -> None:
        if not report.failures:
            self.energised, self._safe_since = False, time.monotonic()
            self.record.mark(energised=False, watched=True)


def raise_alert(experiment: Experiment, report: ipc.SafeReport, why: str = DAEMON_DIED) -> None:
    state = "at its safe values"
    if report.failures:
        state = f"NOT {state}: {'; '.join(report.failures.values())}"
    elif not experiment.declares_safe:
        state = "left as it was, as no safe values are declared"
    if command := experiment.daemon.alert:
        event = "unsafe" if report.failures else "unattended"
        alert(
            command, experiment.folder, experiment.name, event, f"{why}; the apparatus is {state}"
        )
