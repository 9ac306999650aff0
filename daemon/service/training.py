"""Keeps the trainer at work on the present run, and says how it is doing."""

from typing import Any

from shotloop.daemon.core.link import Message
from shotloop.daemon.run.station import Station
from shotloop.daemon.service.storage import DataFolder
from shotloop.daemon.service.supervisor import Child

# No fit takes this long. A trainer that owes an answer for longer has hung.
HUNG_AFTER = 600.0
# A trainer this long at work that is no longer wanted is quicker to replace than to wait for.
WORTH_REPLACING = 5.0


class Training:
    def __init__(self, child: Child, station: Station, storage: DataFolder) -> None:
        self.child, self.station, self.storage = child, station, storage
        self._following: tuple[str, int] | None = None
        self._owed_since: float | None = None
        self._rested = self._stale = False

    def hear(self, message: Message) -> None:
        self._owed_since = None
        self._rested |= message["kind"] == "rested"
        self.station.hear_trainer(message)

    def lost(self, why: str) -> None:
        self._following = self._owed_since = None
        if run := self.station.active:
            run.planner.forget_model()
            run.note("trainer", f"the trainer {why}; it is being restarted from the log")

    def inspect(self) -> None:
        now = self.station.turn.now
        if self._owed_since is not None and now - self._owed_since > HUNG_AFTER:
            self.child.replace()
            self.lost(f"gave no answer for {HUNG_AFTER:g} s")
        elif why := self.child.inspect(now):
            self.lost(why)
        if run := self.station.active:
            run.planner.trainer_is_well = self.child.state in ("starting", "ready")

    def instruct(self, *, news: bool) -> None:
        """Call after each commit: the trainer learns only from what is in the journal."""
        run, journal, turn = self.station.active, self.storage.journal, self.station.turn
        wanted = (
            (str(journal.path), run.steering.epoch) if run and run.connected and journal else None
        )
        messages, turn.to_trainer = turn.to_trainer, []
        if self.child.process is None:
            return
        if wanted != self._following:
            busy = self._owed_since is not None and turn.now - self._owed_since > WORTH_REPLACING
            if busy and self.child.state == "ready":
                self.child.replace()
            wait = self.station.experiment.optimizer.wait_for_model
            follow = wanted and {"kind": "follow", "journal": wanted[0], "wait_for_model": wait}
            self._following, self._rested, self._stale = wanted, False, False
            self._owed_since = turn.now if wanted else None
            self.child.send(follow or {"kind": "rest"})
        elif wanted:
            for message in messages:
                self.child.send(message)
            # One call at a time, so that nothing piles up for a trainer that is slow.
            self._stale |= news
            if self._stale and self._rested:
                self._rested = self._stale = False
                self._owed_since = turn.now
                self.child.send({"kind": "news"})

    def status(self) -> dict[str, Any]:
        run, state = self.station.active, self.child.state
        if state == "ready" and run and run.planner.last_was_fallback:
            state = "behind"
        seen = run.planner.model["seen"] if run else 0
        return {
            "state": state,
            "pid": self.child.pid,
            "restarts": self.child.restarts,
            "seen": seen,
        }
