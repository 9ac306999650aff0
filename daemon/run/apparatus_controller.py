"""Decides which job our own apparatus does next, and what follows from how it ended."""

import math
from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import EndCause, PauseCause
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.core.records import Values
from shotloop.daemon.core.results import FinalState
from shotloop.daemon.run.apparatus_states import TRANSITIONS, Mode, Trigger
from shotloop.daemon.run.hardware_state import HardwareState
from shotloop.daemon.run.jobs import Jobs
from shotloop.daemon.run.outbox import Outbox
from shotloop.daemon.run.persistent import PersistentState
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.shot_driver import ShotDriver

# Seconds between asking a job to end and killing it: short if the safe values are waiting.
URGENT_GRACE, GRACE = 0.2, 2.0
# Safe values that failed are tried again: often for `safe_timeout`, and then now and again.
RETRY_SAFE_SOON, RETRY_SAFE_LATER = 0.5, 30.0
# A process that is lost while it goes safe is replaced so often before anyone is alarmed.
SAFE_TRIES = 3

_PAUSES = {
    Failure.HALT: PauseCause.INTERLOCK,
    Failure.DISTURBED: PauseCause.DISTURBED,
    Failure.CHANGED: PauseCause.FAILURE,
    Failure.REPLACED: PauseCause.FAILURE,
}


