"""What a data folder remembers from one run to the next. It is stored as memory.json."""

from dataclasses import dataclass, field
from typing import Any

from shotloop.daemon.core.records import Measures, Paused, Position, Values
from shotloop.daemon.core.results import RunResult


@dataclass(frozen=True)
class PreviousBest:
    log: str
    best: Values
    readings: Measures = field(default_factory=dict)


@dataclass
class LatestRun:
    log: str
    fingerprint: str
    """Of its experiment file, since two experiments may share a folder."""
    result: RunResult | None = None
    is_open: bool = True
    """Its journal must still exist."""


@dataclass(frozen=True)
class NextRun:
    """A run that follows the latest at once: its next stage, or what takes a hold's place."""

    plan: dict[str, Any]
    logs: dict[str, str] = field(default_factory=dict)
    """Of the stages that are done, by name."""
    pause: Paused | None = None
    """It begins with this pause, as something has happened that a person should see first."""


@dataclass(frozen=True)
class Tuned:
    """What the best setting gave when it was last searched for."""

    fingerprint: str
    cost: float


@dataclass
class PersistentState:
    """The state that outlasts a run's journal. A new field needs a default."""

    next_shot: int = 0
    starts: Values = field(default_factory=dict)
    """Where knobs stood before we made them safe."""
    queue: list[dict[str, Any]] = field(default_factory=list)
    follows_queue: bool = True
    """A queue that was left behind, or cut short, waits for a person to start it."""
    previous: PreviousBest | None = None
    """Of the last run that found a best setting."""
    latest: LatestRun | None = None
    position: Position = field(default_factory=Position)
    """Where the last run left the knobs that no instrument of ours drives."""
    next_run: NextRun | None = None
    pauses_next: bool = False
    """A person said `pause` between two runs."""
    stopped: str = ""
    """The log of the last run that a person ended, which no stage follows."""
    tuned: dict[str, Tuned] = field(default_factory=dict)
    """By experiment and stage."""
