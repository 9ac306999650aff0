"""The ways in which a job of the apparatus ends early."""

from shotloop.daemon.core.ipc import Failure


class JobError(Exception):
    """The job cannot go on, and the daemon should respond as `failure` says."""

    def __init__(self, failure: Failure, message: str, instrument: str = "") -> None:
        super().__init__(message)
        self.failure, self.instrument = failure, instrument


class InstrumentFault(JobError):
    """An instrument did not do what it was asked. Another try may work."""

    def __init__(self, instrument: str, message: str) -> None:
        super().__init__(Failure.FAULT, message, instrument)


class Interrupted(BaseException):
    """The daemon or the guard has ended the job. A user's `except Exception` must not catch it."""
