"""Calls that differ between POSIX and Windows, where each does the nearest thing, or nothing."""

import contextlib
import ctypes
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

RENAMES_OPEN_FILES = sys.platform != "win32"
# What opening a file that another program has yet to finish may raise.
NOT_YET_WRITTEN = (FileNotFoundError, *([PermissionError] if sys.platform == "win32" else []))
# Seconds after the daemon's death at which a child that has not noticed it is killed.
LAST_ACT_BEGINS_WITHIN = 1
_DESCRIPTORS = 10_240
# Seconds for which Windows may refuse a file that another program has open for a moment.
_FILE_PATIENCE = 0.25
_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "afpfs", "webdav", "ceph", "lustre"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.gvfsd-fuse", "fuse.rclone"),
}

if sys.platform == "win32":
    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateJobObjectW.restype = ctypes.c_void_p
    _THIS_PROCESS = ctypes.c_void_p(-1)
    _CTRL_CLOSE_EVENT, _DRIVE_REMOTE = 2, 4
    _JOB_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000
    # The C runtime resets a signal's handler while it runs, so a second signal would be fatal.
    _signalling = threading.Lock()
    _has_own_console = False

T = TypeVar("T")


def own_process_group() -> dict[str, Any]:
    """Arguments for Popen, so that Ctrl-C reaches the daemon alone, which ends things in order."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    # Not a session of its own: Linux would then schedule it apart, whatever its niceness.
    return {"process_group": 0}


def start_child(
    command: Sequence[str], folder: Path | None, environment: dict[str, str]
) -> subprocess.Popen[bytes]:
    """Start a process that outlives our terminal. All that it prints goes to our stderr."""
    options: dict[str, Any] = {"stdin": subprocess.PIPE, "bufsize": 0, "cwd": folder}
    if sys.platform == "win32":
        # Closing a console kills all that is attached to it, so the child gets a hidden one.
        child = subprocess.Popen(
            command,
            env={"PYTHONIOENCODING": "utf-8:backslashreplace", **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            creationflags=subprocess.CREATE_NO_WINDOW,
            **options,
        )
        threading.Thread(target=_relay, args=[child.stdout], daemon=True).start()
        return child
    options |= own_process_group()
    return subprocess.Popen(command, env=environment, stdout=sys.__stderr__, **options)


def _relay(output: IO[bytes]) -> None:
    # Unbuffered: a buffer's lock, held by this thread at exit, would be fatal.
    with output, open(2, "wb", buffering=0, closefd=False) as errors:
        while text := output.read(4096):
            with contextlib.suppress(OSError):
                while text:
                    text = text[errors.write(text) or len(text) :]


def kill_group(pid: int) -> None:
    """Kill a process that was given its own group, and whatever it started."""
    if sys.platform == "win32":
        # What it started goes with its job: see `die_when_closed`.
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGTERM)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def interrupt_main_thread() -> None:
    """Run the SIGINT handler in the main thread. Windows wakes it only from `time.sleep`."""
    if sys.platform == "win32":
        with _signalling:
            signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def interruptibly(blocking: Callable[[], T]) -> T:
    """Wait for a blocking call in a way that `interrupt_main_thread` can cut short."""
    if sys.platform == "win32":
        pool = ThreadPoolExecutor(1)
        future = pool.submit(blocking)
        pool.shutdown(wait=False)
        while not future.done():
            time.sleep(0.002)
        return future.result()
    return blocking()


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
    # The killer is a process, since no thread could end one that is stopped, or stuck in a C call.
    killer = None
    if sys.platform == "win32":
        _lead_job()
        if last_act:
            script = f"os.read(0, 1); time.sleep({LAST_ACT_BEGINS_WITHIN})"
            script = f"import os, time; {script}; os.kill({os.getpid()}, 1)"
            command = [sys.executable, "-I", "-S", "-c", script]
            hidden = subprocess.CREATE_NO_WINDOW
            killer = subprocess.Popen(command, stdin=descriptor, creationflags=hidden)
    else:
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


def _lead_job() -> None:
    """Have Windows kill all that this process starts when it ends, as the job's handle closes."""
    if sys.platform == "win32":
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose flags follow two 64-bit times.
        limits = (ctypes.c_uint32 * 36)()
        limits[4] = _KILL_ON_JOB_CLOSE
        job = ctypes.c_void_p(_kernel32.CreateJobObjectW(None, None))
        size = ctypes.sizeof(limits)
        if not (
            _kernel32.SetInformationJobObject(job, _JOB_EXTENDED_LIMITS, limits, size)
            and _kernel32.AssignProcessToJobObject(job, _THIS_PROCESS)
        ):
            raise ctypes.WinError(ctypes.get_last_error())


