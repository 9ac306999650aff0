"""One thing that an instrument can set, read or do, and its spelling on the wire."""

import difflib
import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from shotloop.drivers import scpi
from shotloop.drivers.errors import TransportError
from shotloop.drivers.signals import Curve, Trace

# A value of the kind "any" is passed on as it is. Only a Python device has such.
Kind = Literal["number", "integer", "switch", "text", "trace", "waveform", "action", "array", "any"]
KINDS: tuple[str, ...] = get_args(Kind)

_PLACEHOLDER = re.compile(r"\{value(?::([^{}]*))?\}")
# Anything else could end the command, close a string, or add an argument or a binary block.
_PLAIN_TEXT = re.compile(r"[A-Za-z0-9 _.:+\-/()@%=<>\[\]]*")


@dataclass(frozen=True)
class Quantity:
    """A row of a driver's table.

    `get` is a query or a function `(driver) -> value`. `set` is a command in which `{value}`
    stands for the value, or a function `(driver, value)`; an action's takes no value.
    """

    kind: Kind = "number"
    get: str | Callable[..., Any] | None = None
    set: str | Callable[..., Any] | None = None
    units: str = ""
    min: float | None = None
    max: float | None = None
    choices: Sequence[Any] | None = None
    tolerance: float | None = None  # how far a read-back may differ; 0.1% if not given
    words: Sequence[str] = ("0", "1")  # a switch's off and on
    reply: str | None = None  # a regular expression whose first group is the value
    interval: float = 1.0  # seconds between the samples of a trace that comes as a list
    armed: bool = False  # it can be read only after `Driver.arm` and a trigger
    period: float | None = None  # values this far apart are the same, as with a phase
    changes: Sequence[str] = ()  # the other quantities that setting it overrules
    shape: Sequence[int] | None = None  # of an array that comes as a list
    needs_arguments: bool = False  # an action that only a shot function can do

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is not a kind of quantity; use {', '.join(KINDS)}")
        if self.kind == "action" and (self.set is None or self.get is not None):
            raise ValueError("an action needs its command in `set`, and has no `get`")
        if self.kind == "trace" and self.set is not None:
            raise ValueError("a trace can only be read; use the kind 'waveform' to send one")
        if self.get is None and self.set is None:
            raise ValueError("a quantity needs a `get` query, a `set` command or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) must not be above max ({self.max:g})")
        are_text = {isinstance(choice, str) for choice in self.choices or ()}
        if self.kind != "any" and are_text - {self.kind == "text"}:
            raise ValueError(f"the choices must be {'text' if self.kind == 'text' else 'numbers'}")
        if len(self.words) != 2:
            raise ValueError("`words` must be two: the one for off, then the one for on")
        if isinstance(self.set, str):
            self._check_template(self.set)
        if self.reply is not None:
            self._check_reply_pattern(self.reply)

    @property
    def readable(self) -> bool:
        return self.get is not None

    @property
    def writable(self) -> bool:
        """Whether it takes a value. An action does not: it is done with `Driver.do`."""
        return self.set is not None and self.kind != "action"

    def check(self, value: Any) -> Any:
        """Return the value in this quantity's own type, or raise ValueError. Nothing is clipped."""
        if not self.writable:
            raise ValueError(
                "it is an action and takes no value" if self.kind == "action" else "it is read-only"
            )
        if self.kind in ("any", "array") and self.min is None and self.max is None:
            return value
        if self.kind == "switch":
            if not isinstance(value, Real | np.bool_) or value not in (0, 1):
                raise ValueError(f"{value!r} is not true or false")
            return bool(value)
        if self.kind == "text":
            return self._check_text(value)
        if self.kind == "waveform" and isinstance(value, Curve):
            self._check_number(value.values.min())
            self._check_number(value.values.max())
            return value
        return self._check_number(value)

    def command(self, value: Any) -> str:
        """The `set` template, filled with a value that has passed `check`."""
        assert isinstance(self.set, str)
        if self.kind == "switch":
            value = self.words[value]
        items = value.values.tolist() if isinstance(value, Curve) else [value]
        # With no format given, a float is written with every digit that it has.
        return _PLACEHOLDER.sub(
            lambda found: ",".join(format(item, found[1] or "") for item in items), self.set
        )

    def extract(self, reply: str) -> str:
        """The part of a reply that spells the value."""
        if self.reply is None:
            return reply
        found = re.search(self.reply, reply)
        if found is None:
            raise TransportError(f"the reply {reply[:60]!r} does not match {self.reply!r}")
        return (found[1] or "").strip()

    def parse(self, reply: str) -> Any:
        """The value in a reply to the `get` query."""
        reply = self.extract(reply)
        match self.kind:
            case "text":
                return reply.strip('"')
            case "switch":
                return scpi.parse_switch(reply, self.words)
            case "integer":
                return scpi.parse_integer(reply)
            case "trace" | "waveform":
                return Trace(np.array(scpi.parse_numbers(reply)), interval=self.interval)
            case "array":
                numbers = np.array(scpi.parse_numbers(reply))
                if self.shape and numbers.size != math.prod(self.shape):
                    raise TransportError(f"{numbers.size} numbers came for the shape {self.shape}")
                return numbers.reshape(self.shape or -1)
        return scpi.parse_number(reply)

    def agrees(self, wanted: Any, read_back: Any) -> bool:
        """Whether a read-back shows that the instrument took the wanted value."""
        if self.kind == "text":
            named = [self._choice(str(word)) for word in (wanted, read_back)]
            return (
                named[0] == named[1] if all(named) else scpi.same_word(str(wanted), str(read_back))
            )
        if self.kind == "switch":
            return bool(wanted) == bool(read_back)
        wanted = np.asarray(wanted.values if isinstance(wanted, Curve) else wanted, dtype=float)
        if wanted.ndim and wanted.shape != np.shape(read_back):
            return False
        tolerance = self.tolerance
        if tolerance is None:
            # At zero, where a share of the value is nothing, go by a tenth of the range.
            scale = np.abs(wanted).max() or 0.1 * abs((self.max or 0) - (self.min or 0))
            tolerance = 0 if self.kind == "integer" else 1e-3 * scale
        if self.period is not None:
            read_back = read_back + self.period * np.round((wanted - read_back) / self.period)
        return bool((np.abs(read_back - wanted) <= tolerance + 1e-12 * np.abs(wanted)).all())

    def _check_number(self, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not _is_finite(value):
            raise ValueError(f"{value!r:.60} is not a finite number")
        number = float(value)
        if self.kind == "integer" and not number.is_integer():
            raise ValueError(f"{self._show(number)} is not a whole number")
        if self.min is not None and number < self.min:
            raise ValueError(f"{self._show(number)} is below the minimum of {self._show(self.min)}")
        if self.max is not None and number > self.max:
            raise ValueError(f"{self._show(number)} is above the maximum of {self._show(self.max)}")
        if self.choices is not None:
            allowed = [choice for choice in self.choices if math.isclose(choice, number)]
            if not allowed:
                listed = ", ".join(f"{choice:g}" for choice in self.choices)
                raise ValueError(f"{self._show(number)} is not one of {listed}")
            number = float(allowed[0])
        return int(number) if self.kind == "integer" else number

    def _check_text(self, value: Any) -> str:
        if not isinstance(value, str):
            raise ValueError(f"{value!r} is not text")
        if self.choices is not None:
            if (choice := self._choice(value)) is None:
                raise ValueError(f"{value!r} is not one of {', '.join(self.choices)}")
            value = choice
        if not _PLAIN_TEXT.fullmatch(value):
            raise ValueError(
                f"{value!r} could be taken for a command; text may hold only letters, digits, "
                "spaces and _ . : + - / ( ) @ % = < > [ ]"
            )
        return str(value)

    def _choice(self, word: str) -> str | None:
        """The choice that is spelt so or, failing that, may be shortened so."""
        choices: Sequence[str] = self.choices or ()
        spelt = [choice for choice in choices if word.upper() == choice.upper()]
        shortened = [choice for choice in choices if word.upper() in scpi.spellings(choice)]
        return next(iter(spelt + shortened), None)

    def _check_template(self, template: str) -> None:
        if self.kind == "action":
            if _PLACEHOLDER.search(template):
                raise ValueError(f"{template!r} is an action's command and cannot take {{value}}")
            return
        if not _PLACEHOLDER.search(template):
            raise ValueError(f"the command {template!r} must say where the value goes: {{value}}")
        try:
            self.command({"text": "", "integer": 0, "switch": False}.get(self.kind, 0.0))
        except ValueError as error:
            raise ValueError(f"the format in {template!r} does not fit: {error}") from None

    @staticmethod
    def _check_reply_pattern(pattern: str) -> None:
        try:
            groups = re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        if not groups:
            raise ValueError(f"{pattern!r} needs brackets around the part that is the value")

    def _show(self, number: float) -> str:
        return f"{number:.15g} {self.units}".rstrip()


def _is_finite(number: Any) -> bool:
    """Unlike math.isfinite, it does not raise for a huge whole number."""
    return bool(abs(number) <= sys.float_info.max)


def setting(header: str, kind: Kind = "number", **details: Any) -> Quantity:
    """The usual SCPI pair: `HEADER value` sets it and `HEADER?` reads it."""
    return Quantity(kind, get=f"{header}?", set=f"{header} {{value}}", **details)


def channels(
    numbers: Sequence[int], table: Callable[[int], dict[str, Quantity]]
) -> dict[str, Quantity]:
    """One channel's table, repeated under the names `ch1.`, `ch2.` and so on."""
    return {
        f"ch{n}.{name}": replace(row, changes=tuple(f"ch{n}.{other}" for other in row.changes))
        for n in numbers
        for name, row in table(n).items()
    }


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name."""
    names = list(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; there are {', '.join(names[:40])}"
