"""What the shell and files kinds ask of the operating system. On Windows, nothing."""

import contextlib
import os
import signal
import sys
from pathlib import Path


def ask_group_to_end() -> None:
    """Send SIGTERM to the group that this process leads. The daemon's children ignore it."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(os.getpid(), signal.SIGTERM)


def is_being_written(path: Path) -> bool:
    """Whether a program is known to have the file open for writing: Linux then refuses a lease."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError), path.open("rb") as file:
            # A writer who came during the lease would otherwise kill us with SIGIO.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
    return False
