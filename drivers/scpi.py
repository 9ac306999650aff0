"""Strict reading of SCPI replies: whatever is not plainly a value counts as garbled."""

import re
from collections.abc import Sequence
from functools import lru_cache

from shotloop.drivers.errors import Overload, TransportError

# SCPI writes infinity as 9.9E37 and "not a number" as 9.91E37.
OVERLOAD = 9.9e37

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(E[+-]?\d{1,9})?|[+-]?(INF|INFINITY|NINF|NAN)", re.I)
_ERROR = re.compile(r"([+-]?\d+)(\s*[,:; ].*)?")


def is_number(reply: str) -> bool:
    """Whether it is a number written in digits."""
    return bool(_NUMBER.fullmatch(reply)) and not reply[-1].isalpha()


def parse_number(reply: str) -> float:
    reply = reply.strip()
    if not _NUMBER.fullmatch(reply):
        raise TransportError(f"expected a number but the reply was {reply[:60]!r}")
    if reply[-1].isalpha() or abs(float(reply)) >= OVERLOAD * (1 - 1e-6):
        raise Overload(f"the reading is out of range (the reply was {reply}); choose a wider range")
    return float(reply)


def parse_numbers(reply: str) -> list[float]:
    return [parse_number(item) for item in reply.removesuffix(",").split(",")]


def parse_integer(reply: str) -> int:
    number = parse_number(reply)
    if not number.is_integer():
        raise TransportError(f"expected a whole number but the reply was {reply[:60]!r}")
    return int(number)


def parse_switch(reply: str, words: Sequence[str] = ("0", "1")) -> bool:
    spellings = {"OFF": False, "ON": True, words[0].upper(): False, words[1].upper(): True}
    state = spellings.get(word := reply.strip('"+').upper())
    if state is None and is_number(word):
        state = {0.0: False, 1.0: True}.get(float(word))
    if state is None:
        raise TransportError(f"expected on or off but the reply was {reply[:60]!r}")
    return state


def error_code(reply: str) -> int | None:
    """The code in an entry such as `-113,"Undefined header"`, or None if it is no entry."""
    if found := _ERROR.fullmatch(reply):
        return int(found[1])
    return 0 if reply.strip('"').lower().startswith("no error") else None


def short_form(text: str) -> str:
    """`IMMediate` as `IMM`: four letters of each word, or three if the fourth is a vowel."""
    return re.sub(
        r"[A-Z]{5,}", lambda word: word[0][: 3 if word[0][3] in "AEIOU" else 4], text.upper()
    )


def spellings(word: str) -> set[str]:
    """In capitals: the word, and its short forms by the rule and by its own capitals."""
    forms = {word.upper(), short_form(word)}
    if re.fullmatch(r"([A-Z]{2,}+[a-z]*+\d*+:?)+", word):
        forms.add(re.sub("[a-z]", "", word))
    return forms


@lru_cache(maxsize=1024)
def same_word(sent: str, reply: str) -> bool:
    """Whether a reply says what was sent, though shortened, lengthened, quoted or as a number."""
    sent, reply = (word.strip().strip("\"'") for word in (sent, reply))
    sent, reply = ({"OFF": "0", "ON": "1"}.get(word.upper(), word) for word in (sent, reply))
    if is_number(sent) and is_number(reply):
        return float(sent) == float(reply)
    return reply.upper() in spellings(sent) or sent.upper() in spellings(reply)


def block(data: bytes) -> bytes:
    """An IEEE 488.2 block of definite length."""
    length = str(len(data))
    return f"#{len(length)}{length}".encode() + data
