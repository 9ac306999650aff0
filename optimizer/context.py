"""Readings that matter but cannot be set, such as the room's temperature."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterable, Mapping

from .space import is_number, suggestion

_MOST = 16
_HUGE = 1e30
_STRATEGIES = ("auto", "hold", "grid", "random")  # the last two use it for `best` alone


class Context:
    """The names of a run's context, and the check of each shot's readings."""

    def __init__(self, names: Iterable[str], strategy: str) -> None:
        listed = isinstance(names, Iterable) and not isinstance(names, str)
        self.names = tuple(names) if listed else ()
        named = listed and all(isinstance(name, str) for name in self.names)
        if not named or not len(set(self.names)) == len(self.names) <= _MOST:
            raise ValueError(
                f"context must be a list of at most {_MOST} different names, such as ['room'],"
                f" not {reprlib.repr(names)}"
            )
        if self.names and strategy not in _STRATEGIES:
            raise ValueError(
                f"strategy {strategy} cannot use context; leave it out, or use auto or hold"
            )

    def readings(self, given: object, optional: bool = False) -> tuple[float, ...]:
        """In the order of the names, with NaN for one that could not be read."""
        if given is None:
            given = dict.fromkeys(self.names if optional else ())
        if not isinstance(given, Mapping):
            raise ValueError(f"context must map names to numbers, not be {reprlib.repr(given)}")
        for name, value in given.items():
            if name not in self.names:
                raise ValueError(
                    f"there is no context {reprlib.repr(name)}{suggestion(name, self.names)};"
                    " name each reading in Optimizer(..., context=[...])"
                )
            unread = value is None or (isinstance(value, float) and math.isnan(value))
            if not unread and not (is_number(value) and abs(value) < _HUGE):
                raise ValueError(
                    f"context {name} must be a number below {_HUGE:g} in size, or None if it"
                    f" could not be read, not {reprlib.repr(value)}"
                )
        if missing := [name for name in self.names if name not in given]:
            raise ValueError(
                f"context {missing[0]} is missing; give its reading, or None if there is none"
            )
        return tuple(math.nan if given[name] is None else float(given[name]) for name in self.names)
