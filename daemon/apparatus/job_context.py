"""How a job keeps in touch with the daemon that times it, and how it is interrupted."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from shotloop.daemon.apparatus.actuators import Wait
from shotloop.daemon.apparatus.faults import Interrupted
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import ipc, platform
from shotloop.daemon.core.link import Link

_QUICK, _RENEW_EVERY = 0.01, 0.5

T = TypeVar("T")


class JobContext:
    """The job that the main thread is doing: its stage, its deadline, and whether it must end."""

    def __init__(self, link: Link[Any], experiment: Experiment) -> None:
        self._link, self._experiment = link, experiment
        self.job = 0
        self.stage = ""
        self._cancelled = -1
        self._interruptible = self._has_renewed = False
        self._renew_at = math.inf
        signal.signal(signal.SIGINT, self._on_signal)

    def send(self, message: ipc.JobMessage) -> None:
        message.job = self.job
        self._link.send(message)

    def interruptibly(self, work: Callable[[], T]) -> T:
        """Interrupted is raised once, wherever `work` is, so that its `finally` blocks can run."""
        try:
            self._interruptible = True
            self.checkpoint()
            return work()
        finally:
            self._interruptible = False

    def interrupt(self, job: int) -> None:
        """From any thread. The job may have ended already, or have yet to arrive."""
        self._cancelled = max(self._cancelled, job)
        platform.interrupt_main_thread()

    def checkpoint(self) -> None:
        """Raise Interrupted if the job is cancelled, as the user's code may have swallowed it."""
        if self._cancelled >= self.job:
            self._interruptible = False
            raise Interrupted

    @contextmanager
    def allowing(self, stage: str, seconds: float) -> Iterator[None]:
        """Give a stage its own deadline. The shot's starts afresh after it."""
        before = self.stage
        self._allow(stage, seconds)
        yield
        self._allow(before, self._experiment.shot_timeout)

    @contextmanager
    def patiently(self, stage: str) -> Iterator[Wait]:
        """A stage that may be long, as a ramp is, as long as no step of it hangs.

        Gives a wait that renews the deadline. A quick stage sends the daemon nothing.
        """
        self.stage, self._has_renewed = stage, False
        self._renew_at = time.monotonic() + _QUICK

        def wait(seconds: float) -> None:
            self.renew(seconds)
            while seconds > 0:
                time.sleep(min(seconds, _RENEW_EVERY))
                seconds -= _RENEW_EVERY
                self.renew()

        try:
            yield wait
        finally:
            self._renew_at = math.inf
        if self._has_renewed:
            self._allow("shot", self._experiment.shot_timeout)

    def renew(self, ahead: float = 0.0) -> None:
        """Within `patiently`, a step is done, or one of `ahead` seconds begins."""
        if (now := time.monotonic()) + ahead >= self._renew_at:
            self._renew_at, self._has_renewed = now + _RENEW_EVERY, True
            self._allow(self.stage, 2 * (self._experiment.io_allowance + _RENEW_EVERY))

    def _allow(self, stage: str, seconds: float) -> None:
        self.stage = stage
        self.send(ipc.Stage(stage, seconds))

    def _on_signal(self, *_: object) -> None:
        if self._interruptible:
            self.checkpoint()
