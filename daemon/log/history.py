"""The names of logs, and their order in time, found without opening them."""

import contextlib
import re
import time
from collections.abc import Iterable
from pathlib import Path

_STAMP = "%Y-%m-%d_%H-%M-%S"
_STAMPED = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")


def new_stem(name: str, stage: str) -> str:
    return "_".join(map(_plain, filter(None, [name, time.strftime(_STAMP), stage])))


def logs_of(name: str, folder: Path) -> list[Path]:
    """Those whose names say that they are the experiment's, newest first."""
    return newest_first(folder.glob(f"{_plain(name)}_????-??-??_*.h5"))


def newest_first(paths: Iterable[Path]) -> list[Path]:
    """By the time in the name, if there is one, since copying a file changes its own."""
    ages = {}
    for path in paths:
        with contextlib.suppress(OSError):
            changed = path.stat().st_mtime
            stamps = _STAMPED.findall(path.name) or [time.strftime(_STAMP, time.localtime(changed))]
            ages[path] = stamps[-1], changed
    return sorted(ages, key=ages.__getitem__, reverse=True)


def _plain(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text)[:50]
