"""The top of the state machine: one apparatus, its present run, and the runs that are queued."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import fingerprint_of
from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import EndCause, PauseCause, State
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.records import Header, Record
from shotloop.daemon.core.results import RunResult
from shotloop.daemon.run.apparatus_controller import ApparatusController
from shotloop.daemon.run.ask_tell import AskTellSession
from shotloop.daemon.run.outbox import Outbox
from shotloop.daemon.run.persistent import LatestRun, PersistentState, PreviousBest
from shotloop.daemon.run.plans import first_records
from shotloop.daemon.run.run import Run


class Storage(Protocol):
    """What the state machine needs of the data folder. All of its I/O goes through this."""

    @property
    def log(self) -> Path | None:
        """The present run's log, or the last one's."""

    @property
    def sealed(self) -> bool:
        """Whether that log is closed, and holds every record."""

    def begin(self, name: str) -> Path:
        """Make a journal for a new run, and return its log's path. Raises OSError."""

    def warm_start_log(self, path: Path) -> str:
        """The log's full path. Raises ValueError if there is nothing to learn from it."""

    def inside(self, name: str) -> Path:
        """A file of the data folder. Raises ValueError for any other place."""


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
        self._next_is_due = False

    @property
    def active(self) -> Run | None:
        """The run, while it can still be steered."""
        return self.run if self.run and not self.run.state.ending else None

    @property
    def state(self) -> State:
        """A run is idle only once its apparatus is at rest and its log can be opened."""
        if self.run is None:
            return State.IDLE
        state = self.run.state
        if state.result and self.log_is_closed and not self._next_is_due:
            return State.IDLE
        if state.pause is None or state.ending:
            return State.RUNNING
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

    def follow_queue(self, follows: bool) -> None:
        self._next_is_due &= follows
        if follows != self.persistent.follows_queue:
            self.persistent.follows_queue, self.outbox.save_persistent = follows, True

    def start(self, plan: Plan) -> None:
        experiment, storage = self.experiment, self.storage
        previous = self.persistent.previous if plan.from_previous else None
        if plan.from_previous and previous is None:
            raise Refused("no_result", "from_previous needs an earlier run with a best setting")
        try:
            paths = [experiment.path(name) for name in experiment.optimizer.history]
            paths += [storage.inside(name) for name in plan.warm_start]
            paths += [storage.inside(previous.log)] if previous else []
            logs = [storage.warm_start_log(path) for path in dict.fromkeys(paths)]
            best, now = previous.best if previous else {}, self.outbox.clock.wall
            header, settings = first_records(experiment, plan, now, best, logs)
        except ValueError as error:
            raise Refused("bad_argument", str(error)) from None
        try:
            log = storage.begin(experiment.name)
        except OSError as error:
            raise Refused("storage", f"cannot begin a log: {error}") from None
        run, self.plan = self._attach(header), plan
        run.record(header)
        run.record(settings)
        run.emit_event("started", f"logging to {log}", log=str(log), steering=settings)
        self.persistent.latest = LatestRun(log.name, experiment.fingerprint)
        self.outbox.save_persistent = True

    def start_queued(self) -> None:
        self.start(Plan.model_validate(self.persistent.queue[0]))
        del self.persistent.queue[0]
        self.follow_queue(True)

    def restore(
        self, header: Header, records: Iterable[Record], *, resume: bool, damage: str = ""
    ) -> None:
        """Take up the run that a journal was left holding. `damage` is what was wrong with it."""
        run = self._attach(header)
        run.replay(records)
        state = run.state
        if state.result:
            self._remember(run)
            return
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
        if fingerprint_of(header.experiment) != self.experiment.fingerprint:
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

    def _disown(self, run: Run) -> None:
        """The run's limits no longer hold, so not even its start may be applied."""
        why = "the experiment file's parameters, shot or objective have changed"
        run.end(EndCause.INTERRUPTED, why)
        run.close()
        self._remember(run)
        if self.controller:
            self.controller.make_safe()

    def _attach(self, header: Header) -> Run:
        run = self.run = Run(self.experiment, self.outbox, self.persistent, header)
        if self.controller:
            self.controller.attach(run)
        else:
            self.session = AskTellSession(run, self.session)
        return run

    def resume(self, reason: str) -> None:
        """On a person's word. They may have changed anything meanwhile, so connect afresh."""
        if (run := self.active) and run.cause:
            run.health.acknowledge()
            run.resume(reason)
            if self.controller:
                self.controller.resumed()

    def end(self, cause: EndCause, reason: str) -> None:
        """A person ends the run, and so the queue does not go on either."""
        self.follow_queue(False)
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
        if (message.run, message.epoch) != (log.stem, run.state.settings.epoch):
            return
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
        run = self.run
        was_open = bool(run and not run.state.result)
        if run and not self.stopping:
            run.advance()
        if self.controller:
            self.controller.advance(stopping=self.stopping)
        elif self.session:
            self.session.advance()
        if run and (result := run.state.result) and was_open:
            self._remember(run)
            self._next_is_due = self.persistent.follows_queue and result.cause is EndCause.FINISHED
        self._next_is_due &= bool(self.persistent.queue) and not self.stopping
        if self._next_is_due and self.log_is_closed:
            self._next_is_due = False
            try:
                self.start_queued()
            except Refused as refusal:
                self.outbox.announce(
                    "queue", f"the next run could not start: {refusal}", alert=True
                )

    def _remember(self, run: Run) -> None:
        """What later runs, and a later daemon, need of one that has ended."""
        state, persistent, log = run.state, self.persistent, self.storage.log
        assert state.result is not None and log is not None
        fingerprint = fingerprint_of(state.header.experiment) or ""
        persistent.latest = LatestRun(log.name, fingerprint, state.result)
        if state.result.best:
            persistent.previous = PreviousBest(log.name, state.result.best.values)
        if state.position.sent:
            persistent.position = state.position
        self.outbox.save_persistent = True
