"""Takes one run's shots on our own apparatus: connects, fires, backs off and waits."""

import math
from dataclasses import replace

from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.config.units import with_units
from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import EndCause, PauseCause, ShotStatus, Source
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.core.records import (
    Cancelled,
    Readings,
    ReadingsKept,
    ShotIssued,
    ShotRequest,
    ShotResult,
)
from shotloop.daemon.core.results import Values
from shotloop.daemon.run.apparatus_states import Trigger
from shotloop.daemon.run.code_edits import note_code
from shotloop.daemon.run.jobs import Jobs
from shotloop.daemon.run.run import Run

FIRST_BACKOFF, LONGEST_BACKOFF = 0.05, 5.0
CHECK_EVERY = 0.5
WAIT_AT_LAST_GOOD = 10.0
ALERT_AFTER_WAITING = 300.0
ANALYSIS_ALLOWANCE = 300.0
# Most cost functions return before their readings are worth a commit of their own.
KEEP_READINGS_AFTER = 0.05
TRIPS_OF_A_BAD_SETTING = 2


class ShotDriver:
    """Makes the jobs of a run, and turns their ends into its records."""

    def __init__(self, run: Run, jobs: Jobs, *, set_up: bool = False) -> None:
        """`set_up` says that the stage before has left the apparatus on."""
        self._set_up = set_up
        self.run, self.experiment, self.clock, self._jobs = run, run.experiment, run.clock, jobs
        self.blocked = ""
        """Why the apparatus is not ready."""
        self._shot: ShotIssued | None = None
        self.accepts_others = False
        """A person has been told that another instrument answers, so `resume` accepts it."""
        self._retreating = False
        self._retreated_to: Values | None = None
        """While waiting, where the knobs are that only a shot can move."""
        self._blocked_since = math.inf
        self._setbacks = 0
        self._next_try = -math.inf
        self._keep_readings_at = self._alert_at = math.inf

    def connect_job(self) -> ipc.Connect | None:
        if not self.run.may_move_knobs or not self.clock.reached(self._next_try):
            return None
        if self.run.state.pause and not (self.run.state.connected or self._set_up):
            return None  # a run that begins paused switches nothing on
        header, afresh, self._set_up = self.run.state.header, not self._set_up, False
        identities = {} if self.accepts_others else header.instruments
        return ipc.Connect(identities, self.run.state.goal, header.stage, afresh)

    def next_job(self, *, waiting: bool) -> ipc.Fire | ipc.Move | None:
        """A shot; or while a `wait` interlock objects, a look at it from the last good setting."""
        run, state = self.run, self.run.state
        if self.blocked and run.out_of_time:
            run.end(EndCause.FINISHED, f"the time ran out while waiting: {self.blocked}")
        if self.clock.reached(self._alert_at):
            self._alert_at = math.inf
            message = f"still waiting after five minutes: {self.blocked}"
            run.emit_event("waiting", message, alert=True)
        if state.ending or not self.clock.reached(self._next_try):
            return None
        self._retreating = False
        if waiting and not state.pause:
            # The last good setting may be one that trips the interlock slowly, as by heating.
            at_start = self.clock.now > self._blocked_since + WAIT_AT_LAST_GOOD
            at_start = at_start and not state.crossings.at(state.space.start)
            rest = state.within_limits(None if at_start else state.last_good)
            self._retreating = self._retreated_to not in (None, rest)
            self._retreated_to = rest if self._retreating else self._retreated_to
            if not self._retreating:
                return ipc.Move(rest, until_ready=True)
            self._shot = run.issue(ShotRequest(rest, Source.RECOVERY))
        else:
            self._shot = run.take()
        shot = self._shot
        return ipc.Fire(shot.number, shot.request.values, self._retreating) if shot else None

    def resumed(self) -> None:
        """A person has seen to it, so earlier setbacks no longer count."""
        self._setbacks, self._next_try, self._set_up = 0, -math.inf, False

    def readings_taken(self, readings: Readings) -> None:
        if self._shot:
            self._shot = replace(self._shot, readings=readings)
            self._keep_readings_at = self.clock.now + KEEP_READINGS_AFTER
            self._jobs.allow("analysis", self.experiment.shot.timeout or ANALYSIS_ALLOWANCE)

    def keep_readings(self) -> None:
        if self._shot and self.clock.reached(self._keep_readings_at):
            self._keep_readings_at = math.inf
            self.run.record(ReadingsKept(self._shot.number, self._shot.readings))

    def job_ended(self, end: ipc.JobEnd, *, connecting: bool) -> Trigger:
        shot, self._shot, self._keep_readings_at = self._shot, None, math.inf
        if isinstance(end, ipc.Identified):
            return Trigger.DONE if self._connected(end) else Trigger.FAILED
        if not isinstance(end, ipc.JobFailed):
            self._setbacks = 0
            self._unblock()
            if shot and isinstance(end, ipc.Measured):
                if end.code:
                    note_code(self.run, end.code, shot.number)
                result = end.result
                if shot.readings:
                    result = replace(result, readings=shot.readings | result.readings)
                self.run.complete(shot, result, (end.started, end.finished))
                self.run.note_context(end.context)
            return Trigger.DONE
        self._back_off()
        if shot:
            self._shot_failed(replace(shot, readings=end.readings | shot.readings), end)
        if connecting:
            # In mid-run an instrument that is away gets as many tries as its shots would.
            rules, in_mid_run = self.experiment.shot, self.run.state.last_number is not None
            tries = (rules.retries + 1) * (rules.max_failures if in_mid_run else 1)
            if end.failure is Failure.FAULT and self._setbacks >= tries:
                self.run.pause(PauseCause.FAILURE, end.message)
            return Trigger.FAILED
        if end.failure in (Failure.WAIT, Failure.NOT_READY):
            self._block(end.message)
        if end.failure is not Failure.WAIT:
            return Trigger.FAILED
        if not self.run.state.pause:
            self._next_try = self.clock.now + (0 if shot else CHECK_EVERY)
        return Trigger.BLOCKED

    def _connected(self, found: ipc.Identified) -> bool:
        run, state = self.run, self.run.state
        parameters = state.header.parameters
        if not state.connected:
            remembered = run.persistent.starts
            starts = found.starts | {k: remembered[k] for k in found.at_safe if k in remembered}
            parameters = {
                k: ({"start": starts[k]} if k in starts else {}) | v for k, v in parameters.items()
            }
            try:
                state.settings.narrow(space_from(parameters, state.header.constraints))
            except ValueError as error:
                advice = "give `start` in the experiment file, or move the knob and resume"
                why = f"cannot start from the present setting: {error}; {advice}"
                run.pause(PauseCause.FAILURE, why)
                return False
            remembered |= {k: v for k, v in starts.items() if k in self.experiment.safe_values}
            run.outbox.save_persistent = True
        header = replace(
            state.header,
            parameters=with_units(parameters, found.knob_units),
            reading_units=state.header.reading_units | found.reading_units,
            instruments=found.identities,
        )
        if header != state.header:
            run.record(header)
        note_code(run, found.code, run.persistent.next_shot)
        run.note_context(found.context)
        self.accepts_others, self._setbacks = False, 0
        run.connect("the apparatus is ready")
        return True

    def _shot_failed(self, shot: ShotIssued, end: ipc.JobFailed) -> None:
        run, request, failure = self.run, shot.request, end.failure
        if end.stage == "analysis" and failure is not Failure.NOT_READY:
            why = f"the cost function did not finish: {end.message}"
            run.complete_as_failed(shot, why, shot.readings)
            return
        if failure is Failure.WAIT and end.moved and not self._retreating:
            # Only a shot can take back a knob that no instrument of ours drives.
            if not all(spec.sets for spec in self.experiment.parameters.values()):
                self._retreated_to = request.values
            request = replace(request, trips=request.trips + 1)
            if request.trips >= TRIPS_OF_A_BAD_SETTING:
                self._complete_as_bad(shot, end.message)
                return
        # Exchange files carry no shot number, so a late answer would pass for the retake's.
        files = failure is Failure.FAULT and self.experiment.shot.files
        if self._retreating:
            pass
        elif failure is not Failure.FAULT or files:
            run.retake(request)
        elif not run.retry(request):
            run.complete_as_failed(shot, end.message, shot.readings)
        run.abandon(shot, end.stage, end.message, end.instrument)
        if files:
            run.pause(PauseCause.FAILURE, end.message)

    def _complete_as_bad(self, shot: ShotIssued, why: str) -> None:
        run, note = self.run, f"it tripped twice: {why}"
        for request in [each for each in run.state.queue if each.values == shot.request.values]:
            run.record(Cancelled(request))
        run.complete(shot, ShotResult(ShotStatus.BAD, note=note, readings=shot.readings))

    def _back_off(self) -> None:
        delay = FIRST_BACKOFF * 2 ** min(self._setbacks, 20)
        self._next_try = self.clock.now + min(delay, LONGEST_BACKOFF)
        self._setbacks += 1

    def _block(self, why: str) -> None:
        if not self.blocked:
            self.run.emit_event("waiting", why)
            self._blocked_since = self.clock.now
            self._alert_at = self.clock.now + ALERT_AFTER_WAITING
        self.blocked = why

    def _unblock(self) -> None:
        if self.blocked:
            self.blocked, self._retreated_to = "", None
            self._alert_at = self._blocked_since = math.inf
            self.run.emit_event("ready", "the apparatus is ready again")
