"""Takes commands off the bus, and holds each reply until what it reports is on the disk."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import zmq

from shotloop.daemon.bus import messages
from shotloop.daemon.core.errors import Refused, refusing
from shotloop.daemon.core.link import send_frames, waiting_messages
from shotloop.daemon.core.status import Status
from shotloop.daemon.run.commands import Commands
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.service.storage import DataFolder

logger = logging.getLogger(__name__)

# A flood of commands waits its turn, so that it cannot keep a shot waiting.
MOST_PER_TURN = 16
# `start` answers once the run is under way or has failed to be, but no later than this.
START_PATIENCE = 1.5
# More would take long enough to delay a shot.
VALUES_PER_REPLY = 30_000
_QUERIES = ("status", "best", "front", "shots")
_WHILE_STOPPING = (*_QUERIES, "ask", "abort", "stop")
# These promise nothing that is stored, or must work at all costs. The status shows the error.
_DESPITE_THE_DISK = (*_QUERIES, "pause", "stop", "abort")


@dataclass
class _Reply:
    envelope: list[bytes]
    received: float
    identifier: Any = None
    command: str = ""
    result: Any = None
    refusal: Refused | None = None


class Requests:
    """The bus's command socket, and the replies that are waiting for a commit."""

    def __init__(
        self,
        socket: zmq.Socket[bytes],
        manager: RunManager,
        storage: DataFolder,
        status: Callable[[], Status],
    ) -> None:
        self.socket, self.manager, self.storage, self.status = socket, manager, storage, status
        self.commands = Commands(manager)
        self._replies: list[_Reply] = []

    def take(self) -> None:
        for frames in islice(waiting_messages(self.socket), MOST_PER_TURN):
            # A REQ socket puts an empty frame before its message; a DEALER need not.
            body = frames.index(b"", 1, -1) + 1 if b"" in frames[1:-1] else 1
            reply = _Reply(frames[:body], self.manager.outbox.clock.now)
            try:
                self._carry_out(frames[body:], reply)
            except Refused as refusal:
                reply.refusal = refusal
            # No message, however strange, may bring down the process that keeps things safe.
            except Exception as error:
                logger.exception("the command %r failed", reply.command)
                reply.refusal = Refused("internal", f"{type(error).__name__}: {error}")
            self._replies.append(reply)

    def answer(self, write_error: str) -> None:
        replies, self._replies = self._replies, []
        for reply in replies:
            if write_error and not reply.refusal and reply.command not in _DESPITE_THE_DISK:
                reply.refusal = Refused("storage", f"{write_error}; make room, then try again")
            if reply.refusal:
                data = messages.failure(reply.identifier, reply.refusal)
            elif reply.command == "start" and self._still_starting(reply.received):
                self._replies.append(reply)
                continue
            else:
                plain = reply.result is None and reply.command != "best"
                data = messages.success(reply.identifier, self.status() if plain else reply.result)
            send_frames(self.socket, *reply.envelope, data)

    def _carry_out(self, frames: list[bytes], reply: _Reply) -> None:
        request = messages.decode(frames)
        reply.identifier = request.get("id")
        reply.command, command = messages.parse(request)
        if self.manager.stopping and reply.command not in _WHILE_STOPPING:
            raise Refused("stopping", "the daemon is stopping; send this again once it is back")
        if isinstance(command, messages.Shots):
            affordable = max(1, VALUES_PER_REPLY // self.manager.experiment.space.dim)
            with refusing("storage"):
                rows = self.storage.shots(command.first, min(command.limit, affordable))
            reply.result = {"shots": rows, "next": command.first + len(rows)}
        elif isinstance(command, messages.Ask):
            reply.result = self.commands.ask(command, reply.identifier)
        else:
            reply.result = getattr(self.commands, reply.command)(command)

    def _still_starting(self, since: float) -> bool:
        run = self.manager.active
        if run is None or self.manager.outbox.clock.reached(since + START_PATIENCE):
            return False
        under_way = run.cause or run.state.last_number is not None or run.model.has_spoken
        return not (under_way and self.storage.log_exists)
