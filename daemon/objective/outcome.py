"""What a shot gave, whichever kind of apparatus took it."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

from shotloop.daemon.core.records import (
    MAX_READINGS,
    MAX_TEXT,
    MAX_TRACE_POINTS,
    TRACE_PARTS,
    Reading,
    Values,
)
from shotloop.daemon.core.schema import checked_name
from shotloop.drivers import Trace

MAX_AXES = 8
# SQLite holds up to a thousand million bytes in a row.
MAX_SHOT_BYTES = 900_000_000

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
    problems, size = [], 0
    for name, value in readings.items():
        try:
            if len(kept) >= MAX_READINGS:
                return kept, f"a shot may have at most {MAX_READINGS} readings"
            reading = _reading(value)
            if (size := size + getattr(reading, "nbytes", 0)) > MAX_SHOT_BYTES:
                raise ValueError(f"the arrays of one shot may have {MAX_SHOT_BYTES} bytes in all")
            kept[checked_name(str(name))] = reading
        except (TypeError, ValueError, OverflowError) as error:
            problems.append(f"the reading {reprlib.repr(name)} cannot be logged: {error}")
        else:
            if isinstance(value, Trace):
                for part in TRACE_PARTS:
                    kept[f"{name}.{part}"] = float(getattr(value, part))
    return kept, "; ".join(problems)


def unmasked(value: Any) -> Any:
    """Masked points as NaN: numpy's conversions would use the numbers beneath the mask."""
    is_masked = hasattr(value, "mask") and np.ma.is_masked(value)  # numpy.ma is slow to import
    return value.astype(float).filled(np.nan) if is_masked else value


def _reading(value: Any) -> Reading:
    if type(value) is float:
        return value
    if isinstance(value, str | PurePath):
        if len(text := str(value)) > MAX_TEXT:
            raise ValueError(f"a text may have {MAX_TEXT} characters, not {len(text)}")
        return text
    if np.iscomplexobj(array := np.asarray(unmasked(value))):
        raise ValueError("it is complex; give its real and imaginary parts as two readings")
    if array.size > MAX_TRACE_POINTS or array.ndim > MAX_AXES:
        limits = f"up to {MAX_TRACE_POINTS} points on up to {MAX_AXES} axes"
        raise ValueError(f"its shape is {array.shape}, and an array may have {limits}")
    # An image keeps its type.
    if array.ndim > 1 and array.dtype.kind in "biuf":
        return array
    array = array.astype(float, copy=False)
    return array if array.ndim else float(array)
