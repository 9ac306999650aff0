"""The exceptions that cross package borders. Standard library only."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file or an argument cannot be used. The message says why and what to do."""


class Refused(Exception):
    """The daemon will not carry out a command. `code` is stable; the message is for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class BadShot(Exception):
    """Raise this in a shot or cost function when the setting itself is bad: the cloud is lost."""


class NotReady(Exception):
    """Raise this when the apparatus was not ready: the same setting is taken again."""


@contextmanager
def refusing(code: str, prefix: str = "") -> Iterator[None]:
    """Refuse the command if what it asks for raises ValueError."""
    try:
        yield
    except ValueError as error:
        raise Refused(code, f"{prefix}{error}") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known word, or else all of them."""
    by_lower = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower()[:100], by_lower, n=1):
        return f"did you mean {by_lower[close[0]]!r}?"
    names = list(by_lower.values())
    return "choose from " + ", ".join(names[:30]) if names else "there are none"
