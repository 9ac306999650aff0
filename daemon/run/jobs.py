"""Gives the apparatus process one job at a time, and enforces its deadline from outside."""

from dataclasses import dataclass

from shotloop.daemon.core import ipc
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.run.outbox import Outbox

# What a new process may take to start, on a busy computer.
STARTUP_ALLOWANCE = 60.0


@dataclass
class RunningJob:
    message: ipc.Job
    stage: str
    allowed: float
    deadline: float
    interrupted: bool = False


class Jobs:
    """The one job that is under way. A method that ends it returns how it ended."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox, self._clock = outbox, outbox.clock
        self.job: RunningJob | None = None
        self._count = 0
        self._process_has_spoken = False

    def submit(self, message: ipc.Job, seconds: float) -> None:
        assert self.job is None
        self._count += 1
        message.job = self._count
        deadline = (
            self._clock.now + seconds + (0 if self._process_has_spoken else STARTUP_ALLOWANCE)
        )
        self.job = RunningJob(message, type(message).__name__.lower(), seconds, deadline)
        self._outbox.to_apparatus.append(message)

    def concerns_job(self, message: ipc.JobMessage) -> bool:
        self._process_has_spoken = True
        return self.job is not None and message.job == self.job.message.job

    def allow(self, stage: str, seconds: float) -> None:
        if self.job and not self.job.interrupted:
            self.job.stage, self.job.allowed = stage, seconds
            self.job.deadline = self._clock.now + seconds

    def interrupt(self, grace: float) -> None:
        """Ask first. The job is overdue if it has not ended within the grace."""
        if self.job and not self.job.interrupted:
            self.job.interrupted, self.job.deadline = True, self._clock.now + grace
            self._outbox.to_apparatus.append(ipc.Interrupt(job=self._count))

    @property
    def is_overdue(self) -> bool:
        return self.job is not None and self._clock.reached(self.job.deadline)

    def recall_shot(self, why: str) -> ipc.JobFailed | None:
        """Take back a shot that has yet to be sent."""
        if not any(isinstance(message, ipc.Fire) for message in self._outbox.to_apparatus):
            return None
        self._outbox.to_apparatus.clear()
        return ipc.JobFailed(Failure.INTERRUPTED, "commit", why)

    def lose_process(self, failure: Failure, why: str) -> ipc.JobFailed | None:
        """The process is gone, and its job with it."""
        self._process_has_spoken = False
        self._outbox.to_apparatus.clear()
        if (job := self.job) is None:
            return None
        if job.interrupted:
            failure, why = Failure.INTERRUPTED, "the shot was interrupted"
        return ipc.JobFailed(failure, job.stage, why)
