"""A child process's line to the daemon. The other end is `service.supervisor`."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import zmq

from shotloop.daemon.core import platform
from shotloop.daemon.core.codec import pack, unpack
from shotloop.daemon.core.ipc import Hello, Message

# Added to a child's identity for the socket of the apparatus's guard.
GUARD = b" guard"

# As plain integers, since arithmetic on flags is slow.
_READABLE, _MORE = int(zmq.POLLIN), int(zmq.SNDMORE)

Incoming = TypeVar("Incoming")


def waiting_messages(socket: zmq.Socket[bytes]) -> Iterator[list[bytes]]:
    """The frames of each message that has arrived. `poll` would build a poller for each one."""
    while int(socket.getsockopt(zmq.EVENTS)) & _READABLE:
        frames = [socket.recv(copy=False)]
        while frames[-1].more:
            frames.append(socket.recv(copy=False))
        yield [frame.bytes for frame in frames]


def send_frames(socket: zmq.Socket[bytes], *frames: bytes) -> None:
    """`send_multipart` without its checks, which cost more than the sending."""
    for frame in frames[:-1]:
        socket.send(frame, _MORE)
    socket.send(frames[-1])


class Parent:
    """The daemon as a child sees it. Make one, first thing.

    When the daemon dies, the child runs `last_act`, and ends with all that it has started.
    """

    def __init__(self, last_act: Callable[[], None] | None = None) -> None:
        platform.outlive_signals()
        if not (introduction := sys.stdin.buffer.readline()):
            sys.exit(1)
        words: list[bytes] = introduction.split()
        self.address, self.identity = words
        # The daemon holds our standard input open for as long as it lives.
        platform.die_when_closed(os.dup(0), last_act)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


class Link(Generic[Incoming]):
    """One socket to the daemon, for one thread, which receives messages of the type `incoming`."""

    def __init__(self, parent: Parent, incoming: Any, suffix: bytes = b"") -> None:
        self._incoming = incoming
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.set(zmq.ROUTING_ID, parent.identity + suffix)
        # A send must not block, even to a daemon that is suspended.
        self._socket.set(zmq.SNDHWM, 0)
        self._socket.connect(parent.address.decode())
        self.send(Hello())

    def send(self, message: Message) -> None:
        self._socket.send(pack(message), copy=False)

    def receive(self) -> Incoming:
        message: Incoming = unpack(self._socket.recv(), self._incoming)
        return message

    def poll(self, seconds: float) -> Incoming | None:
        """The next message, or None if none comes in time."""
        return self.receive() if self._socket.poll(int(1000 * seconds)) else None
