"""Guards the hardware from threads of its own, whatever the job or the daemon is doing."""

import queue
import threading
import time
from contextlib import suppress

from shotloop.daemon.apparatus.actuators import Actuators, Wait
from shotloop.daemon.apparatus.faults import JobError
from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.daemon.apparatus.instruments import SafetyThread
from shotloop.daemon.apparatus.interlocks import check_interlocks
from shotloop.daemon.apparatus.job_context import JobContext
from shotloop.daemon.apparatus.safe_state import RETRY_EVERY, apply_safe_state, keep_trying
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.core import ipc
from shotloop.daemon.core.alerts import alert
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.core.link import Link
from shotloop.daemon.core.locks import InUse

TICK = 0.05
READ_INTERLOCKS_EVERY = 0.2
# Counted in ticks, so that a computer that froze as a whole is not taken for a silent daemon.
SILENT_AFTER = 1.4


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
        self._watching = False
        self._deciding, self._ramping = threading.Lock(), threading.Lock()
        self._outbox: queue.SimpleQueue[ipc.Message] = queue.SimpleQueue()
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

    def take_charge(self) -> None:
        """The process before this one may have left the hardware on."""
        with self._deciding:
            if not self.in_charge:
                self.in_charge = True
                self.energised = self._watching = self.record.energised
                self.actuators.may_jump = self.energised

    def energise(self) -> None:
        """Call before anything is switched on or moved."""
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
            self.energised = True
        while not self._ramping.acquire(timeout=TICK):
            wait(0)
        try:
            report = apply_safe_state(self.actuators, job.values, job.instruments, wait)
            self._note(report)
        finally:
            self._ramping.release()
        return report

    def outlive_daemon(self) -> None:
        """The daemon is dead: make things safe, with patience for an instrument that is away."""
        with self._deciding:
            self.cause = ipc.WentSafe(Failure.UNATTENDED, "the daemon died")
            self._watching, self.instruments.locked_out = False, True
        self.context.interrupt(self.context.job)
        if self.energised:
            # InUse: a new daemon has the instruments, and finds the record.
            with suppress(InUse):
                report = keep_trying(self.actuators, self.record, self._wanted_after_death)
                tell_of_death(self.experiment, report)

    def _wanted_after_death(self, report: ipc.SafeReport) -> bool:
        if report.failures:
            return self.record.energised
        # With the instruments' locks held, let a ramp that is under way finish.
        self._ramping.acquire()
        return True

    def _listen(self, link: Link[ipc.ToGuard]) -> None:
        silence = 0.0
        while True:
            message = link.poll(TICK)
            silence = 0.0 if message else silence + TICK
            if isinstance(message, ipc.Interrupt):
                self.context.interrupt(message.job)
            elif isinstance(message, ipc.CloseDevices):
                SafetyThread(self._close_devices, message).start()
            elif message:
                self.take_charge()
                link.send(message)
            if silence >= SILENT_AFTER and self.energised and self.experiment.declares_safe:
                why = f"the daemon was suspended or stuck for more than {SILENT_AFTER:g} s"
                self.go_safe(Failure.UNATTENDED, why)
            for instrument, since in list(self._reading_since.items()):
                if self._watching and time.monotonic() - since > 2 * self.experiment.io_allowance:
                    self.go_safe(Failure.HALT, f"the interlocks on {instrument} cannot be read")
            while not self._outbox.empty():
                link.send(self._outbox.get())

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
            if not self._watching or instrument in self.instruments.awaiting_trigger:
                continue
            self._reading_since[instrument] = time.monotonic()
            try:
                check_interlocks(self.instruments, names)
            # Whatever keeps an interlock from being read counts as tripping it.
            except Exception as error:
                tripped = isinstance(error, JobError) and error.failure is Failure.HALT
                why = str(error) if tripped else f"an interlock cannot be read: {error}"
                if self._watching:
                    self.go_safe(Failure.HALT, why)
            del self._reading_since[instrument]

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
                SafetyThread(_alert, self.experiment, cause.message, report).start()
            names = list(report.failures)
            time.sleep(RETRY_EVERY)

    def _note(self, report: ipc.SafeReport) -> None:
        if not report.failures:
            self.energised = False
            self.record.mark(energised=False)


def tell_of_death(experiment: Experiment, report: ipc.SafeReport) -> None:
    _alert(experiment, "the daemon died", report)


def _alert(experiment: Experiment, why: str, report: ipc.SafeReport) -> None:
    state = "at its safe values"
    if report.failures:
        state = f"NOT {state}: {'; '.join(report.failures.values())}"
    if command := experiment.daemon.alert:
        event = "unsafe" if report.failures else "unattended"
        alert(
            command, experiment.folder, experiment.name, event, f"{why}; the apparatus is {state}"
        )
