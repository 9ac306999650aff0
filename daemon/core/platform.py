"""Every call that only POSIX systems have. On Windows each does the nearest thing, or nothing."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

RENAMES_OPEN_FILES = sys.platform != "win32"


def own_process_group() -> dict[str, Any]:
    """Arguments for Popen, so that Ctrl-C reaches the daemon alone, which ends things in order."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    # Not a session of its own: Linux would then schedule it apart, whatever its niceness.
    return {"process_group": 0}


def kill_group(pid: int) -> None:
    """Kill a process that was given its own group, and whatever it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def interrupt(pid: int) -> None:
    if sys.platform != "win32":
        os.kill(pid, signal.SIGINT)


def is_suspended(pid: int) -> bool:
    """Whether a child of ours has been stopped, as by SIGSTOP."""
    if sys.platform != "linux":
        return False
    try:
        return os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return False


def die_when_closed(descriptor: int) -> None:
    """End this process, and whatever it has started, when the pipe's other end is closed."""
    if sys.platform == "win32":

        def watch() -> None:
            os.read(descriptor, 1)
            kill_group(os.getpid())

        threading.Thread(target=watch, daemon=True).start()
    else:
        # A process, since no thread could end one that is stopped, or stuck in a C call.
        script = "trap '' INT TERM; read -r _; kill -s KILL 0"
        subprocess.Popen(["/bin/sh", "-c", script], stdin=descriptor)


def lower_priority(niceness: int) -> None:
    if sys.platform != "win32":
        os.nice(niceness)


@contextlib.contextmanager
def noting_signals(note: Callable[[], None]) -> Iterator[None]:
    """Call `note`, and carry on, at Ctrl-C, at SIGTERM and when the terminal goes away."""
    endings = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        endings.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        endings.append(signal.SIGHUP)
    before = {ending: signal.signal(ending, lambda *_: note()) for ending in endings}
    try:
        yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)


def sync_folder(folder: Path) -> None:
    """A new or renamed file lasts only once its folder is on the disk too."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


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
