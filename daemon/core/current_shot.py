"""Tells the user's code which shot it is running in. Standard library only."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class CurrentShot(NamedTuple):
    number: int
    """As in the log."""
    log: Path
    stage: str = ""


# Not a context variable: a device's thread, and any that the user starts, must see it too.
_current: list[CurrentShot] = []


def current_shot() -> CurrentShot:
    """The shot that is being taken, for a shot function, a cost function or a device."""
    for shot in _current[-1:]:
        return shot
    raise RuntimeError("no shot is being taken; call current_shot() within a shot or cost function")


@contextlib.contextmanager
def taking(shot: CurrentShot) -> Iterator[None]:
    _current[:] = [shot]
    try:
        yield
    finally:
        _current.clear()
