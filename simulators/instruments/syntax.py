"""SCPI as an instrument reads it: messages, headers in long and short form, and arguments."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_TOKEN = re.compile(rb'"[^"\n]*"|#[1-9]|[;,\n]')
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(E[+-]?\d+)?", re.I)


class ScpiError(Exception):
    """Becomes an entry of the error queue."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(f'{code:+d},"{text}"')
        self.code = code


@dataclass
class Command:
    header: str
    arguments: list[str | bytes]
    suffix: int = 1  # the 2 of SOURce2

    def text(self, position: int = 0) -> str:
        argument = self._argument(position)
        if isinstance(argument, bytes):
            raise ScpiError(-168, "Block data not allowed")
        return argument.strip('"')

    def block(self, position: int) -> bytes:
        argument = self._argument(position)
        if not isinstance(argument, bytes):
            raise ScpiError(-104, "Data type error")
        return argument

    def number(self, low: float = -math.inf, high: float = math.inf, position: int = 0) -> float:
        text = self.text(position).upper()
        limit = {"MIN": low, "MINIMUM": low, "MAX": high, "MAXIMUM": high}.get(text)
        if limit is None and not _DECIMAL.fullmatch(text):
            raise ScpiError(-104, "Data type error")
        number = float(text) if limit is None else limit
        if not (low <= number <= high and math.isfinite(number)):
            raise ScpiError(-222, "Data out of range")
        return number

    def switch(self, position: int = 0) -> bool:
        return self.word(("0", "OFF", "1", "ON"), position) in ("1", "ON")

    def word(self, choices: Sequence[str], position: int = 0) -> str:
        """The short form of whichever choice was given."""
        given = self.text(position).upper()
        for choice in choices:
            if given in (choice.upper(), _short(choice)):
                return _short(choice)
        raise ScpiError(-224, "Illegal parameter value")

    def _argument(self, position: int) -> str | bytes:
        if not -len(self.arguments) <= position < len(self.arguments):
            raise ScpiError(-109, "Missing parameter")
        return self.arguments[position]


def header_pattern(notation: str) -> re.Pattern[str]:
    """Compile a manual's notation, such as `[SOURce#:]VOLTage[:LEVel]?`, where # is a number."""

    def translate(found: re.Match[str]) -> str:
        token = found[0]
        if token[0].isalpha():
            return f"(?:{token.upper()}|{_short(token)})"
        return {"[": "(?:", "]": ")?", "#": r"(\d*)"}.get(token, re.escape(token))

    return re.compile(re.sub(r"[A-Za-z][A-Za-z0-9]*|.", translate, notation))


def take_message(received: bytearray) -> list[Command] | None:
    """Remove one whole message from the bytes received, or return None until there is one."""
    commands: list[Command] = []
    fields: list[str | bytes] = []
    start = position = 0
    while found := _TOKEN.search(received, position):
        token, position = bytes(found[0]), found.end()
        if token.startswith(b'"'):
            continue
        if token.startswith(b"#"):
            data_start = position + int(token[1:])
            if len(received) < data_start and b"\n" not in received[position:]:
                return None
            if not received[position:data_start].isdigit():
                continue
            position = data_start + int(received[position:data_start])
            if len(received) < position:
                return None
            fields += _field(received[start : found.start()])
            fields.append(bytes(received[data_start:position]))
        else:
            fields += _field(received[start : found.start()])
            if token != b"," and fields:
                commands.append(_command(fields))
                fields = []
        start = position
        if token == b"\n":
            del received[:position]
            return commands
    return None


def block(data: bytes, digits: int) -> bytes:
    return f"#{digits}{len(data):0{digits}d}".encode() + data


def _field(raw: bytearray) -> list[str]:
    text = raw.decode("latin-1").strip()
    return [text] if text else []


def _command(fields: list[str | bytes]) -> Command:
    if isinstance(fields[0], bytes):
        return Command("", fields)
    header, *first = fields[0].split(maxsplit=1)
    return Command(header.upper(), [*first, *fields[1:]])


def _short(mnemonic: str) -> str:
    return re.sub("[a-z]", "", mnemonic)
