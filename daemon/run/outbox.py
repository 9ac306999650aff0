"""What passes between the state machine and the loop that does its I/O."""

import math
from dataclasses import dataclass, field
from typing import Any

from shotloop.daemon.core import ipc
from shotloop.daemon.core.records import Event, Record


@dataclass
class Clock:
    """The time of the present turn of the loop, and when the next is wanted."""

    now: float = 0.0
    """Monotonic seconds, for deadlines."""
    wall: float = 0.0
    """Unix seconds, for the log."""
    wake: float = math.inf

    def reached(self, time: float) -> bool:
        """Whether the time has come. If not, the loop will wake when it does."""
        if self.now < time:
            self.wake = min(self.wake, time)
        return self.now >= time


@dataclass
class Outbox:
    """The side effects of one turn. The loop commits `records` before it does the rest."""

    clock: Clock
    records: list[Record] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    alerts: list[Event] = field(default_factory=list)
    to_apparatus: list[ipc.Job | ipc.Interrupt] = field(default_factory=list)
    to_trainer: list[ipc.Withdraw | ipc.Wanted] = field(default_factory=list)
    restart_apparatus: bool = False
    save_persistent: bool = False

    def announce(self, kind: str, message: str, /, *, alert: bool = False, **data: Any) -> Event:
        """Publish an event without logging it."""
        event = Event(self.clock.wall, kind, message, data)
        self.events.append(event)
        if alert:
            self.alerts.append(event)
        return event
