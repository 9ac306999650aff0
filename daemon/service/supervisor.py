"""Starts the child processes, talks to them without ever blocking, and replaces them."""

import contextlib
import math
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zmq

from shotloop.daemon.core import ipc, platform
from shotloop.daemon.core.codec import pack, unpack
from shotloop.daemon.core.link import GUARD, send_frames, waiting_messages
from shotloop.daemon.core.status import ProcessState

FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 30.0
# A child that has worked for this long was not failing at start, and is replaced at once.
SETTLED = 5.0
FAILING_AFTER = 4
# Seconds in which a new process must say hello, even on a busy computer.
CONNECTS_WITHIN = 60.0


@dataclass(frozen=True)
class Role:
    """How to start a child, and what it says."""

    module: str
    says: Any
    """The union of its messages' types."""
    arguments: Sequence[str] = ()
    greeting: ipc.Message | None = None
    folder: Path | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    keeps_spare: bool = False
    may_be_suspended_for: float = 5.0


@dataclass
class _Process:
    popen: subprocess.Popen[bytes]
    identity: bytes
    unsent: dict[bytes, list[ipc.Message]]
    """For each of its sockets that has yet to say hello, by the ending of its identity."""
    started: float = field(default_factory=time.monotonic)
    working_since: float = math.inf

    @property
    def is_connected(self) -> bool:
        return b"" not in self.unsent

    def demise(self, now: float) -> str:
        """What became of it, if it has ended or will never be of use."""
        if (code := self.popen.poll()) is not None:
            return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        is_late = not self.is_connected and now - self.started > CONNECTS_WITHIN
        return f"did not connect within {CONNECTS_WITHIN:g} s" if is_late else ""


class Child:
    """One role. The process that fills it changes, and for a moment there may be none."""

    def __init__(self, supervisor: "Supervisor", role: Role) -> None:
        self._supervisor, self.role = supervisor, role
        self.process: _Process | None = self._spawn()
        self.spare: _Process | None = None
        self.restarts = 0
        self._suspended_since: float | None = None
        self._quick_deaths = 0
        self._respawn_at = self._spare_at = 0.0

    @property
    def pid(self) -> int | None:
        return self.process.popen.pid if self.process else None

    @property
    def state(self) -> ProcessState:
        if self.process is None or not self.process.is_connected:
            return ProcessState.RESTARTING if self.restarts else ProcessState.STARTING
        return ProcessState.READY if self._suspended_since is None else ProcessState.STOPPED

    @property
    def failing(self) -> bool:
        """Whether it has died before it was settled at its work, several times in a row."""
        return self._quick_deaths >= FAILING_AFTER

    def note_work(self, now: float) -> None:
        if self.process:
            self.process.working_since = min(self.process.working_since, now)

    def trust(self) -> None:
        self._quick_deaths = 0

    def send(self, message: ipc.Message) -> bool:
        """To the present process, with which it may be lost. False if none can be started."""
        with contextlib.suppress(OSError):
            self.process = self.process or self._spawn()
        if self.process:
            socket = GUARD if isinstance(message, ipc.ToGuard) else b""
            self._supervisor.deliver(self.process, socket, message)
        return self.process is not None

    def tell_spare(self, message: ipc.Heartbeat) -> None:
        if self.spare:
            self._supervisor.deliver(self.spare, GUARD, message)

    def inspect(self, now: float) -> str:
        """Replace the process if it is dead, mute or left stopped, and say what became of it."""
        self._tend_spare(now)
        if why := self._demise(now):
            settled = self.process and now - self.process.working_since > SETTLED
            self.replace()
            self._quick_deaths = 0 if settled else self._quick_deaths + 1
            backoff = FIRST_BACKOFF * 2 ** min(self._quick_deaths, 20)
            self._respawn_at = now + min(backoff, LONGEST_BACKOFF)
        return why

    def replace(self) -> None:
        _end(self.process)
        self.process, self.spare = self.spare, None
        self.restarts += 1
        self._suspended_since, self._respawn_at = None, 0.0

    def close(self) -> None:
        _end(self.spare)
        _end(self.process)
        self.process = self.spare = None

    def abandon(self) -> list[subprocess.Popen[bytes]]:
        """Leave its processes as the daemon's death would. They end by themselves."""
        popens = [process.popen for process in (self.process, self.spare) if process]
        self.process = self.spare = None
        for popen in popens:
            assert popen.stdin is not None
            popen.stdin.close()
        return popens

    def _demise(self, now: float) -> str:
        if (process := self.process) is None:
            try:
                self.process = self._spawn() if now >= self._respawn_at else None
            except OSError as error:
                return f"could not be started: {error.strerror}"
            return ""
        if why := process.demise(now):
            return why
        if not platform.is_suspended(process.popen.pid):
            self._suspended_since = None
            return ""
        self._suspended_since = self._suspended_since or now
        return "was stopped" if now - self._suspended_since > self.role.may_be_suspended_for else ""

    def _tend_spare(self, now: float) -> None:
        if self.spare and self.spare.demise(now):
            _end(self.spare)
            self.spare, self._spare_at = None, now + 1
        # The spare waits its turn, so that it does not slow the start.
        is_due = self.state is ProcessState.READY and now >= self._spare_at
        if self.role.keeps_spare and self.spare is None and is_due:
            with contextlib.suppress(OSError):
                self.spare = self._spawn()

    def _spawn(self) -> _Process:
        role = self.role
        popen = platform.start_child(
            # -P keeps a lab's own numpy.py or random.py from standing in for the real one.
            [sys.executable, "-P", "-m", role.module, *role.arguments],
            role.folder if role.folder and role.folder.is_dir() else None,
            {**os.environ, "PYTHONUNBUFFERED": "1", **role.environment},
        )
        # Any local program could connect to the port, so a child is known by a secret.
        identity = secrets.token_hex(16)
        assert popen.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            popen.stdin.write(f"{self._supervisor.address} {identity}\n".encode())
        greetings = [role.greeting] if role.greeting else []
        return _Process(popen, identity.encode(), {b"": greetings, GUARD: []})