def outlive_signals() -> None:
    """Carry on at SIGINT, SIGTERM and SIGHUP: the daemon decides when a child ends.

    A fork, as by multiprocessing in the user's code, gets the usual behaviour back.
    """
    endings = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        global _has_own_console
        _has_own_console = True
        # Whoever started the daemon may have switched Ctrl-C off, for all that descends from it.
        _kernel32.SetConsoleCtrlHandler(None, False)
    else:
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


def hdf5_library(extension: str) -> str:
    """What ctypes must load to reach the HDF5 that this extension module of h5py has loaded."""
    return "hdf5.dll" if sys.platform == "win32" else extension


def account() -> int:
    """This process's user id, as `os.stat` gives a file's owner."""
    return 0 if sys.platform == "win32" else os.getuid()


def split_command(command: str | list[str]) -> list[str]:
    if isinstance(command, list):
        return command
    # On Windows a backslash belongs to a path.
    return shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)


def quote(path: Path | str) -> str:
    """As it is typed in this system's shell."""
    if sys.platform == "win32":
        return str(path) if re.fullmatch(r"[\w.:\\/-]+", str(path)) else f'"{path}"'
    return shlex.quote(str(path))


def lower_priority(niceness: int) -> None:
    if sys.platform == "win32":
        _kernel32.SetPriorityClass(_THIS_PROCESS, subprocess.BELOW_NORMAL_PRIORITY_CLASS)
    else:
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
        with _noting_closed_console(note):
            yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)


@contextlib.contextmanager
def _noting_closed_console(note: Callable[[], None]) -> Iterator[None]:
    """Windows kills a process when its handler returns, or else 5 s after its console closed."""
    with contextlib.ExitStack() as stack:
        if sys.platform == "win32":
            _console_listeners.append(note)
            stack.callback(_console_listeners.remove, note)
            # Added anew each time, so that it comes before the C runtime's handler.
            _kernel32.SetConsoleCtrlHandler(_on_console_event, True)
            stack.callback(_kernel32.SetConsoleCtrlHandler, _on_console_event, False)
        yield


if sys.platform == "win32":
    _console_listeners: list[Callable[[], None]] = []

    @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint32)
    def _on_console_event(event: int) -> bool:
        if event >= _CTRL_CLOSE_EVENT:
            for note in _console_listeners:
                note()
            time.sleep(60)
        return False


def sync_folder(folder: Path) -> None:
    """A new or renamed file lasts only once its folder is on the disk too."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def ask_group_to_end() -> None:
    """Send SIGTERM or Ctrl-C to the group that this process leads, and that it ignores."""
    if sys.platform == "win32":
        if _has_own_console:
            _kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
    else:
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


def is_held_open(error: OSError) -> bool:
    """Windows will not replace or delete a file that is open, nor open one being replaced."""
    return not RENAMES_OPEN_FILES and isinstance(error, PermissionError)


def when_free(use: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call `use`, waiting a moment for a reader or a virus scanner that has its file open."""
    deadline = time.monotonic() + _FILE_PATIENCE
    while True:
        try:
            return use(*arguments, **options)
        except OSError as error:
            if not is_held_open(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.005)


def is_on_network(path: Path) -> bool:
    """Whether a path, which need not exist yet, is known to lie on a network drive."""
    if sys.platform == "win32":
        # As it is written first, since resolving a share's name may take long.
        return _is_remote_drive(path.absolute().drive) or _is_remote_drive(path.resolve().drive)
    try:
        if sys.platform == "linux":
            mounts = linux_mounts(os.fsdecode(Path("/proc/self/mounts").read_bytes()))
        else:
            listed = subprocess.run(["/sbin/mount"], capture_output=True, text=True).stdout
            mounts = dict(re.findall(r" on (/.*) \((\w+)", listed))
    except OSError:
        return False
    path = path.resolve()
    kinds = (mounts[str(above)] for above in (path, *path.parents) if str(above) in mounts)
    return next(kinds, "") in _NETWORK_FILE_SYSTEMS


def linux_mounts(table: str) -> dict[str, str]:
    """The kind of file system at each mount point. A space in a name is written in octal."""
    unescape = partial(re.sub, r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)))
    rows = (line.split(" ") for line in table.split("\n") if line)
    return {unescape(point): kind for _, point, kind, *_ in rows}


if sys.platform == "win32":

    def _is_remote_drive(drive: str) -> bool:
        if letter := re.fullmatch(r"(?:\\\\[?.]\\)?(\w:)", drive):
            return bool(_kernel32.GetDriveTypeW(f"{letter[1]}\\") == _DRIVE_REMOTE)
        return not drive.startswith("\\\\?\\Volume")
