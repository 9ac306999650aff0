"""The top of the state machine: one apparatus, its present run, and the runs that are queued."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import fingerprint_of
from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import EndCause, PauseCause, State
from shotloop.daemon.core.errors import Refused, refusing
from shotloop.daemon.core.records import Header, Record
from shotloop.daemon.core.results import RunResult
from shotloop.daemon.run.apparatus_controller import ApparatusController
from shotloop.daemon.run.ask_tell import AskTellSession
from shotloop.daemon.run.earlier_runs import Beginning, begin
from shotloop.daemon.run.outbox import Outbox
from shotloop.daemon.run.persistent import LatestRun, PersistentState
from shotloop.daemon.run.roll_over import roll_over
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.stages import confine, warn_of_missing_readings
from shotloop.daemon.run.storage import Storage
from shotloop.daemon.run.succession import Succession


class RunManager:
    """Starts, restores and ends runs, and follows the queue."""

    def __init__(
        self,
        experiment: Experiment,
        outbox: Outbox,
        persistent: PersistentState,
        storage: Storage,
        *,
        energised: bool = False,
    ) -> None:
        self.experiment, self.outbox, self.storage = experiment, outbox, storage
        self.persistent = persistent
        self.controller: ApparatusController | None = None
        if not experiment.shot.external:
            self.controller = ApparatusController(experiment, outbox, persistent, energised)
        self.session: AskTellSession | None = None
        self.run: Run | None = None
        self.plan: Plan | None = None
        self.stopping = False
        self.error = ""
        """Why a run that was to follow could not start."""
        self.succession = Succession(persistent, outbox, storage)
        self._is_unconfined = self._is_unseen = False

    @property
    def active(self) -> Run | None:
        """The run, while it can still be steered."""
        return self.run if self.run and not self.run.state.ending else None

    @property
    def state(self) -> State:
        """A run is idle only once its apparatus is at rest and its log can be opened."""
        going_on = State.PAUSING if self.persistent.pauses_next else State.RUNNING
        if self.run is None:
            return going_on if self._is_between_runs else State.IDLE
        state = self.run.state
        if state.result and self.log_is_closed and not self._is_between_runs:
            return State.IDLE
        if state.pause is None or state.ending:
            return going_on
        if state.pause.cause is PauseCause.INTERLOCK:
            return State.HALTED
        return State.PAUSED if state.pause.settled else State.PAUSING

    @property
    def result(self) -> RunResult | None:
        """Of the present run; or with none, of this experiment's last one."""
        if self.run:
            return self.run.state.result
        latest = self.persistent.latest
        is_ours = latest and latest.fingerprint == self.experiment.fingerprint
        return latest.result if latest and is_ours else None

    @property
    def log_is_closed(self) -> bool:
        """A late tell opens it again, and must not land in the next run's journal."""
        return self.storage.sealed and not self.outbox.records

    @property
    def at_rest(self) -> bool:
        """Whether the daemon could exit now without leaving anything unsafe."""
        return self.stopping and (self.controller is None or self.controller.at_rest)

    def start(self, plan: Plan, done: Mapping[str, str] | None = None) -> None:
        """`done` are the logs of the campaign's stages so far."""
        header, settings, account = self._beginning(plan, done or {})
        try:
            log = self.storage.begin(header)
        except OSError as error:
            raise Refused("storage", f"cannot begin a log: {error}") from None
        run, self.plan = self._attach(header), self.plan if done else plan
        run.record(header)
        run.record(settings)
        run.emit_event("started", f"logging to {log}", log=str(log), steering=settings)
        self._is_unseen = bool(header.stage) and not done
        if account:
            run.emit_event("notice", account)
        self._note_open(log)
        self.succession.pause_next(False)

    def _beginning(self, plan: Plan, done: Mapping[str, str]) -> Beginning:
        if plan.from_previous and self.persistent.previous is None:
            raise Refused("no_result", "from_previous needs an earlier run with a best setting")
        with refusing("bad_argument"):
            now = self.outbox.clock.wall
            return begin(self.experiment, plan, done, self.persistent, self.storage, now)

    def _note_open(self, log: Path) -> None:
        self.persistent.latest = LatestRun(log.name, self.experiment.fingerprint)
        self.persistent.next_run, self.outbox.save_persistent = None, True

    def replace_hold(self, plan: Plan) -> None:
        """The hold ends once its shots are in, and the plan's run takes over."""
        assert self.run is not None
        self._beginning(plan, {})
        self.run.request_stop("the hold will give way to a new run")
        self.succession.replacement = plan

    def roll_over(self) -> None:
        """Go on in a new log, if the run is a hold. Every record must have been committed."""
        if self.active and (log := roll_over(self.active, self.storage)):
            self._note_open(log)

    def start_queued(self) -> None:
        self.start(Plan.model_validate(self.persistent.queue[0]))
        del self.persistent.queue[0]
        self.succession.follow_queue(True)

    def restore(
        self, header: Header, records: Iterable[Record], *, resume: bool, damage: str = ""
    ) -> None:
        """Take up the run that a journal was left holding. `damage` is what was wrong with it."""
        run = self._attach(header)
        run.replay(records)
        state = run.state
        self._is_unconfined &= not (state.connected or state.ending)
        is_same = fingerprint_of(header.experiment) == self.experiment.fingerprint
        if is_same and not state.result and self.succession.after(run):
            # The stage was over, and only its last word was missing.
            run.close()
        if state.result:
            self.succession.note_end(run)
            self.succession.restore(self.experiment, resume=resume)
            return
        assert self.storage.log is not None
        self._note_open(self.storage.log)
        if damage:
            run.emit_event("damaged", damage, alert=True)
        # An external lab may still tell of the shots that it holds. Ours died with the daemon.
        for shot in list(state.pending.values()) if self.controller else ():
            if shot.readings:
                why = "the daemon stopped before the cost function finished"
                run.complete_as_failed(shot, why, shot.readings)
            else:
                run.abandon(shot, "unknown", "the daemon stopped during the shot")
                run.retake(shot.request)
        if not is_same:
            self._disown(run)
            return
        edited = None if self.experiment.text == header.experiment else self.experiment.text
        message = f"the daemon was restarted, and restored the run with {state.stats.rows} shots"
        run.emit_event("restored", message, new_file=edited)
        if state.ending:
            why = f"the daemon stopped as the run was ending: {state.ending.reason}"
            run.end(EndCause.ABORTED, why)
        elif resume and not damage and (run.cause is None or run.cause.policy.ends_by_itself):
            # If the signal is still gone, the watch will find that out again.
            run.resume("resumed unattended")
        else:
            run.pause(PauseCause.RESTART, damage or "the daemon was restarted")

    def restore_idle(self, *, resume: bool) -> None:
        """No journal was left."""
        self.succession.follow_queue(False)
        self.succession.restore(self.experiment, resume=resume)

    def _disown(self, run: Run) -> None:
        """The run's limits no longer hold, so not even its start may be applied."""
        why = "the experiment file's parameters, shot or objective have changed"
        self.succession.drop(for_edit=bool(run.state.settings.campaign))
        run.end(EndCause.INTERRUPTED, why)
        run.close()
        self.succession.note_end(run)
        if self.controller:
            self.controller.make_safe()

    def _attach(self, header: Header) -> Run:
        experiment = self.experiment.at_stage(header.stage)
        run = self.run = Run(experiment, self.outbox, self.persistent, header)
        self._is_unconfined, self.succession.replacement = True, None
        if self.controller:
            self.controller.attach(run)
            self.controller.keeps_on = False
        else:
            self.session = AskTellSession(run, self.session)
        return run

    @property
    def another_follows(self) -> bool:
        """No run can be steered, but one is about to begin by itself."""
        if (run := self.run) and run.state.ending and not run.state.result:
            return self.succession.follows(run)
        return self._is_between_runs

    def resume(self, reason: str) -> None:
        """On a person's word. They may have changed anything meanwhile, so connect afresh."""
        if (run := self.active) and run.cause:
            run.health.acknowledge()
            run.resume(reason)
            if self.controller:
                self.controller.resumed()

    def end(self, cause: EndCause, reason: str) -> None:
        """A person ends the run, and so the queue does not go on either."""
        self.succession.follow_queue(False)
        self.succession.pause_next(False)
        if self.persistent.next_run or (self.run and not self.run.state.result):
            self.succession.drop()
        if self.run:
            self.run.end(cause, reason)

    def shut_down(self, *, make_safe: bool) -> None:
        """Make the apparatus safe. An unfinished run stays in its journal."""
        self.stopping = True
        if run := self.active:
            run.emit_event("suspended", "the daemon is stopping", best=run.best)
        if self.controller and make_safe:
            self.controller.make_safe()

    def handle_trainer(self, message: ipc.Proposed | ipc.Estimate | ipc.Notice | ipc.Idle) -> None:
        run, log = self.run, self.storage.log
        if not run or run.state.result or not log:
            return
        # A proposal may have been made as the log rolled over.
        stem = log.stem
        names = stem, run.state.header.continues.removesuffix(".h5") or stem
        if message.run not in names or message.epoch != run.state.settings.epoch:
            return
        if message.run != stem and isinstance(message, ipc.Proposed | ipc.Estimate):
            message.rows -= run.model.rows_before
        if isinstance(message, ipc.Notice):
            run.emit_event("notice", message.message)
        elif problem := run.model.handle(message):
            run.emit_event("refused", f"a proposal was refused: {problem}")

    def tick(self, now: float, wall: float) -> None:
        """Begin a turn."""
        self.outbox.clock.now, self.outbox.clock.wall = now, wall
        if self.run:
            self.run.check_clock()

    def advance(self) -> None:
        run, controller = self.run, self.controller
        was_open = bool(run and not run.state.result)
        if run and self._is_unconfined and (run.state.connected or not controller):
            self._is_unconfined = False
            confine(run)
        if run and self._is_unseen and run.state.last_good:
            self._is_unseen = False
            warn_of_missing_readings(run)
        if run and not self.stopping:
            run.advance()
        if controller:
            if run and was_open:
                controller.keeps_on = self.succession.keeps_on(run) and not self.stopping
            controller.advance(stopping=self.stopping)
        elif self.session:
            self.session.advance()
        if run and run.state.result and was_open:
            self.succession.note_end(run, goes_on=not self.stopping)
        self._guard_gap()
        if self._is_between_runs and self.log_is_closed:
            self._start_next()
            self._guard_gap()

    def _guard_gap(self) -> None:
        run, controller = self.run, self.controller
        if controller and controller.keeps_on and run and run.state.result:
            self.succession.guard_gap(run, controller, stopping=self.stopping)

    @property
    def _is_between_runs(self) -> bool:
        return not self.stopping and self.succession.is_due

    def _start_next(self) -> None:
        """A stage goes before the queue."""
        following, pauses = self.persistent.next_run, self.persistent.pauses_next
        self.succession.queue_is_due = False
        try:
            if following:
                self.start(Plan.model_validate(following.plan), following.logs)
            else:
                self.start_queued()
        except Refused as refusal:
            self.succession.drop()
            self.error = f"the next run could not start: {refusal}"
            self.outbox.announce("queue", self.error, alert=True)
            return
        assert self.run is not None
        if following and (pause := following.pause):
            self.run.pause(pause.cause, pause.reason)
        if pauses:
            self.run.pause(PauseCause.USER, "paused on request")
