"""Every message between the daemon and its three children."""

from enum import StrEnum, auto
from typing import Any

from msgspec import Struct

from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import Readings, ShotRequest, ShotResult, Values
from shotloop.daemon.core.results import Best


class Message(Struct, tag=True):
    pass


class Hello(Message):
    """A child's first message on each of its sockets."""


class Crashed(Message):
    """A child's last message: why it cannot go on."""

    message: str


# The apparatus does one job at a time, and ends each with one of `JobEnd`.


class Configure(Message):
    """The experiment file's text, and the folder that its paths start from."""

    text: str
    folder: str


class JobMessage(Message, kw_only=True):
    job: int = 0


class Connect(JobMessage):
    """Load the user's code, reach every instrument and read the knobs. This moves nothing."""

    identities: dict[str, str]
    """What the instruments must answer as, where that is known."""
    goal: RunGoal
    stage: str = ""
    afresh: bool = True
    """False between stages, where instruments that are set up stay so."""


class Fire(JobMessage):
    number: int
    values: Values
    despite_wait: bool = False
    """Fire though a `wait` interlock objects, to take the rig back to a good setting."""
    log: bytes = b""
    """The path of the run's log."""


class Move(JobMessage):
    values: Values
    until_ready: bool = False
    """Then read the `wait` interlocks."""


class MakeSafe(JobMessage):
    values: Values
    """Where the knobs with no safe value go."""
    instruments: list[str]


class Stage(JobMessage):
    """The job has reached a stage, which may take this long."""

    name: str
    seconds: float


class ReadingsTaken(JobMessage):
    readings: Readings


class Identified(JobMessage):
    identities: dict[str, str]
    starts: Values
    """Where each knob with no `start` stands."""
    at_safe: list[str]
    knob_units: dict[str, str] = {}
    reading_units: dict[str, str] = {}
    context: dict[str, float] = {}
    code: dict[str, str] = {}
    """The text of the user's files, by path."""


class Measured(JobMessage):
    result: ShotResult
    started: float
    finished: float
    context: dict[str, float] = {}
    """As it was read after the shot, for the next one."""
    code: dict[str, str] = {}
    """As in `Identified`, if a command's script had been edited for this shot."""


class Arrived(JobMessage):
    read_back: dict[str, Any]


class SafeReport(JobMessage):
    read_back: dict[str, Any] = {}
    """By instrument.quantity."""
    failures: dict[str, str] = {}
    """By instrument."""
    before: Values = {}
    """Knobs that were found away from their safe value, fit to be a later run's start."""
    hung: bool = False
    """A thread is stuck inside a driver, so the process should be replaced."""


class Failure(StrEnum):
    FAULT = auto()  # worth another try
    NOT_READY = auto()  # the user's code says so
    WAIT = auto()  # a `wait` interlock objects
    HALT = auto()  # a halting interlock has tripped
    DISTURBED = auto()  # somebody else moved a knob
    CHANGED = auto()  # an instrument's set-up no longer holds
    REPLACED = auto()  # another instrument answers at its address
    UNATTENDED = auto()  # the daemon fell silent
    INTERRUPTED = auto()


class JobFailed(JobMessage):
    failure: Failure
    stage: str
    message: str
    instrument: str = ""
    readings: Readings = {}
    moved: bool = False
    """The knobs had been sent to the job's setting."""
    fatal: bool = False
    """The process is of no further use."""


Job = Connect | Fire | Move | MakeSafe
JobEnd = Identified | Measured | Arrived | SafeReport | JobFailed

# The apparatus's guard has a socket of its own, so that no job can keep it from listening.


class Heartbeat(Message):
    """The daemon's main loop is turning. The guard answers in kind, unless it is the spare's."""

    in_charge: int = 0
    """For the spare, the id of the process that it stands behind."""


class Interrupt(JobMessage):
    pass


class WentSafe(Message):
    """The guard has stopped the job and begun the safe ramp, unasked."""

    failure: Failure
    message: str


class Disturbed(Message):
    """Between jobs, a knob was found beyond its bounds."""

    message: str


class LeftSafe(Message):
    """Since the safe values were confirmed, something has changed one of them."""

    message: str


class Reconnected(Message):
    instrument: str


class CloseDevices(Message):
    """The process is about to be killed. The guard answers in kind once they are closed."""

    patience: float
    """Seconds for which a call that is under way may be waited for."""


ToApparatus = Configure | Job
ToGuard = Heartbeat | Interrupt | CloseDevices
FromApparatus = (
    Stage
    | ReadingsTaken
    | JobEnd
    | Heartbeat
    | WentSafe
    | Disturbed
    | LeftSafe
    | Reconnected
    | CloseDevices
)

# The trainer reads the shots from the journal, and ends each round of work with `Idle`.


class Train(Message):
    """Build an optimiser for the run in this journal."""

    journal: str
    wait_for_model: bool
    cautious: bool
    """The experiment has interlocks, so box-wide scouting is off unless it is asked for."""


class Update(Message):
    """The journal has new records."""


class Withdraw(Message):
    """The daemon will never fire this proposal."""

    proposal: str


class Wanted(Message):
    """With `wait_for_model`, an external lab is asking for a shot."""

    after: int | None
    """The latest shot that was given out."""
    ahead: bool
    """It cannot tell of its pending shots before it has taken this one."""


class Stop(Message):
    pass


class TrainerMessage(Message, kw_only=True):
    run: str = ""
    epoch: int = 0


class Proposed(TrainerMessage):
    request: ShotRequest
    more_soon: bool
    """The next proposal needs no fit, and so is worth waiting for."""
    rows: int = 0
    """The rows of the log that the trainer had read."""
    supersedes: bool = False
    """Those before it were made for another context."""


class Estimate(TrainerMessage):
    best: Best | None
    rows: int
    """The rows of the log that the trainer has read."""
    seen: int
    noise: float | None = None
    scales: list[float] | None = None
    """For each column, the share of its range that is in use."""
    front: list[Best] = []
    reading_noise: dict[str, float] = {}
    """One shot's standard deviation, for each limit."""
    settled: bool = False
    """There is nothing left to gain. It is worked out only for a run that stops on it."""
    context_reads: int = 0
    """The `ContextRead` records that the trainer has read."""


class Notice(TrainerMessage):
    message: str


class Idle(TrainerMessage):
    exhausted: bool


ToTrainer = Train | Update | Withdraw | Wanted | Stop
FromTrainer = Proposed | Estimate | Notice | Idle | Crashed

# The streamer


class Stream(Message):
    """Follow the journal into the log; with `seal`, to its end, and close the log."""

    journal: str
    log: str
    seal: bool


class Opened(Message):
    log: str


class Sealed(Message):
    log: str
    written: int
    """The id of the journal's last record that it holds."""


FromStreamer = Opened | Sealed | Crashed
