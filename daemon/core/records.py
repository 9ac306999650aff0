"""The records of a run. The journal holds all of them; the log holds the first four."""

import math
import platform
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from shotloop.optimizer import Space

Values = dict[str, Any]
Reading = float | str | NDArray[np.float64]

MAX_READINGS = 1000
MAX_TEXT = 4096
MAX_TRACE_POINTS = 50_000_000

# Shots fired during a pause. They are logged, but neither spend the budget nor teach the model.
PAUSE_SOURCES = ("keep-warm", "recovery")


@cache
def package_versions() -> dict[str, str]:
    from importlib.metadata import version

    packages = ("shotloop", "numpy", "scipy", "torch", "h5py", "pyvisa", "pyvisa-py", "pyzmq")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


@dataclass
class Header:
    name: str
    parameters: dict[str, dict[str, Any]]
    """Each parameter's keys, as in the experiment file."""
    created: float
    constraints: list[str] = field(default_factory=list)
    experiment: str = ""
    """The text of the experiment file."""
    fingerprint: str = ""
    seed: int = 0
    objective: dict[str, str] = field(default_factory=dict)
    reading_units: dict[str, str] = field(default_factory=dict)
    instruments: dict[str, str] = field(default_factory=dict)
    """Each instrument's identity."""
    simulation: dict[str, Any] | None = None
    origin: str = ""
    """For an imported or replayed log, the file that it came from."""
    versions: dict[str, str] = field(default_factory=package_versions)


@dataclass
class Shot:
    number: int
    values: Values
    cost: float = math.nan
    uncertainty: float = math.nan
    status: str = "ok"
    """ok, bad (the setting is bad) and failed (no cost, and the setting is not to blame)."""
    source: str = ""
    started: float = math.nan
    finished: float = math.nan
    seen: int = 0
    """How many results the proposer's model had seen."""
    note: str = ""
    readings: dict[str, Reading] = field(default_factory=dict)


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
    readings: dict[str, Reading] = field(default_factory=dict)


@dataclass
class Event:
    time: float
    kind: str
    message: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass
class Setting:
    """Committed before the apparatus, or an external lab, hears of a shot."""

    number: int
    values: Values
    source: str
    started: float
    seen: int = 0
    proposal: str | None = None


@dataclass
class Readings:
    """Keeps a shot's readings safe while a slow cost function works on them."""

    number: int
    readings: dict[str, Reading]


@dataclass
class Steering:
    """The choices in force within the experiment file's limits. The latest one holds."""

    strategy: str
    options: dict[str, Any]
    stop: dict[str, Any]
    bounds: dict[str, list[Any]] = field(default_factory=dict)
    frozen: Values = field(default_factory=dict)
    discarded: list[list[int]] = field(default_factory=list)
    """Spans of shot numbers, ends included, that the model must not learn from."""
    warm_start: list[str] = field(default_factory=list)
    epoch: int = 0
    """Rises whenever the model must be rebuilt, which voids the proposals that are waiting."""

    def narrow(self, space: "Space") -> "Space":
        """Raises ValueError if the choices go beyond the space's own limits."""
        return space.narrowed({name: (a, b) for name, (a, b) in self.bounds.items()}, self.frozen)

    def teaches(self, shot: Shot) -> bool:
        return (
            shot.status != "failed"
            and shot.source not in PAUSE_SOURCES
            and not any(first <= shot.number <= last for first, last in self.discarded)
        )


Record = Header | Shot | Attempt | Event | Setting | Readings | Steering
