"""Lets the apparatus process close its devices before it is killed, without ever blocking."""

import math

from shotloop.daemon.core import ipc
from shotloop.daemon.run.outbox import Clock
from shotloop.daemon.service.supervisor import Child

# For a process that is being replaced. It is short, as the safe values may be waiting.
REPLACEMENT_GRACE = 1.0


class DeviceCloser:
    """Asks once for each process, and says when there is no more to wait for."""

    def __init__(self, child: Child, clock: Clock, *, needed: bool) -> None:
        self._child, self._clock, self._needed = child, clock, needed
        self._asked: int | None = None
        self._until = -math.inf

    @property
    def has_asked(self) -> bool:
        """The present process is of no further use."""
        return self._asked is not None and self._asked == self._child.pid

    def closes_within(self, seconds: float) -> bool:
        """False while the process should be left to live."""
        if not self._needed or self._child.pid is None:
            return True
        if not self.has_asked:
            self._asked, self._until = self._child.pid, self._clock.now + seconds
            self._child.send(ipc.CloseDevices(patience=seconds / 4))
        return self._clock.reached(self._until)

    def stop_waiting(self) -> None:
        self._asked, self._until = self._child.pid, -math.inf
