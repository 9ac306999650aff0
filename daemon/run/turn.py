"""What passes between the state machine and the loop that does its I/O."""

import math
from dataclasses import dataclass, field
from typing import Any

from shotloop.daemon.core.link import Message
from shotloop.daemon.core.records import Event, Record


@dataclass
class Memory:
    """What a data folder remembers from one run to the next."""

    next_shot: int = 0
    starts: dict[str, Any] = field(default_factory=dict)
    """Where knobs stood before we made them safe."""
    queue: list[dict[str, Any]] = field(default_factory=list)
    previous: dict[str, Any] | None = None
    """The `log` and the `best` values of the last run that found a best setting."""


@dataclass
class Turn:
    """The time goes in. Actions come out, and the loop commits `records` before the rest."""

    now: float = 0.0
    """Monotonic seconds, for deadlines."""
    wall: float = 0.0
    """Unix seconds, for the log."""
    records: list[Record] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    alerts: list[Event] = field(default_factory=list)
    to_apparatus: list[Message] = field(default_factory=list)
    to_trainer: list[Message] = field(default_factory=list)
    restart_apparatus: bool = False
    save_memory: bool = False
    wake: float = math.inf

    def announce(self, kind: str, message: str, *, alert: bool = False, **data: Any) -> Event:
        event = Event(self.wall, kind, message, data)
        self.events.append(event)
        if alert:
            self.alerts.append(event)
        return event

    def reached(self, time: float) -> bool:
        """Whether the time has come. If not, the loop will wake when it does."""
        if self.now < time:
            self.wake = min(self.wake, time)
        return self.now >= time
