"""Windows cannot replace a log that is open, so its newer version waits beside it meanwhile."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shotloop.daemon.core import platform

_MARK = ".newer"


def newest(log: Path) -> Path:
    """The file that holds the most of this log."""
    return [log, *_successors(log)][-1]


def put_in_place(draft: Path, log: Path) -> Path:
    """Make the draft the log, or else its newest successor. Returns where it is."""
    if not (others := _successors(log)):
        with _unless_held_open():
            return platform.when_free(draft.replace, log)
    number = _number(others[-1]) + 1 if others else 1
    platform.when_free(draft.replace, f"{log}{_MARK}{number}")
    return promote(log)


def promote(log: Path) -> Path:
    """Move the newest successor, which must be closed, to the log's place if readers allow it."""
    files = _successors(log)
    for outdated in files[:-1]:
        with _unless_held_open():
            outdated.unlink()
    # An outdated one that stayed would be taken for the newest.
    if files and _successors(log) == files[-1:]:
        with _unless_held_open():
            files[-1].replace(log)
    return newest(log)


def promote_all(folder: Path) -> bool:
    """For a folder in which no log is being written. Returns whether any successor is left."""
    logs = {path.with_suffix("") for path in folder.glob(f"*.h5{_MARK}*")}
    return any([promote(log) != log for log in logs])  # noqa: C419


def is_free(log: Path) -> bool:
    with _unless_held_open():
        return not log.exists() or bool(log.rename(log))
    return False


def _successors(log: Path) -> list[Path]:
    found = log.parent.glob(f"{glob.escape(log.name)}{_MARK}*")
    return sorted(filter(_number, found), key=_number)


def _number(successor: Path) -> int:
    digits = successor.suffix.removeprefix(_MARK)
    return int(digits) if digits.isdecimal() else 0


@contextmanager
def _unless_held_open() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not platform.is_held_open(error):
            raise
