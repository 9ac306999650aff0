"""Decides, from a seed or on demand, which messages go wrong and how."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from shotloop.simulators.instruments.syntax import Command

FAULTS = ("silence", "late", "partial", "garbled", "drop", "hang", "overload")
_OF_ANY_MESSAGE = ("drop", "hang")  # the others need a reply to spoil
_MEASUREMENTS = ("MEAS", "READ", "FETC", "OUTP?", "SNAP", "WAV:DATA")


@dataclass(frozen=True)
class Faults:
    """`rate` is the chance for each message. A late reply or a hang lasts `delay` seconds."""

    rate: float = 0.0
    kinds: Sequence[str] = FAULTS
    delay: float = 3.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.rate <= 1:
            raise ValueError(f"the fault rate is {self.rate:g}, but must be from 0 to 1")
        for kind in self.kinds:
            check_kind(kind)


def check_kind(kind: str) -> None:
    if kind not in FAULTS:
        raise ValueError(f"{kind!r} is not a fault; use one of {', '.join(FAULTS)}")


class Saboteur:
    """One instrument's share of the faults."""

    def __init__(self, instrument: str, seed: int) -> None:
        self._random = random.Random(f"{seed} {instrument}")
        self._demanded: list[tuple[str, str]] = []

    def demand(self, kind: str, on: str) -> None:
        check_kind(kind)
        self._demanded.append((kind, on.upper()))

    def choose(self, message: Sequence[Command], faults: Faults) -> str | None:
        if not (self._demanded or faults.rate):
            return None
        headers = " ".join(command.header for command in message)
        for kind, on in self._demanded:
            if on in headers and _fits(kind, headers):
                self._demanded.remove((kind, on))
                return kind
        if faults.rate and self._random.random() < faults.rate:
            fitting = [kind for kind in faults.kinds if _fits(kind, headers)]
            return self._random.choice(fitting) if fitting else None
        return None

    def toss(self) -> bool:
        return self._random.random() < 0.5

    def cut(self, reply: bytes) -> bytes:
        return reply[: self._random.randrange(1, max(len(reply) - 1, 2))]

    def garble(self, reply: bytes) -> bytes:
        """Spoil a byte as line noise does. SCPI has no checksum, so a block's data is spared."""
        span = 2 if reply.startswith(b"#") else max(len(reply.rstrip()), 1)
        at = self._random.randrange(span)
        return reply[:at] + bytes([self._random.randrange(0x86, 0xA0)]) + reply[at + 1 :]


def _fits(kind: str, headers: str) -> bool:
    if kind in _OF_ANY_MESSAGE:
        return True
    if kind == "overload":
        return any(word in headers for word in _MEASUREMENTS)
    return "?" in headers
