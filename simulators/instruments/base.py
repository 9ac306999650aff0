"""What every simulated instrument has: settings, a command tree and an error queue."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from shotloop.simulators.instruments.imperfections import Imperfections, Travel
from shotloop.simulators.instruments.syntax import Command, ScpiError, header_pattern

Reply = str | bytes | None
Handler = Callable[[Command], Reply]

OVERLOAD = 9.9e37
_QUEUE_LENGTH = 20


def show(value: Any) -> str:
    """A value as most instruments write it."""
    if isinstance(value, float):
        return f"{value:+.16E}"
    return str(int(value) if isinstance(value, bool) else value)


class Instrument:
    """Subclasses declare their commands in `__init__`. `state` holds the true settings."""

    identity = "shotloop,Simulated instrument,0,1"
    terminator = b"\n"
    channels: Sequence[int] = (1,)
    loses_hasty_commands = False  # at worst: one that follows another with no query between
    inputs: ClassVar[
        Mapping[str, str]
    ] = {}  # what a driver's quantity measures, if named otherwise

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}
        self.errors: list[ScpiError] = []
        self.overloaded = False  # the next measurement is out of range
        self.self_triggering = False  # once armed, as if the lab's sequencer were running
        self.worst_case = False  # where real behaviour is unconfirmed, do the awkward thing
        self.imperfections: dict[str, Imperfections] = {}
        self.held: dict[str, Any] = {}  # inputs that read this, whatever their source gives
        # The bench's record: the kind, quantity, value and, for a change, the value before.
        self.note: Callable[..., None] = lambda *event: None
        # What it measures, by the name of its input, and what its trigger sets off.
        self.source: Callable[[str], Any] = lambda name: 0.0
        self.on_trigger: Callable[[], None] = lambda: None
        self._defaults: dict[str, Any] = {}
        self._travels: dict[str, Travel] = {}
        self._busy = False
        self._tree: list[tuple[re.Pattern[str], Handler]] = []
        self._seen: dict[str, tuple[Handler, int]] = {}
        self.on("*IDN?", lambda command: self.identity)
        self.on("*OPC?", lambda command: "1")
        self.on("*WAI", lambda command: None)
        self.on("*CLS", lambda command: self.errors.clear())
        self.on("*RST", lambda command: self.reset())
        self.declare_error_query()

    def declare_error_query(self) -> None:
        self.on(
            "SYSTem:ERRor[:NEXT]?",
            lambda command: str(self.errors.pop(0)) if self.errors else '+0,"No error"',
        )

    def on(self, notation: str, handler: Handler) -> None:
        self._tree.append((header_pattern(notation), handler))

    def setting(
        self,
        notation: str,
        name: str,
        default: Any,
        parse: Callable[[Command], Any],
        *,
        reply: Callable[[Any], str] = show,
        channel: Callable[[Command], int] = lambda command: command.suffix,
    ) -> None:
        """Declare a command and its query. `{n}` in the name stands for the channel."""
        for n in self.channels:
            self._defaults[name.format(n=n)] = self.state[name.format(n=n)] = default

        def key(command: Command) -> str:
            if channel(command) not in self.channels:
                raise ScpiError(-114, "Header suffix out of range")
            return name.format(n=channel(command))

        self.on(notation, lambda command: self.apply(key(command), parse(command)))
        self.on(notation + "?", lambda command: self.report(key(command), reply))

    def apply(self, name: str, value: Any) -> None:
        """Carry out a command to change a setting."""
        before = self.state[name]
        self._travels.pop(name, None)
        if (knob := self.imperfections.get(name)) is None:
            self.store(name, value)
        elif knob.speed is None:
            self.store(name, knob.target(value))
        else:
            self._travels[name] = Travel(before, knob.target(value), knob.speed, time.monotonic())
        self.note("set", name, value, before)

    def force(self, name: str, value: Any, cause: str) -> None:
        """Change a setting at once, by other means than a command."""
        before = self.state[name]
        self._travels.pop(name, None)
        self.store(name, value)
        self.note(cause, name, value, before)

    def store(self, name: str, value: Any) -> None:
        """Every change ends here, so a subclass can keep dependent settings in line."""
        self.state[name] = value

    def advance(self) -> None:
        """Bring the slow knobs to where they are by now."""
        for name, travel in list(self._travels.items()):
            self.store(name, position := travel.position(time.monotonic()))
            if position == travel.target:
                del self._travels[name]

    def report(self, name: str, reply: Callable[[Any], str]) -> str:
        knob = self.imperfections.get(name)
        if knob is None or knob.decimals is None:
            return reply(self.state[name])
        return f"{self.state[name]:.{knob.decimals}f}"

    def output(self, name: str) -> Any:
        """What the apparatus gets from a setting."""
        return self.state[name]

    def sense(self, name: str) -> Any:
        """What is at an input. A held one still asks its source, which may fire a shot."""
        try:
            return self.held.get(name, self.source(name))
        except KeyError:
            return self.held[name]

    def measure(self, name: str) -> Any:
        """Take one reading from the apparatus."""
        value = self.sense(name)
        if self.overloaded:
            self.overloaded, value = False, OVERLOAD
        self.note("reading", name, value)
        return value

    def trigger(self, command: Command | None = None) -> None:
        self.note("trigger", "trigger", None)
        self.on_trigger()

    def reset(self, defaults: Mapping[str, Any] | None = None) -> None:
        """Go to the factory's settings, but for those given."""
        before = dict(self.state)
        self._travels.clear()
        self.state.update(self._defaults)
        for name, value in (defaults or {}).items():
            self.store(name, value)
        self.note("reset", "", None)
        for name, value in self.state.items():
            if value != before[name]:
                self.note("reset", name, value, before[name])

    def execute(self, message: Sequence[Command]) -> bytes:
        """Carry out one message, and return its replies (empty if it had no query)."""
        hasty, self._busy = self._busy, not any("?" in command.header for command in message)
        if hasty and self._busy and self.worst_case and self.loses_hasty_commands:
            return b""
        replies: list[bytes] = []
        branch = ""
        for command in message:
            # After a semicolon, a header continues from the last one's branch.
            header = command.header
            if not header.startswith("*"):
                header = header[1:] if header.startswith(":") else branch + header
                branch = header[: header.rfind(":") + 1]
            try:
                handler, command.suffix = self._find(header)
                reply = handler(command)
            except ScpiError as error:
                self.complain(error)
            else:
                if reply is not None:
                    replies.append(reply.encode() if isinstance(reply, str) else reply)
        return b";".join(replies) + self.terminator if replies else b""

    def complain(self, error: ScpiError) -> None:
        if len(self.errors) < _QUEUE_LENGTH:
            self.errors.append(error)
        else:
            self.errors[-1] = ScpiError(-350, "Queue overflow")

    def _find(self, header: str) -> tuple[Handler, int]:
        if header not in self._seen:
            for pattern, handler in self._tree:
                if found := pattern.fullmatch(header):
                    self._seen[header] = handler, int(next(filter(None, found.groups()), 1))
                    break
            else:
                raise ScpiError(-113, "Undefined header")
        return self._seen[header]


def between(low: float, high: float) -> Callable[[Command], float]:
    return lambda command: float(command.number(low, high))


def whole(low: int, high: int) -> Callable[[Command], int]:
    return lambda command: round(command.number(low, high))


def one_of(*choices: str) -> Callable[[Command], str]:
    return lambda command: command.word(choices)


def on_or_off(value: bool) -> str:
    return "ON" if value else "OFF"
