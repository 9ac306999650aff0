"""A child process's line to the daemon. The other end is `service.supervisor`."""

import os
import signal
import sys
from typing import Any

import zmq

from shotloop.daemon.core import platform
from shotloop.daemon.core.codec import pack, unpack

Message = dict[str, Any]


class Link:
    def __init__(self) -> None:
        # The daemon decides when a child ends: the apparatus must live to make things safe.
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, lambda *_: None)
        introduction = sys.stdin.buffer.readline()
        if not introduction:
            sys.exit(1)
        # The daemon holds our standard input open for as long as it lives.
        platform.die_when_closed(os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        address, identity = introduction.split()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.set(zmq.ROUTING_ID, identity)
        self._socket.connect(address.decode())
        self.send("hello")

    def send(self, kind: str, **fields: Any) -> None:
        self._socket.send(pack({"kind": kind, **fields}))

    def receive(self, timeout: float | None = None) -> Message | None:
        """The next message, or None after `timeout` seconds."""
        if timeout is not None and not self._socket.poll(int(1000 * timeout)):
            return None
        message: Message = unpack(self._socket.recv())
        return message
