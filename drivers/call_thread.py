"""One thread for all the calls to a device, as many makers' libraries require."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from shotloop.drivers.errors import Stuck

T = TypeVar("T")

_LOOK_EVERY = 0.05


class _Call:
    def __init__(self, work: Callable[[], Any], what: str, seconds: float) -> None:
        self.work, self.what, self.seconds = work, what, seconds
        self.deadline = 0.0
        self.wanted = True
        # Not a Future, whose lock a signal handler that raises could leave held.
        self.ended: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()


class CallThread:
    """Makes calls one at a time, for any thread, and gives up waiting for one that is overdue."""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._running: _Call | None = None
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self._running is not None

    @property
    def is_stuck(self) -> bool:
        return (call := self._running) is not None and time.monotonic() > call.deadline

    def call(self, work: Callable[[], T], what: str, seconds: float) -> T:
        """If the caller is interrupted, a call that has begun is finished, and any other is not."""
        call = _Call(work, what, seconds)
        try:
            self._calls.put(call)
            while True:
                try:
                    result, error = call.ended.get(timeout=_LOOK_EVERY)
                    break
                except queue.Empty:
                    if (running := self._running) and time.monotonic() > running.deadline:
                        raise Stuck(
                            f"{running.what} has not returned within {running.seconds:g} s; "
                            "raise the instrument's `timeout` if it is only slow"
                        ) from None
        finally:
            call.wanted = False
        if error is not None:
            raise error
        value: T = result
        return value

    def end(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            if call.wanted:
                call.deadline = time.monotonic() + call.seconds
                self._running = call
                try:
                    outcome: tuple[Any, BaseException | None] = call.work(), None
                except BaseException as error:
                    outcome = None, error
                self._running = None
                call.ended.put(outcome)