class ApparatusController:
    """Takes the apparatus through the states of `apparatus_states`. Going safe comes first."""

    def __init__(
        self, experiment: Experiment, outbox: Outbox, persistent: PersistentState, energised: bool
    ) -> None:
        """`energised` says that an earlier daemon may have left the hardware on."""
        self.experiment, self.outbox, self.persistent = experiment, outbox, persistent
        self.clock, self.jobs = outbox.clock, Jobs(outbox)
        self.mode = Mode.DISCONNECTED
        self.hardware = HardwareState(experiment, energised=energised)
        self.shots: ShotDriver | None = None
        self.exits_after_run = False
        """No daemon will stay to try again, so a run waits for its safe values before it closes."""
        self.keeps_on = False
        """Another run follows at once, so this one leaves the knobs at its best setting."""
        # What has been asked for, and is yet to be sent.
        self._owes_safe, self._owes_connect = energised, False
        self._destination: Values | None = None
        # The present effort to park.
        self._rest: Values = {}
        self._missed, self._parks_at_best = "", False
        self._safe_tries = 0
        self._retry_safe = self._patient_until = -math.inf

    # What the daemon asks for

    def attach(self, run: Run) -> None:
        self.shots = ShotDriver(run, self.jobs, set_up=self.keeps_on and self.mode is Mode.HOLDING)
        self._missed, self._parks_at_best = "", False
        self._owes_connect = True

    def resumed(self) -> None:
        self._owes_connect = True
        if self.shots:
            self.shots.resumed()

    def make_safe(self) -> None:
        """Apply the safe values afresh, whatever we believe the instruments to be doing."""
        self._destination = None
        if self.mode is not Mode.GOING_SAFE:
            self._owes_safe = True
            self.hardware.doubt()

    def go_to(self, values: Values) -> None:
        self._destination = values

    @property
    def is_going_safe(self) -> bool:
        return self.mode is Mode.GOING_SAFE or self._owes_safe

    @property
    def is_moving(self) -> bool:
        return self.is_going_safe or self.mode is Mode.MOVING or self._destination is not None

    @property
    def at_rest(self) -> bool:
        """Whether the daemon could exit now, having done all that it can."""
        return self.jobs.job is None and not self.is_moving and not self._keeps_trying

    @property
    def _keeps_trying(self) -> bool:
        unsafe = self.mode is Mode.UNSAFE and self.experiment.declares_safe
        return unsafe and self.hardware.energised and self.clock.now < self._patient_until

    @property
    def _run(self) -> Run | None:
        return self.shots.run if self.shots and not self.shots.run.state.result else None

    def _go(self, trigger: Trigger) -> None:
        self.mode = TRANSITIONS[self.mode][trigger]

    def _tell(self, kind: str, message: str, /, **data: Any) -> None:
        """An event goes in the run's log if there is one to go in."""
        (self._run.emit_event if self._run else self.outbox.announce)(kind, message, **data)

    # Choosing the next job

    def advance(self, *, stopping: bool) -> None:
        """While the daemon is `stopping`, an open run gets no more shots."""
        if self.jobs.is_overdue:
            self._deadline_missed()
        run = self._run
        ending = run.state.ending.cause if run and run.state.ending else None
        cut_short = ending in (EndCause.ABORTED, EndCause.INTERRUPTED)
        keep_safe = cut_short or bool(run and run.wants_safe)
        if ending or keep_safe:
            self._destination = None
        if self.jobs.job:
            urgent = (
                self._owes_safe or cut_short or (run and run.cause and run.cause.policy.interrupts)
            )
            if urgent and self.mode is not Mode.GOING_SAFE:
                self.jobs.interrupt(URGENT_GRACE if self.experiment.declares_safe else GRACE)
            if self.shots:
                self.shots.keep_readings()
        elif self._owes_safe or (keep_safe and self.mode not in (Mode.SAFE, Mode.UNSAFE)):
            # Until the starts have been read, there is nowhere for the other knobs to return to.
            self._begin_safe(run.state.whole_space.start if run and run.state.connected else {})
        elif run and ending and not keep_safe and self.mode not in (Mode.SAFE, Mode.UNSAFE):
            self._park(run)
        elif self._destination is not None:
            values, self._destination = self._destination, None
            self._move(values)
        elif run and not (keep_safe or ending or stopping) and self._work(run):
            pass
        elif self.mode is Mode.UNSAFE and self.clock.reached(self._retry_safe):
            self._send_safe(list(self.hardware.failures.keys() & self.experiment.instruments))
        self._close_if_parked()

    def _work(self, run: Run) -> bool:
        """Connect, check or fire, if it is time to. Returns whether a job was sent."""
        assert self.shots is not None
        if self._owes_connect and self.mode in (Mode.READY, Mode.WAITING):
            self._go(Trigger.DISCONNECT)
        job: ipc.Job | None
        if self.mode in (Mode.READY, Mode.WAITING):
            job = self.shots.next_job(waiting=self.mode is Mode.WAITING)
        else:
            job = self.shots.connect_job()
        match job:
            case ipc.Connect():
                self._owes_connect = False
                self._go(Trigger.CONNECT)
            case ipc.Fire() | ipc.Move():
                self.hardware.sent_to(job.values, by_shot=isinstance(job, ipc.Fire))
                self._go(Trigger.FIRE if isinstance(job, ipc.Fire) else Trigger.CHECK)
            case None:
                if run.state.ending:
                    self.clock.wake = self.clock.now
                return False
        is_shot = self.mode is Mode.FIRING
        self.jobs.submit(
            job, self.experiment.shot_timeout if is_shot else self.experiment.io_allowance
        )
        return True

    def _move(self, values: Values) -> None:
        self.hardware.sent_to(values, by_shot=False)
        self._go(Trigger.MOVE)
        self.jobs.submit(ipc.Move(values), self.experiment.io_allowance)

    def _park(self, run: Run) -> None:
        """A run has ended well. Leave the knobs as its stop rules say."""
        experiment, best = self.experiment, run.best
        values = run.state.within_limits(best.values if best else None)
        stays_on = self.keeps_on or run.state.rules.at_end == "best" or not experiment.declares_safe
        if best and best.unmet:
            values = run.state.within_limits(run.state.crossings.retreat())
            if stays_on and experiment.instruments:
                self._missed = "the knobs were not left at the best setting, because of the limits"
            stays_on = False
        if not (stays_on and best and experiment.instruments):
            self._begin_safe(values if run.state.connected else {})
        elif not self._parks_at_best:
            self._parks_at_best = True
            self._move(values)

    def _begin_safe(self, rest: Values) -> None:
        self._owes_safe, self._patient_until = False, math.inf
        self._rest, self._safe_tries = rest, 0
        self.hardware.doubt()
        self._send_safe([])

    def _send_safe(self, instruments: list[str]) -> None:
        """To these instruments, or to all of them."""
        self._go(Trigger.MAKE_SAFE)
        job = ipc.MakeSafe(self._rest, instruments or list(self.experiment.instruments))
        if job.instruments:
            self.jobs.submit(job, self.experiment.io_allowance)
        else:
            self._made_safe(ipc.SafeReport())

    def _close_if_parked(self) -> None:
        run, final = self._run, self.hardware.final
        if run and run.state.ending and final and not self._owes_safe:
            holding = self.mode is Mode.HOLDING and self._parks_at_best
            waits = self.exits_after_run and self._keeps_trying
            if holding or (self.mode in (Mode.SAFE, Mode.UNSAFE) and not waits):
                run.close(final)

    # What the apparatus says

    def handle(self, message: ipc.FromApparatus) -> None:
        match message:
            case ipc.WentSafe():
                self._went_safe(message)
            case ipc.LeftSafe(message=why):
                self._left_safe(why)
            case ipc.Disturbed(message=why):
                if self._run:
                    self._run.pause(PauseCause.DISTURBED, why)
                else:
                    self.outbox.announce("disturbed", why, alert=True)
            case ipc.Reconnected(instrument=name):
                self._tell("reconnected", f"{name} was connected to again", instrument=name)
            case ipc.JobMessage() if not self.jobs.concerns_job(message):
                pass
            case ipc.Stage():
                self.jobs.allow(message.name, message.seconds)
            case ipc.ReadingsTaken() if self.shots:
                self.shots.readings_taken(message.readings)
            case (
                ipc.Identified()
                | ipc.Measured()
                | ipc.Arrived()
                | ipc.SafeReport()
                | ipc.JobFailed()
            ):
                self._job_ended(message)

    def process_lost(self, why: str, failure: Failure = Failure.FAULT) -> None:
        self._owes_connect = True
        if ended := self.jobs.lose_process(failure, why):
            self._job_ended(ended)
        elif failure is Failure.HALT:
            self._heed(failure, why)

    def replace_process(self, why: str, failure: Failure = Failure.FAULT) -> None:
        self.outbox.restart_apparatus = True
        self.process_lost(why, failure)

    def recall_shot(self, why: str) -> None:
        if ended := self.jobs.recall_shot(why):
            self._job_ended(ended)

    def _deadline_missed(self) -> None:
        job, failure = self.jobs.job, Failure.FAULT
        assert job is not None
        if job.stage == "interlocks":
            # An interlock whose reading hangs cannot be read, and so counts as tripped.
            failure = Failure.HALT if self.experiment.halting_interlocks else Failure.WAIT
        why = f"no result within {job.allowed:g} s, at the stage {job.stage!r}"
        self.replace_process(why, failure)

    def _went_safe(self, message: ipc.WentSafe) -> None:
        """The guard holds the apparatus until it is sent the safe values."""
        if message.failure is Failure.UNATTENDED:
            self._tell("unattended", f"the apparatus went safe by itself: {message.message}")
        self._destination = None
        self._heed(message.failure, message.message)
        # A trip comes before the safe values that answer it, but silence may come during them.
        went_safe = self.mode in (Mode.GOING_SAFE, Mode.SAFE, Mode.UNSAFE)
        self._owes_safe |= message.failure is Failure.UNATTENDED or not went_safe

    def _left_safe(self, why: str) -> None:
        """A run that is starting takes the knobs as it finds them, so that is no alarm."""
        if self.hardware.final and self.hardware.final.safe:
            message = self.hardware.left_safe(why).message
            self._tell("disturbed", message, alert=self.mode is Mode.SAFE)

    def _job_ended(self, end: ipc.JobEnd) -> None:
        self.jobs.job, mode = None, self.mode
        if mode is Mode.GOING_SAFE:
            self._made_safe(end)
            return
        failed = end if isinstance(end, ipc.JobFailed) else None
        if mode is Mode.MOVING:
            self._moved(end)
        else:
            assert self.shots is not None
            self._go(self.shots.job_ended(end, connecting=mode is Mode.CONNECTING))
        if failed is None:
            self.hardware.unresponsive.clear()
            return
        self.hardware.unresponsive |= {failed.instrument} - {""}
        self._heed(failed.failure, failed.message)
        if failed.fatal:
            self.replace_process("")

    def _heed(self, failure: Failure, why: str) -> None:
        """What a failure means for the apparatus as a whole, whichever job met it."""
        cause, run = _PAUSES.get(failure), self._run
        if failure is Failure.REPLACED and self.shots:
            self.shots.accepts_others = True
        if failure is Failure.UNATTENDED:
            self.make_safe()
        elif cause and run:
            run.pause(cause, why)
        elif cause and cause.policy.makes_safe and not self.is_going_safe:
            self.outbox.announce(
                "interlock" if failure is Failure.HALT else "disturbed", why, alert=True
            )
            self.make_safe()

    def _moved(self, end: ipc.JobEnd) -> None:
        run = self._run
        if isinstance(end, ipc.Arrived):
            self._go(Trigger.DONE)
            final = self.hardware.arrived(end.read_back)
            kind = "parked" if run and self._parks_at_best else "moved"
            self._tell(kind, final.message, **_event_fields(final))
            return
        assert isinstance(end, ipc.JobFailed)
        self._go(Trigger.FAILED)
        if end.failure is not Failure.INTERRUPTED:
            why = f"could not go to the best setting: {end.message}"
            self._tell("not_moved", why, alert=True)
            # The knobs are somewhere on the way, where nobody wanted them.
            if end.failure is not Failure.DISTURBED or (run and run.state.ending):
                self._missed, self._owes_safe = why, True

    def _made_safe(self, end: ipc.JobEnd) -> None:
        self._safe_tries += 1
        if not isinstance(report := end, ipc.SafeReport):
            assert isinstance(end, ipc.JobFailed)
            if self._safe_tries < SAFE_TRIES:
                self._go(Trigger.FAILED)
                self._send_safe([])
                return
            report = ipc.SafeReport(failures={"apparatus": end.message})
        self._go(Trigger.FAILED if report.failures else Trigger.DONE)
        if unknown := report.before.keys() - self.persistent.starts.keys():
            self.persistent.starts |= {name: report.before[name] for name in unknown}
            self.outbox.save_persistent = True
        earlier = self.hardware.failures
        final = self.hardware.made_safe(self._rest, report, self._missed)
        if not final.failures:
            self._missed = ""
            self._tell("parked", final.message, **_event_fields(final))
        elif earlier.keys() != final.failures.keys():
            self._tell("unsafe", final.message, alert=True, **_event_fields(final))
        now = self.clock.now
        self._patient_until = min(self._patient_until, now + self.experiment.daemon.safe_timeout)
        self._retry_safe = now + (
            RETRY_SAFE_SOON if now < self._patient_until else RETRY_SAFE_LATER
        )
        if report.hung:
            self.replace_process("")


def _event_fields(final: FinalState) -> dict[str, Any]:
    return {name: value for name, value in vars(final).items() if name != "message"}
