"""What a shot gave, whichever kind of apparatus took it."""

import math
import numbers
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

from shotloop.daemon.config.experiment import ObjectiveSpec
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.records import MAX_READINGS, MAX_TEXT, MAX_TRACE_POINTS, Reading, Values
from shotloop.daemon.core.schema import checked_name
from shotloop.drivers import Trace

# Beyond this a cost stands for infinity, and its square would overflow.
LARGEST_COST = 1e150

# Takes one shot, given its number and setting. It returns what a shot function may: see `absorb`.
Acquire = Callable[[int, Values], Any]


class ShotFault(Exception):
    """The attempt failed, for a reason that the message gives in full."""


@dataclass
class Outcome:
    cost: Any = None
    uncertainty: Any = None
    bad: bool = False
    retake: bool = False
    note: str = ""
    readings: dict[str, Any] = field(default_factory=dict)

    def absorb(self, returned: Any) -> None:
        """Take in a cost, (cost, uncertainty), None for a bad shot, or a dict.

        A dict may hold cost, uncertainty, bad and retake; its other keys are readings.
        """
        if returned is None:
            returned = {"bad": True}
        elif isinstance(returned, tuple) and len(returned) == 2:
            returned = {"cost": returned[0], "uncertainty": returned[1]}
        elif not isinstance(returned, Mapping):
            returned = {"cost": returned}
        keys = dict(returned)
        self.cost = keys.pop("cost", self.cost)
        self.uncertainty = keys.pop("uncertainty", self.uncertainty)
        self.bad |= bool(keys.pop("bad", False))
        self.retake |= bool(keys.pop("retake", False))
        self.readings |= keys

    def conclude(self, objective: ObjectiveSpec) -> None:
        """Settle the cost: the objective's reading if it names one, or else the cost given.

        Raises ValueError if there is no cost that makes sense.
        """
        if self.bad or self.retake:
            return
        if self.uncertainty is not None:
            self.uncertainty = _number("the uncertainty", self.uncertainty)
            if self.uncertainty < 0:
                raise ValueError(f"the uncertainty cannot be negative, as {self.uncertainty} is")
        if (name := objective.reading) and (name in self.readings or self.cost is None):
            if name not in self.readings:
                raise ValueError(
                    f"the objective {name!r} is not a reading; {suggest(name, self.readings)}"
                )
            value = _number(f"the reading {name!r}", self.readings[name])
            self.cost = -value if objective.maximize else value
        if self.cost is None:
            raise ValueError("the shot gave no cost; give one, or mark the shot as bad")
        self.cost = _number("the cost", self.cost)
        self.bad = not abs(self.cost) < LARGEST_COST

    def result(self, *, failed: bool = False) -> dict[str, Any]:
        """The fields of the shot's record, once it is concluded or has failed to be."""
        status = "failed" if failed else "bad" if self.bad else "ok"
        stated = self.uncertainty if status == "ok" else None
        readings, problems = storable(self.readings)
        return {
            "status": status,
            "cost": self.cost if status == "ok" else math.nan,
            "uncertainty": stated if stated is not None and math.isfinite(stated) else math.nan,
            "readings": readings,
            "note": "; ".join(filter(None, [self.note, problems])),
        }


def storable(readings: Mapping[str, Any]) -> tuple[dict[str, Reading], str]:
    """The readings as the log holds them, and what was wrong with any that it cannot hold."""
    kept: dict[str, Reading] = {}
    problems = []
    for name, value in readings.items():
        try:
            if len(kept) >= MAX_READINGS:
                return kept, f"a shot may have at most {MAX_READINGS} readings"
            kept[checked_name(str(name))] = _reading(value)
        except (TypeError, ValueError, OverflowError) as error:
            problems.append(f"the reading {reprlib.repr(name)} cannot be logged: {error}")
        else:
            if isinstance(value, Trace):
                for part in ("start", "interval", "clipped"):
                    kept[f"{name}.{part}"] = float(getattr(value, part))
    return kept, "; ".join(problems)


def _reading(value: Any) -> Reading:
    if isinstance(value, str | PurePath):
        if len(text := str(value)) > MAX_TEXT:
            raise ValueError(f"a text may have {MAX_TEXT} characters, not {len(text)}")
        return text
    if not isinstance(value, list) and np.iscomplexobj(value):
        raise ValueError("it is complex; give its real and imaginary parts as two readings")
    array = np.asarray(value, dtype=float)
    if array.ndim > 1 or array.size > MAX_TRACE_POINTS:
        raise ValueError(
            f"its shape is {array.shape}, and a trace is one row of up to {MAX_TRACE_POINTS} "
            "points; save an image to a file and give its path"
        )
    return array if array.ndim else float(array)


def _number(what: str, value: Any) -> float:
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise ValueError(f"{what} should be a number, not {reprlib.repr(value)}")
    return float(value)
