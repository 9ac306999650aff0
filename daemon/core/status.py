"""The reply to `status`: the one source for the terminal, the dashboard and other programs."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from shotloop.daemon.core.enums import EndCause, PauseCause, Phase, State
from shotloop.daemon.core.records import RunSettings
from shotloop.daemon.core.results import Best, FinalState, RunResult, Values


class Safety(StrEnum):
    UNTOUCHED = auto()  # this daemon has moved nothing
    LIVE = auto()  # at a working setting
    GOING_SAFE = auto()
    SAFE = auto()
    UNSAFE = auto()  # the safe values were wanted, and could not be confirmed
    LEFT = auto()  # there are no safe values to apply


class ProcessState(StrEnum):
    STARTING = auto()
    READY = auto()
    BEHIND = auto()
    STOPPED = auto()
    RESTARTING = auto()


@dataclass(frozen=True)
class ApparatusStatus:
    """Where the knobs are, and whether that is safe."""

    state: Safety
    message: str
    values: Values | None = None
    """The setting that the knobs were last sent to."""


@dataclass(frozen=True)
class InstrumentStatus:
    identity: str | None
    faults: int
    last_fault: str | None
    responding: bool
    """False from a fault of its own until it next does what it is asked."""


@dataclass(frozen=True)
class TrainerStatus:
    state: ProcessState
    pid: int | None
    restarts: int
    seen: int
    error: str | None
    """Why it could not work, until it does again."""


@dataclass(kw_only=True)
class Status:
    """What the daemon is doing. Times are Unix seconds."""

    state: State
    name: str
    kind: str
    apparatus: ApparatusStatus
    log: str | None = None
    stage: str | None = None
    phase: Phase | None = None
    cause: PauseCause | EndCause | None = None
    reason: str | None = None
    advice: str | None = None
    waiting_for: str | None = None
    stop_requested: bool = False
    since: float | None = None
    last_shot: float | None = None
    shots: int = 0
    spent: int = 0
    pending: int = 0
    bad: int = 0
    failed: int = 0
    fallbacks: int = 0
    budget: int | None = None
    elapsed: float | None = None
    remaining: float | None = None
    seconds_per_shot: float | None = None
    best: Best | None = None
    result: RunResult | None = None
    parked: FinalState | None = None
    steering: RunSettings | None = None
    queue: list[dict[str, Any]] = field(default_factory=list)
    instruments: dict[str, InstrumentStatus] = field(default_factory=dict)
    trainer: TrainerStatus | None = None
    processes: dict[str, int | None] = field(default_factory=dict)
    storage_error: str | None = None
    sequence: int = 0
