"""Decides which run follows the present one at once, and keeps that across a restart."""

from dataclasses import replace

from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.enums import EndCause, PauseCause
from shotloop.daemon.core.records import Paused
from shotloop.daemon.run.apparatus_controller import ApparatusController
from shotloop.daemon.run.apparatus_states import Mode
from shotloop.daemon.run.earlier_runs import remember
from shotloop.daemon.run.outbox import Outbox
from shotloop.daemon.run.persistent import NextRun, PersistentState
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.stages import lasting_pause, next_stage
from shotloop.daemon.run.storage import Storage


class Succession:
    """What follows a run: its next stage, what replaces a hold, or else the queue.

    The next stage follows from the journal alone, so a crash can neither skip nor repeat one.
    """

    def __init__(self, persistent: PersistentState, outbox: Outbox, storage: Storage) -> None:
        self._persistent, self._outbox, self._storage = persistent, outbox, storage
        self.replacement: Plan | None = None
        """What a hold that is stopping gives way to."""
        self.queue_is_due = False

    @property
    def is_due(self) -> bool:
        """A run has ended, and the next has yet to begin."""
        return bool(self._persistent.next_run or (self.queue_is_due and self._persistent.queue))

    def follows(self, run: Run) -> bool:
        """Whether another will begin by itself after this one, which is ending."""
        return self._queue_follows(run) or bool(self.after(run))

    def _queue_follows(self, run: Run) -> bool:
        is_finished = run.state.ending and run.state.ending.cause is EndCause.FINISHED
        return bool(is_finished and self._persistent.follows_queue and self._persistent.queue)

    def follow_queue(self, follows: bool) -> None:
        self.queue_is_due &= follows and bool(self._persistent.queue)
        if follows != self._persistent.follows_queue:
            self._persistent.follows_queue, self._outbox.save_persistent = follows, True

    def note_end(self, run: Run, *, goes_on: bool = False) -> None:
        """Only with `goes_on` may the queue follow, so not for a run that was found ended."""
        assert self._storage.log is not None
        remember(run, self._storage.log.name)
        self._set(self._persistent.next_run or self.after(run))
        self.queue_is_due = goes_on and self._queue_follows(run)

    def after(self, run: Run) -> NextRun | None:
        """None until the run is ending."""
        log, ending = self._storage.log, run.state.ending
        if not (ending and log) or log.name == self._persistent.stopped:
            return None
        if self.replacement and ending.cause in (EndCause.STOPPED, EndCause.FINISHED):
            plan = self.replacement.model_dump(exclude_defaults=True)
            return NextRun(plan, pause=lasting_pause(run))
        return next_stage(run, log.name)

    def keeps_on(self, run: Run) -> bool:
        """Whether the knobs should stay on for it. A stage can say that they must not."""
        if (following := self.after(run)) is None or following.pause:
            return False
        stage = run.experiment.stage(run.state.header.stage)
        said_safe = stage and "at_end" in stage.model_fields_set and stage.at_end == "safe"
        return bool(self.replacement or not said_safe)

    def guard_gap(self, run: Run, controller: ApparatusController, *, stopping: bool) -> None:
        """The knobs were left on for the next run, and stay so only while it is about to come."""
        is_on = controller.mode is Mode.HOLDING
        if run.experiment.instruments and (controller.is_going_safe or not is_on):
            self.hold_back(PauseCause.FAILURE, "the apparatus was made safe between two runs")
        following = self._persistent.next_run
        if following is None or following.pause or stopping:
            controller.keeps_on = False
            wants_safe = run.state.rules.at_end == "safe" or (following and following.pause)
            if is_on and wants_safe and run.experiment.declares_safe:
                controller.make_safe()
                controller.advance(stopping=stopping)

    def hold_back(self, cause: PauseCause, reason: str) -> None:
        """If a run is about to follow, it begins paused."""
        if (following := self._persistent.next_run) and not following.pause:
            self._set(replace(following, pause=Paused(cause, reason)))

    def pause_next(self, pauses: bool) -> None:
        """A person's own pause, which leaves the knobs where they are."""
        self._persistent.pauses_next, self._outbox.save_persistent = pauses, True

    def release(self) -> None:
        """On a person's word, the run that is about to follow does not begin paused."""
        self.pause_next(False)
        if following := self._persistent.next_run:
            self._set(replace(following, pause=None))

    def drop(self, *, for_edit: bool = False) -> None:
        """Nothing follows the present run."""
        self.replacement, log = None, self._storage.log
        self._persistent.stopped = log.name if log else ""
        self.pause_next(False)
        self._set(None)
        if for_edit:
            why = "no further stage will start, as the experiment file has changed"
            self._outbox.announce("queue", f"{why}; `start --stage` begins one", alert=True)

    def restore(self, experiment: Experiment, *, resume: bool) -> None:
        """The daemon has been restarted between two runs."""
        latest = self._persistent.latest
        if self._persistent.next_run and latest and latest.fingerprint != experiment.fingerprint:
            self.drop(for_edit=True)
        elif not resume:
            self.hold_back(PauseCause.RESTART, "the daemon was restarted between two runs")

    def _set(self, following: NextRun | None) -> None:
        self._persistent.next_run, self._outbox.save_persistent = following, True
