"""What a shot gave, whichever kind of apparatus took it."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

from shotloop.daemon.core.records import MAX_READINGS, MAX_TEXT, MAX_TRACE_POINTS, Reading, Values
from shotloop.daemon.core.schema import checked_name
from shotloop.drivers import Trace

# Takes one shot, given its number and setting. It returns what a shot function may: see `absorb`.
Acquire = Callable[[int, Values], Any]


class ShotFault(Exception):
    """The attempt failed, for a reason that the message gives in full."""


@dataclass
class Outcome:
    """What a shot has given so far, as the user's code or lab gave it."""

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
