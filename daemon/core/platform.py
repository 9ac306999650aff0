"""Calls that differ between POSIX and Windows, where each does the nearest thing, or nothing."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

RENAMES_OPEN_FILES = sys.platform != "win32"
# Seconds after the daemon's death at which a child that has not noticed it is killed.
LAST_ACT_BEGINS_WITHIN = 1
_DESCRIPTORS = 10_240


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


def interrupt_main_thread() -> None:
    """Run the SIGINT handler in the main thread, and wake it from a sleep or a read."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def is_suspended(pid: int) -> bool:
    """Whether a child of ours has been stopped, as by SIGSTOP."""
    if sys.platform != "linux":
        return False
    try:
        return os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return False


def die_when_closed(descriptor: int, last_act: Callable[[], None] | None = None) -> None:
    """End this process, and whatever it has started, when the pipe's other end is closed."""
    killer = None
    if sys.platform != "win32":
        # A process, since no thread could end one that is stopped, or stuck in a C call.
        delay = f"sleep {LAST_ACT_BEGINS_WITHIN}; " if last_act else ""
        script = f"trap '' INT TERM HUP; read -r _; {delay}kill -s KILL 0"
        killer = subprocess.Popen(["/bin/sh", "-c", script], stdin=descriptor)

    def watch() -> None:
        os.read(descriptor, 1)
        try:
            if last_act:
                if killer:
                    killer.kill()
                last_act()
        finally:
            kill_group(os.getpid())

    threading.Thread(target=watch, daemon=True).start()


def outlive_signals() -> None:
    """Carry on at SIGINT, SIGTERM and SIGHUP: the daemon decides when a child ends.

    A fork, as by multiprocessing in the user's code, gets the usual behaviour back.
    """
    endings = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32":
        endings.append(signal.SIGHUP)

        def restore() -> None:
            for ending in endings:
                signal.signal(ending, signal.SIG_DFL)
            unblock()

        # Blocked across the fork, or a signal sent to the new process at once would be lost.
        block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, endings)
        unblock = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, endings)
        os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore)
    for ending in endings:
        signal.signal(ending, lambda *_: None)


def raise_descriptor_limit() -> None:
    """Each connection to the bus takes a descriptor, and the usual soft limit is only 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def account() -> int:
    """This process's user id, as `os.stat` gives a file's owner."""
    return 0 if sys.platform == "win32" else os.getuid()


def split_command(command: str | list[str]) -> list[str]:
    if isinstance(command, list):
        return command
    # On Windows a backslash belongs to a path.
    return shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)


def lower_priority(niceness: int) -> None:
    if sys.platform != "win32":
        os.nice(niceness)


@contextlib.contextmanager
def noting_signals(note: Callable[[], None]) -> Iterator[None]:
    """Call `note`, and carry on, at Ctrl-C, Ctrl-\\\\, SIGTERM and when the terminal goes away."""
    endings = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        endings.append(signal.SIGBREAK)
    else:
        endings.append(signal.SIGQUIT)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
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
