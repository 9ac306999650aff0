"""The table that says how a shot is taken."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from shotloop.daemon.config.instruments import ReadingSpec, split_reference
from shotloop.daemon.core.schema import Count, Model, Name, NonNegative, Positive

Command = str | Annotated[list[str], Field(min_length=1)]


class ExchangeSpec(Model):
    """M-LOOP's exchange files."""

    input: str = "exp_input.txt"
    """The file that we write each setting to, .txt or .mat."""
    output: str = "exp_output.txt"
    """The file that the experiment answers in."""
    poll: Positive = 0.01
    """Seconds between looks for the answer."""


class ShotSpec(Model):
    external: bool = False
    """The lab's own sequencer takes the shots, with `ask` and `tell`."""
    function: str | None = None
    """A Python function that takes the shot, as file.py:name."""
    command: Command | None = None
    """A program that takes the shot. It is run without a shell."""
    arguments: Literal["direct", "named"] = "direct"
    """How `command` gets the setting: as bare values, or as --name value."""
    files: ExchangeSpec | None = None
    """Take shots through M-LOOP's exchange files."""
    settle: NonNegative = 0.0
    """Seconds to wait after the knobs are set."""
    trigger: str | list[str] = []
    """Actions to send, in order, as instrument.action."""
    read: dict[Name, str | ReadingSpec] = {}
    """The readings to take, each as instrument.quantity."""
    timeout: Annotated[float, Field(gt=0)] | None = None
    """Seconds that a shot may take, beyond ramps and settling; inf for no deadline."""
    retries: Annotated[int, Field(ge=0, le=100)] = 2
    """Further attempts at a setting after a fault."""
    max_failures: Count = 3
    """The run pauses after this many failed shots in a row."""
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """Shots at each setting."""
    period: Positive | None = None
    """Start shots at this fixed interval, in seconds."""
    keep_warm: Positive | None = None
    """While paused, fire the best setting at this interval, in seconds."""

    @property
    def kinds(self) -> list[str]:
        return [key for key in ("external", "function", "command", "files") if getattr(self, key)]

    @property
    def kind(self) -> str:
        return next(iter(self.kinds), "instruments")

    @cached_property
    def readings(self) -> dict[str, ReadingSpec]:
        return {
            name: ReadingSpec(read=spec) if isinstance(spec, str) else spec
            for name, spec in self.read.items()
        }

    @cached_property
    def quantities_read(self) -> dict[str, list[str]]:
        """By instrument."""
        wanted: dict[str, list[str]] = {}
        for reading in self.readings.values():
            name, quantity = split_reference(reading.read)
            wanted.setdefault(name, []).append(quantity)
        return wanted

    @property
    def triggers(self) -> list[str]:
        return [self.trigger] if isinstance(self.trigger, str) else self.trigger
