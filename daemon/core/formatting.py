"""Wording that the daemon shares with the command line and the views."""

from typing import Any

# What `status` is waiting for during a move that is no shot.
KNOBS_ON_THEIR_WAY = "the knobs to arrive"


def value(given: Any) -> str:
    if isinstance(given, list):
        return "[" + ", ".join(f"{knot:.4g}" for knot in given) + "]"
    # Enough digits for a hertz in 6.8 GHz, where the number is that large.
    return f"{given:.{12 if abs(given) >= 1e6 else 6}g}" if isinstance(given, float) else str(given)


def sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:]}."