class Supervisor:
    """The daemon's children, and the one socket on which they all talk to it."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]]) -> None:
        self.socket = context.socket(zmq.ROUTER)
        self.socket.linger = 0
        self.socket.zap_domain = b"shotloop"
        self.socket.bind("tcp://127.0.0.1:*")
        self.address = self.socket.get_string(zmq.LAST_ENDPOINT)
        self.children: dict[str, Child] = {}

    def add(self, name: str, role: Role) -> Child:
        self.children[name] = Child(self, role)
        return self.children[name]

    def deliver(self, process: _Process, socket: bytes, message: ipc.Message) -> None:
        if socket in process.unsent:
            process.unsent[socket].append(message)
        else:
            send_frames(self.socket, process.identity + socket, pack(message))

    def receive(self) -> Iterator[tuple[Child, Any]]:
        """What has arrived, and from whom. A process that has been replaced is ignored."""
        for sender, *_, data in waiting_messages(self.socket):
            identity = sender.removesuffix(GUARD)
            for child in self.children.values():
                for process in (child.process, child.spare):
                    if process is None or process.identity != identity:
                        continue
                    if (socket := sender[len(identity) :]) in process.unsent:
                        for message in process.unsent.pop(socket):
                            self.deliver(process, socket, message)
                    else:
                        yield child, unpack(data, child.role.says)

    def close(self) -> None:
        for child in self.children.values():
            child.close()
        self.socket.close()


def _end(process: _Process | None) -> None:
    if process is not None:
        platform.kill_group(process.popen.pid)
        # Its instruments must be free before the next process opens them, but never hang on it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.popen.wait(0.1)
        assert process.popen.stdin is not None
        process.popen.stdin.close()
