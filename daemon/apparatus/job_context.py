"""How a job in the apparatus process keeps in touch with the daemon that times it."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shotloop.daemon.apparatus.actuators import Wait
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.link import Link

_RENEW_EVERY = 0.5


class Interrupted(BaseException):
    """The daemon asked the job to end. A user's `except Exception` must not swallow this."""


class Control:
    def __init__(self, link: Link, experiment: Experiment) -> None:
        self._link, self._experiment = link, experiment
        self._in_user_code = False
        self.job = 0
        self.stage = ""
        signal.signal(signal.SIGINT, self._on_interrupt)

    def send(self, kind: str, **fields: Any) -> None:
        self._link.send(kind, job=self.job, **fields)

    @contextmanager
    def allowing(self, stage: str, seconds: float) -> Iterator[None]:
        """Give a stage its own deadline. The shot's starts afresh after it."""
        before = self.stage
        self._allow(stage, seconds)
        yield
        self._allow(before, self._experiment.shot_timeout)

    @contextmanager
    def patiently(self, stage: str, watch: Callable[[], None] | None = None) -> Iterator[Wait]:
        """Gives a wait that renews the deadline: a ramp may be long, but no step of it may hang.

        `watch` is called now and then during long waits.
        """
        self.stage, renewed = stage, None

        def wait(seconds: float) -> None:
            nonlocal renewed
            while True:
                if renewed is None or time.monotonic() - renewed >= _RENEW_EVERY:
                    self._allow(stage, 2 * (self._experiment.io_allowance + _RENEW_EVERY))
                    if watch and renewed is not None:
                        watch()
                    renewed = time.monotonic()
                self.wait(min(seconds, _RENEW_EVERY))
                if (seconds := seconds - _RENEW_EVERY) < 0:
                    return

        yield wait
        if renewed is not None:
            self._allow("shot", self._experiment.shot_timeout)

    def _allow(self, stage: str, seconds: float) -> None:
        self.stage = stage
        self.send("allow", stage=stage, seconds=seconds)

    def wait(self, seconds: float) -> None:
        """Sleep, unless the daemon interrupts. While a job runs it sends nothing else."""
        until = time.monotonic() + seconds
        while self._link.receive(max(0.0, until - time.monotonic())) is None:
            if (left := until - time.monotonic()) < 0.001:
                time.sleep(max(0.0, left))
                return
        raise Interrupted

    @contextmanager
    def user_code(self) -> Iterator[None]:
        """Code that never calls `wait` is interrupted by a signal, so its `finally` blocks run."""
        self.wait(0)
        self._in_user_code = True
        try:
            yield
        finally:
            self._in_user_code = False

    def _on_interrupt(self, *_: object) -> None:
        if self._in_user_code:
            raise Interrupted
