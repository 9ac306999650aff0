"""The states, sources and causes of a run. Their values are the words of the bus and the log."""

from enum import StrEnum, auto
from typing import NamedTuple


class State(StrEnum):
    """What the daemon is doing."""

    IDLE = auto()
    RUNNING = auto()
    PAUSING = auto()
    PAUSED = auto()
    HALTED = auto()


class Phase(StrEnum):
    """How far a run has got."""

    STARTING = auto()
    OPTIMISING = auto()
    CONFIRMING = auto()
    PARKING = auto()
    CLOSING = auto()


class ShotStatus(StrEnum):
    OK = auto()
    BAD = auto()  # the setting is to blame
    FAILED = auto()  # no cost, and the setting is not to blame


class Source(StrEnum):
    """Who chose a setting, where it was the daemon. A strategy names its own proposals."""

    START = auto()
    FALLBACK = auto()
    REPEAT = auto()
    MANUAL = auto()
    APPROACH = auto()
    REFERENCE = auto()
    RETREAT = auto()
    CONFIRM_BEST = "confirm-best"
    CONFIRM_START = "confirm-start"
    KEEP_WARM = "keep-warm"
    RECOVERY = auto()


# Shots that are logged, but neither spend the budget nor train the model.
PAUSE_SOURCES = (Source.KEEP_WARM, Source.RECOVERY)


class Basis(StrEnum):
    """What a best setting's cost rests on."""

    MODEL = auto()
    MEASURED = auto()
    CONFIRMED = auto()


class Verdict(StrEnum):
    """How the best setting compares with the start."""

    BETTER = auto()
    WORSE = auto()
    WITHIN_NOISE = auto()
    UNKNOWN = auto()


class EndCause(StrEnum):
    FINISHED = auto()
    STOPPED = auto()
    ABORTED = auto()
    INTERRUPTED = auto()


class PausePolicy(NamedTuple):
    """What a cause of a pause means for the apparatus and for the person."""

    gravity: int
    """A graver pause replaces a lighter one, never the other way round."""
    advice: str
    makes_safe: bool = False
    """The pause may last until somebody comes in, so the safe values are applied."""
    interrupts: bool = False
    """A shot that is under way is cut short."""
    ends_by_itself: bool = False


class PauseCause(StrEnum):
    SILENCE = auto()
    COLLAPSE = auto()
    USER = auto()
    DISTURBED = auto()
    STORAGE = auto()
    TRAINER = auto()
    FAILURE = auto()
    STUCK = auto()
    LOST = auto()
    RESTART = auto()
    INTERLOCK = auto()

    @property
    def policy(self) -> PausePolicy:
        return _POLICIES[self]


def _fault(gravity: int, advice: str, *, interrupts: bool = True) -> PausePolicy:
    return PausePolicy(gravity, f"{advice}, then resume.", makes_safe=True, interrupts=interrupts)


_POLICIES = {
    PauseCause.SILENCE: PausePolicy(
        0, "Check the lab's sequencer; the run goes on when it is back.", ends_by_itself=True
    ),
    PauseCause.COLLAPSE: PausePolicy(
        1, "Find out why the signal has gone; the run goes on when it is back.", ends_by_itself=True
    ),
    PauseCause.USER: PausePolicy(2, "Resume to carry on, or stop to end the run."),
    PauseCause.DISTURBED: PausePolicy(
        3, "Find out who moved the knob. Resuming moves it again; aborting makes things safe."
    ),
    PauseCause.STORAGE: _fault(4, "Make room in the data folder or mend it", interrupts=False),
    PauseCause.TRAINER: _fault(4, "Mend the trainer or set another strategy", interrupts=False),
    PauseCause.FAILURE: _fault(4, "Mend what failed"),
    PauseCause.STUCK: _fault(4, "Check the detector"),
    PauseCause.LOST: _fault(4, "Bring the signal back"),
    PauseCause.RESTART: _fault(4, "Check the apparatus"),
    PauseCause.INTERLOCK: _fault(5, "Find out why the interlock tripped"),
}
