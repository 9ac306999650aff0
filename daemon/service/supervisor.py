"""Starts the child processes, talks to them without ever blocking, and replaces them."""

import contextlib
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import zmq

from shotloop.daemon.core import platform
from shotloop.daemon.core.codec import pack, unpack
from shotloop.daemon.core.link import Message

FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 30.0
# A child that has lived this long was not failing at start, and is replaced at once.
SETTLED = 5.0
SUSPENDED_TOO_LONG = 5.0
FAILING_AFTER = 4


@dataclass
class _Process:
    popen: subprocess.Popen[bytes]
    identity: bytes
    born: float
    greeted: bool = False
    unsent: list[Message] = field(default_factory=list)


class Child:
    """One role. The process that fills it changes."""

    def __init__(
        self,
        supervisor: "Supervisor",
        module: str,
        greeting: Message | None,
        folder: Path | None,
        environment: Mapping[str, str],
        keep_spare: bool,
    ) -> None:
        self._supervisor, self._module, self._greeting = supervisor, module, greeting
        self._folder, self._environment, self._keep_spare = folder, environment, keep_spare
        self.process: _Process | None = self._spawn()
        self.spare: _Process | None = None
        self.restarts = 0
        self._suspended_since: float | None = None
        self._quick_deaths = 0
        self._respawn_at = 0.0

    @property
    def pid(self) -> int | None:
        return self.process.popen.pid if self.process else None

    @property
    def state(self) -> str:
        if self.process is None:
            return "restarting"
        if self._suspended_since is not None:
            return "stopped"
        return "ready" if self.process.greeted else "restarting" if self.restarts else "starting"

    @property
    def failing(self) -> bool:
        """Whether it has died soon after starting, several times in a row."""
        return self._quick_deaths >= FAILING_AFTER

    def trust(self) -> None:
        self._quick_deaths = 0

    def send(self, message: Message) -> None:
        """A message goes to one process only. If that dies, the message is lost with it."""
        self.process = self.process or self._spawn()
        self._supervisor.deliver(self.process, message)

    def interrupt(self) -> None:
        if self.process and self.process.greeted:
            platform.interrupt(self.process.popen.pid)

    def inspect(self, now: float) -> str:
        """Replace the process if it has died or been left stopped, and say what became of it."""
        if (process := self.process) is None:
            if now >= self._respawn_at:
                self.process = self._spawn()
            return ""
        if self.spare and self.spare.popen.poll() is not None:
            _end(self.spare)
            self.spare = None
        # The spare waits its turn, so that it does not slow the start.
        if self._keep_spare and self.spare is None and process.greeted:
            self.spare = self._spawn()
        if (status := process.popen.poll()) is not None:
            why = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
        elif not platform.is_suspended(process.popen.pid):
            self._suspended_since = None
            return ""
        else:
            self._suspended_since = self._suspended_since or now
            if now - self._suspended_since < SUSPENDED_TOO_LONG:
                return ""
            why = "was stopped"
        self.replace()
        self._quick_deaths = 0 if now - process.born > SETTLED else self._quick_deaths + 1
        self._respawn_at = now + min(
            FIRST_BACKOFF * 2 ** min(self._quick_deaths, 20), LONGEST_BACKOFF
        )
        return why

    def replace(self) -> None:
        _end(self.process)
        self.process, self.spare = self.spare, None
        self.restarts += 1
        self._suspended_since, self._respawn_at = None, 0.0

    def close(self) -> None:
        _end(self.process)
        _end(self.spare)

    def _spawn(self) -> _Process:
        popen = subprocess.Popen(
            # -P keeps a lab's own numpy.py or random.py from standing in for the real one.
            [sys.executable, "-P", "-m", self._module],
            stdin=subprocess.PIPE,
            # Whatever the user's code prints must not get into a command's JSON.
            stdout=sys.__stderr__,
            bufsize=0,
            cwd=self._folder,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **self._environment},
            **platform.own_process_group(),
        )
        # Any local program could connect to the port, so a child is known by a secret.
        identity = secrets.token_hex(16)
        assert popen.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            popen.stdin.write(f"{self._supervisor.address} {identity}\n".encode())
        unsent = [self._greeting] if self._greeting else []
        return _Process(popen, identity.encode(), time.monotonic(), unsent=unsent)


class Supervisor:
    def __init__(self, context: zmq.Context[zmq.Socket[bytes]]) -> None:
        self.socket = context.socket(zmq.ROUTER)
        self.socket.linger = 0
        self.socket.zap_domain = b"shotloop"
        self.address = f"tcp://127.0.0.1:{self._bind()}"
        self.children: dict[str, Child] = {}

    def add(
        self,
        role: str,
        module: str,
        *,
        greeting: Message | None = None,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        keep_spare: bool = False,
    ) -> Child:
        self.children[role] = Child(self, module, greeting, folder, environment or {}, keep_spare)
        return self.children[role]

    def deliver(self, process: _Process, message: Message) -> None:
        if process.greeted:
            self.socket.send_multipart([process.identity, pack(message)])
        else:
            process.unsent.append(message)

    def receive(self) -> Iterator[tuple[str, Message]]:
        """What has arrived, by role. Words from a process that has been replaced are ignored."""
        while self.socket.poll(0):
            identity, *_, data = self.socket.recv_multipart()
            for role, child in self.children.items():
                for process in (child.process, child.spare):
                    if process is None or process.identity != identity:
                        continue
                    if process.greeted:
                        yield role, unpack(data)
                        continue
                    process.greeted = True
                    while process.unsent:
                        self.deliver(process, process.unsent.pop(0))

    def close(self) -> None:
        for child in self.children.values():
            child.close()
        self.socket.close()

    def _bind(self) -> str:
        self.socket.bind("tcp://127.0.0.1:*")
        return self.socket.get_string(zmq.LAST_ENDPOINT).rpartition(":")[2]


def _end(process: _Process | None) -> None:
    if process is not None:
        platform.kill_group(process.popen.pid)
        # Its instruments must be free before the next process opens them, but never hang on it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.popen.wait(0.1)
        assert process.popen.stdin is not None
        process.popen.stdin.close()
