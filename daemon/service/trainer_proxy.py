"""Keeps the trainer at work on the present run, and says how it is doing."""

from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import PauseCause
from shotloop.daemon.core.status import ProcessState, TrainerStatus
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.service.storage import DataFolder
from shotloop.daemon.service.supervisor import Child

# No fit takes this long. A trainer that owes its `Idle` for longer has hung.
HUNG_AFTER = 600.0
# A trainer this long at work that is no longer wanted is quicker to replace than to wait for.
WORTH_REPLACING = 5.0


class TrainerProxy:
    """The daemon's side of the trainer: what it has been told, and what it owes."""

    def __init__(self, child: Child, manager: RunManager, storage: DataFolder) -> None:
        self.child, self.manager, self.storage = child, manager, storage
        self.clock = manager.outbox.clock
        self._following: tuple[str, int] | None = None
        self._owed_since: float | None = None
        self._stale = False
        self._last_words = self._error = ""
        self._alerted: object = None

    def handle(self, message: ipc.FromTrainer) -> None:
        if isinstance(message, ipc.Crashed):
            self._last_words = f"failed with {message.message}"
            return
        if (
            isinstance(message, ipc.Idle)
            and self._following
            and message.epoch == self._following[1]
        ):
            self._owed_since, self._error = None, ""
            self.child.note_work(self.clock.now)
        self.manager.handle_trainer(message)

    def restart(self) -> None:
        self.child.replace()
        self._forget()

    def inspect(self) -> None:
        now = self.clock.now
        if self._owed_since is not None and now - self._owed_since > HUNG_AFTER:
            self.child.replace()
            self._lost(f"gave no answer for {HUNG_AFTER:g} s")
        elif why := self.child.inspect(now):
            self._lost(self._last_words or why)
        if run := self.manager.active:
            run.model.trainer_is_well = self.child.state in (
                ProcessState.STARTING,
                ProcessState.READY,
            )

    def _lost(self, why: str) -> None:
        self._forget()
        # A signal comes from outside, and says nothing of the trainer unless it keeps coming.
        if self.child.failing or not why.startswith("was "):
            self._error = f"the trainer {why}"
        if run := self.manager.active:
            alert = bool(self._error) and self._alerted is not run
            self._alerted = run if alert else self._alerted
            message = f"the trainer {why}; it is being restarted from the log"
            run.emit_event("trainer", message, alert=alert)
            if self.child.failing:
                run.pause(PauseCause.TRAINER, f"the trainer keeps failing; last it {why}")

    def _forget(self) -> None:
        self._following = self._owed_since = None
        self._last_words = ""
        if run := self.manager.active:
            run.model.reset()

    def instruct(self, *, news: bool) -> None:
        """Call after each commit: the trainer learns only from what is in the journal."""
        run, journal, now = self.manager.active, self.storage.journal, self.clock.now
        is_wanted = run and run.state.connected and journal
        wanted = (
            (str(journal.path), run.state.settings.epoch) if run and journal and is_wanted else None
        )
        messages, self.manager.outbox.to_trainer = self.manager.outbox.to_trainer, []
        if self.child.process is None:
            return
        if wanted != self._following:
            busy = self._owed_since is not None and now - self._owed_since > WORTH_REPLACING
            if busy and self.child.state is ProcessState.READY:
                self.child.replace()
            experiment = self.manager.experiment
            how = experiment.optimizer.wait_for_model, bool(experiment.interlocks)
            if self.child.send(ipc.Train(wanted[0], *how) if wanted else ipc.Stop()):
                self._following, self._stale = wanted, False
                self._owed_since = now if wanted else None
        if wanted:
            for message in messages:
                self.child.send(message)
            # One call at a time, so that nothing piles up for a trainer that is slow.
            self._stale |= news
            if self._stale and self._owed_since is None:
                self._stale, self._owed_since = False, now
                self.child.send(ipc.Update())

    def status(self) -> TrainerStatus:
        run, child, state = self.manager.active, self.child, self.child.state
        if state is ProcessState.READY and run and run.model.was_late:
            state = ProcessState.BEHIND
        seen = run.model.seen if run else 0
        return TrainerStatus(state, child.pid, child.restarts, seen, self._error or None)
