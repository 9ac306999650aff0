"""The top of the state machine: one apparatus, its present run, and the runs that are queued."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.link import Message
from shotloop.daemon.core.records import Header, Record, Shot
from shotloop.daemon.run.desk import Desk
from shotloop.daemon.run.operator import Operator
from shotloop.daemon.run.plans import first_records
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.turn import Memory, Turn

# After a restart, the health watch learns what is normal from this many of the latest shots.
WATCHED_AGAIN = 300


class Storage(Protocol):
    """What the state machine needs to know of the data folder."""

    @property
    def log(self) -> Path | None:
        """The present run's log, or the last one's."""

    @property
    def sealed(self) -> bool:
        """Whether that log is closed, and holds every record."""

    def begin(self, name: str) -> None:
        """Make a journal for a new run. Raises OSError."""

    def warm_start_log(self, path: Path) -> str:
        """The log's full path. Raises ValueError if there is nothing to learn from it."""

    def inside(self, name: str) -> Path:
        """A file of the data folder. Raises ValueError for any other place."""


class Station:
    def __init__(
        self, experiment: Experiment, turn: Turn, memory: Memory, storage: Storage
    ) -> None:
        self.experiment, self.turn, self.memory, self.storage = experiment, turn, memory, storage
        self.operator = None if experiment.shot.external else Operator(experiment, turn, memory)
        self.desk: Desk | None = None
        self.run: Run | None = None
        self.plan: Plan | None = None
        self.stopping = False
        self.follows_queue = False
        """A queue that was left behind, or cut short, waits for a person to start it."""
        self._next_is_due = False

    @property
    def active(self) -> Run | None:
        """The run, while it can still be steered."""
        return self.run if self.run and not self.run.ending else None

    @property
    def state(self) -> str:
        """A run is idle only once its apparatus is at rest and its log can be opened."""
        run = self.run
        if run is None or (run.result and self.log_is_closed and not self._next_is_due):
            return "idle"
        if run.pause and not run.ending:
            return "halted" if run.pause.kind == "interlock" else "paused"
        return "running"

    @property
    def log_is_closed(self) -> bool:
        """A late tell opens it again, and must not land in the next run's journal."""
        return self.storage.sealed and not self.turn.records

    @property
    def at_rest(self) -> bool:
        """Whether the daemon could exit now without leaving anything unsafe."""
        return self.stopping and not (self.operator and self.operator.busy)

    def start(self, plan: Plan) -> None:
        previous = self.memory.previous if plan.from_previous else None
        if plan.from_previous and previous is None:
            raise Refused("no_result", "from_previous needs an earlier run with a best setting")
        experiment, storage = self.experiment, self.storage
        try:
            paths = [experiment.path(name) for name in experiment.optimizer.warm_start]
            paths += [storage.inside(name) for name in plan.warm_start]
            paths += [storage.inside(previous["log"])] if previous else []
            logs = [storage.warm_start_log(path) for path in dict.fromkeys(paths)]
            best = previous["best"] if previous else {}
            header, steering = first_records(experiment, plan, self.turn.wall, best, logs)
        except ValueError as error:
            raise Refused("bad_argument", str(error)) from None
        try:
            storage.begin(experiment.name)
        except OSError as error:
            raise Refused("storage", f"cannot begin a log: {error}") from None
        last_shot = self.run.planner.previous if self.run else None
        run = self._attach(header)
        self.plan = plan
        # A rig that we cannot move between runs is still at its last shot, and max_step holds.
        if last_shot and not experiment.instruments and not run.whole_space.violations(last_shot):
            run.planner.previous = last_shot
        run.record(header)
        run.record(steering)
        run.note("started", f"logging to {storage.log}", log=str(storage.log))

    def start_queued(self) -> None:
        self.start(Plan.model_validate(self.memory.queue[0]))
        del self.memory.queue[0]
        self.turn.save_memory = self.follows_queue = True

    def restore(self, header: Header, records: Iterable[Record], *, resume: bool) -> None:
        """Take up the run that a journal was left holding."""
        run = self._attach(header)
        recent: deque[Shot] = deque(maxlen=WATCHED_AGAIN)
        for record in records:
            run.apply(record)
            if isinstance(record, Shot) and record.status != "failed":
                recent.append(replace(record, readings={}))
        if run.result:
            return
        self.follows_queue = True
        for shot in recent:
            if run.steering.teaches(shot) and run.planner.allows(shot.values):
                run.examine(shot)
        # An external lab may still tell of the shots that it holds. Ours died with the daemon.
        for flight in list(run.pending.values()) if self.operator else ():
            if flight.readings:
                note = "the daemon stopped before the cost function finished"
                run.complete(flight, status="failed", note=note, readings=flight.readings)
            else:
                run.retake(flight, "unknown", "the daemon stopped during the shot")
        if run.header.fingerprint != self.experiment.fingerprint:
            self._disown(run)
            return
        text = self.experiment.text
        edited = None if text == run.header.experiment else text
        run.note("restored", f"the run was restored with {run.tally.rows} shots", new_file=edited)
        if run.ending:
            run.end("aborted", f"the daemon stopped as the run was ending: {run.ending.reason}")
        elif resume and (run.pause is None or run.pause.kind in ("silence", "collapse")):
            # If the signal is still gone, the watch will find that out again.
            run.resume("resumed unattended")
        else:
            run.hold("restart", "the daemon was restarted; `resume` carries on")

    def _disown(self, run: Run) -> None:
        """The run's limits no longer hold, so not even its start may be applied."""
        run.end("interrupted", "the experiment file's parameters, shot or objective have changed")
        run.close()
        if self.operator:
            self.operator.make_safe()

    def _attach(self, header: Header) -> Run:
        run = self.run = Run(self.experiment, self.turn, self.memory, header)
        if self.operator:
            self.operator.attach(run)
        else:
            self.desk = Desk(run)
        return run

    def shut_down(self, *, make_safe: bool) -> None:
        """Make the apparatus safe. An unfinished run stays in its journal."""
        self.stopping = True
        if run := self.active:
            run.note("suspended", "the daemon is stopping")
        if self.operator and make_safe:
            self.operator.make_safe()

    def hear_trainer(self, message: Message) -> None:
        run, log = self.run, self.storage.log
        if not run or run.result or not log:
            return
        if (message["run"], message["epoch"]) != (log.stem, run.steering.epoch):
            return
        if message["kind"] == "notice":
            run.note("notice", message["message"])
        elif problem := run.planner.hear(message):
            run.note("refused", f"a proposal was refused: {problem}")

    def advance(self) -> None:
        run = self.run
        was_open = bool(run and not run.result)
        if run and not self.stopping:
            run.advance()
        if self.operator:
            self.operator.advance()
        elif self.desk:
            self.desk.advance()
        if run and run.result and was_open:
            self.turn.save_memory = True
            if (best := run.result["best"]) and self.storage.log:
                self.memory.previous = {"log": self.storage.log.name, "best": best["values"]}
            self._next_is_due = self.follows_queue and run.result["cause"] == "finished"
        self._next_is_due &= bool(self.memory.queue) and not self.stopping
        if self._next_is_due and self.log_is_closed:
            self._next_is_due = False
            try:
                self.start_queued()
            except Refused as refusal:
                self.turn.announce("queue", f"the next run could not start: {refusal}", alert=True)

    def end(self, kind: str, reason: str) -> None:
        """A person ends the run, and so the queue does not go on either."""
        self._next_is_due = self.follows_queue = False
        if self.run:
            self.run.end(kind, reason)
