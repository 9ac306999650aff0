"""Gives the apparatus process one job at a time, and enforces its deadline from outside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shotloop.daemon.core.link import Message
from shotloop.daemon.run.turn import Turn

# What a new process may take to start, on a busy computer.
STARTUP_ALLOWANCE = 60.0


@dataclass
class Job:
    number: int
    kind: str
    stage: str
    allowed: float
    deadline: float
    on_end: Callable[[Message], None]
    interrupted: bool = False


class Jobs:
    def __init__(self, turn: Turn, if_unreadable: str) -> None:
        self.turn, self._if_unreadable = turn, if_unreadable
        self.job: Job | None = None
        self._count = 0
        self._started = False

    def submit(
        self, kind: str, seconds: float, on_end: Callable[[Message], None], **arguments: Any
    ) -> None:
        """`on_end` gets the apparatus's last word on the job, or ours if it had none."""
        assert self.job is None
        self._count += 1
        deadline = self.turn.now + seconds + (0 if self._started else STARTUP_ALLOWANCE)
        self.job = Job(self._count, kind, kind, seconds, deadline, on_end)
        self.turn.to_apparatus.append({"job": self._count, "kind": kind, "arguments": arguments})

    def allow(self, stage: str, seconds: float) -> None:
        if self.job and not self.job.interrupted:
            self.job.stage, self.job.allowed = stage, seconds
            self.job.deadline = self.turn.now + seconds

    def hear(self, message: Message) -> None:
        self._started = True
        if message["kind"] == "allow":
            self.allow(message["stage"], message["seconds"])
        else:
            self.finish(message)

    def interrupt(self, grace: float) -> None:
        """Ask first. The job is killed if it has not ended within the grace."""
        if self.job and not self.job.interrupted:
            self.job.interrupted, self.job.deadline = True, self.turn.now + grace
            self.turn.to_apparatus.append({"kind": "interrupt"})

    def recall(self, kind: str, why: str) -> None:
        """Take back a job of this kind, if it has yet to be sent."""
        if any(message["kind"] == kind for message in self.turn.to_apparatus):
            self.turn.to_apparatus.clear()
            self.finish(
                {"kind": "interrupted", "stage": "commit", "message": why, "instrument": ""}
            )

    def advance(self) -> None:
        if (job := self.job) and self.turn.reached(job.deadline):
            why = f"no result within {job.allowed:g} s, at the stage {job.stage!r}"
            # An interlock whose reading hangs cannot be read, and so counts as tripped.
            self.restart(why, self._if_unreadable if job.stage == "interlocks" else "fault")

    def restart(self, why: str, kind: str = "fault") -> None:
        self.turn.restart_apparatus = True
        self.lost(why, kind)

    def lost(self, why: str, kind: str = "fault") -> None:
        """The process is gone, and its job with it."""
        self._started = False
        self.turn.to_apparatus.clear()
        if job := self.job:
            if job.interrupted:
                kind, why = "interrupted", "the shot was interrupted"
            self.finish({"kind": kind, "stage": job.stage, "message": why, "instrument": ""})

    def finish(self, message: Message) -> None:
        job, self.job = self.job, None
        if job:
            job.on_end(message)
