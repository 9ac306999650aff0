"""The records of a run. The journal holds all of them; the log holds the first four."""

import math
import platform
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from numpy.typing import NDArray

from shotloop.daemon.core.enums import EndCause, PauseCause, ShotStatus
from shotloop.daemon.core.results import Measures as Measures
from shotloop.daemon.core.results import RunResult
from shotloop.daemon.core.results import Values as Values
from shotloop.daemon.core.settings import RunSettings as RunSettings

Reading = float | str | NDArray[Any]
# Each value is a `Reading`; msgspec cannot decode a union that has an array in it.
Readings = dict[str, Any]

MAX_READINGS = 1000
MAX_TEXT = 4096
MAX_TRACE_POINTS = 50_000_000
# Models learn from a row of so many numbers. A longer one is a trace.
LONGEST_ROW = 256
# A trace from an instrument is logged with these further readings, as NAME.start and so on.
TRACE_PARTS = ("start", "interval", "clipped")


@cache
def package_versions() -> dict[str, str]:
    from importlib.metadata import version

    packages = ("shotloop", "numpy", "scipy", "torch", "h5py", "pyvisa", "pyvisa-py", "pyzmq")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


@dataclass(frozen=True)
class Code:
    """The user's own files, as they were loaded."""

    first_shot: int
    files: dict[str, str]
    """Their text, by path."""


@dataclass
class Header:
    """What a run is about. The latest one holds."""

    name: str
    parameters: dict[str, dict[str, Any]]
    """Each parameter's keys, as in the experiment file."""
    created: float
    constraints: list[str] = field(default_factory=list)
    experiment: str = ""
    """The text of the experiment file."""
    seed: int = 0
    objective: dict[str, str] = field(default_factory=dict)
    """What gives the cost: `minimize`, `maximize` or `function`."""
    reading_units: dict[str, str] = field(default_factory=dict)
    instruments: dict[str, str] = field(default_factory=dict)
    """Each instrument's identity."""
    simulation: dict[str, Any] | None = None
    origin: str = ""
    """For an imported or replayed log, the file that it came from."""
    versions: dict[str, str] = field(default_factory=package_versions)
    trade_off: dict[str, str] = field(default_factory=dict)
    """With several objectives, "maximize" or "minimize" for each. The first gives the cost."""
    limits: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each limit's keys, by its reading or formula."""
    context: list[str] = field(default_factory=list)
    """The readings that are context."""
    code: list[Code] = field(default_factory=list)
    """Each version that took shots, oldest first."""
    stage: str = ""
    continues: str = ""
    """For a hold whose log was full, that log's name."""
    spent_before: int = 0
    elapsed_before: float = 0.0
    """The shots and seconds of the run that its earlier logs hold."""


@dataclass
class Shot:
    """One row of the log."""

    number: int
    values: Values
    cost: float = math.nan
    uncertainty: float = math.nan
    status: ShotStatus = ShotStatus.OK
    source: str = ""
    started: float = math.nan
    finished: float = math.nan
    seen: int = 0
    """How many results the proposer's model had seen."""
    note: str = ""
    readings: Readings = field(default_factory=dict)
    measures: Measures = field(default_factory=dict)
    """What each limit and each objective of a trade-off came to. A log has only the readings."""
    crossed: str = ""
    """In words, the limits on every shot that it is beyond, by more than noise."""


@dataclass
class Attempt:
    """A try at a shot that gave no result."""

    number: int
    values: Values
    started: float
    finished: float
    stage: str
    message: str
    instrument: str = ""
    readings: Readings = field(default_factory=dict)


@dataclass
class Event:
    """A notice for people and subscribers. No decision of a run rests on one."""

    time: float
    kind: str
    message: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ShotResult:
    """The fields of a `Shot` that the apparatus or an external lab gives."""

    status: ShotStatus
    cost: float = math.nan
    uncertainty: float = math.nan
    note: str = ""
    readings: Readings = field(default_factory=dict)
    unstored: str = ""
    """What was wrong with the readings that are left out."""
    measures: Measures = field(default_factory=dict)


@dataclass(frozen=True)
class ShotRequest:
    """A setting that is to be fired."""

    values: Values
    source: str
    seen: int = 0
    proposal: str | None = None
    """The trainer's name for it."""
    failures: int = 0
    trips: int = 0
    """How often it has tripped a `wait` interlock."""


@dataclass(frozen=True)
class ShotIssued:
    """A shot with no result yet. It is committed before the apparatus or a lab hears of it."""

    number: int
    request: ShotRequest
    started: float
    ask_id: Any = None
    """The `id` of the `ask` that it answered."""
    context: dict[str, float] = field(default_factory=dict)
    """What that `ask` gave."""
    readings: Readings = field(default_factory=dict)
    """Those that await the cost function."""


@dataclass(frozen=True)
class EarlierShots:
    """Those of a full log that an external lab may still tell of, late or again."""

    overdue: list[ShotIssued]
    told: dict[int, tuple[ShotStatus | None, float | None, Values]]
    """Each one's status and cost, and the values that its goal needs."""


@dataclass(frozen=True)
class ContextRead:
    """The present value of some of the context. Proposals are for the latest."""

    values: dict[str, float]
    asked: bool = False
    """It came with an `ask`."""


@dataclass(frozen=True)
class Queued:
    """A retake, a repeat or a manual shot waits its turn."""

    request: ShotRequest
    first: bool = False


@dataclass(frozen=True)
class Cancelled:
    """A queued request will not be fired."""

    request: ShotRequest


@dataclass(frozen=True)
class ReadingsKept:
    """Keeps a shot's readings safe while a slow cost function works on them."""

    number: int
    readings: Readings


@dataclass(frozen=True)
class Position:
    """Where the rig is, which is what `max_step` counts from."""

    sent: Values | None = None
    fired: Values | None = None
    unsure: bool = False
    """The last attempt gave no result, so the rig is at `sent` or still at `fired`."""


@dataclass(frozen=True)
class Connected:
    """The apparatus has been reached, so every parameter's start is known."""


@dataclass(frozen=True)
class Paused:
    cause: PauseCause
    reason: str
    settled: bool = True
    """False while a shot from before the pause is still under way."""


@dataclass(frozen=True)
class Resumed:
    pass


@dataclass(frozen=True)
class StopRequested:
    """A person asked for the confirmation, and then the end."""


@dataclass(frozen=True)
class ConfirmationBegun:
    reason: str
    best: Values
    start: Values
    repeats: int
    noise: float | None = None
    """One shot's standard deviation, by the model."""
    expected: Measures = field(default_factory=dict)
    """What the model expects of each limit at the best setting, with this confidence in all."""
    confidence: float | None = None
    reading_noise: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ConfirmationDropped:
    """Steering has reopened the search, or ruled out the setting that was being confirmed."""


@dataclass(frozen=True)
class ClockJumped:
    """The computer's clock was set. That is no time of the run's."""

    seconds: float


@dataclass(frozen=True)
class Ending:
    cause: EndCause
    reason: str


Record = (
    Header
    | Shot
    | Attempt
    | Event
    | ShotIssued
    | EarlierShots
    | ContextRead
    | Queued
    | Cancelled
    | ReadingsKept
    | Position
    | RunSettings
    | Connected
    | Paused
    | Resumed
    | StopRequested
    | ConfirmationBegun
    | ConfirmationDropped
    | ClockJumped
    | Ending
    | RunResult
)
