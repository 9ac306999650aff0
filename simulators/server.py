"""Serves one simulated instrument on a loopback port or a pseudo-terminal, faults included."""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import struct
import threading
import time
from typing import TYPE_CHECKING

from shotloop.simulators.faults import Saboteur
from shotloop.simulators.instruments.base import Instrument
from shotloop.simulators.instruments.syntax import Command, ScpiError, take_message

if TYPE_CHECKING:
    from shotloop.simulators.bench import Bench

LARGEST_MESSAGE = 4_000_000  # bytes
_SEND_TIMEOUT = 5.0


class _Terminal:
    """A pseudo-terminal with a socket's manners. Like a serial cable, it is never closed by use."""

    def __init__(self) -> None:
        import tty  # POSIX only

        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        os.set_blocking(self._near, False)
        self.path = os.ttyname(self._far)

    def fileno(self) -> int:
        return self._near

    def recv(self, size: int) -> bytes:
        return os.read(self._near, size)

    def sendall(self, data: bytes) -> None:
        with selectors.DefaultSelector() as room:
            room.register(self._near, selectors.EVENT_WRITE)
            while data and room.select(_SEND_TIMEOUT):
                data = data[os.write(self._near, data) :]

    def close(self) -> None:
        os.close(self._near)
        os.close(self._far)


_Line = socket.socket | _Terminal


class Server(threading.Thread):
    """One thread, like an instrument's one processor: while it hangs, every client waits."""

    def __init__(self, bench: Bench, name: str, instrument: Instrument, serial: bool) -> None:
        super().__init__(name=f"simulated {name}", daemon=True)
        self.saboteur = Saboteur(name, bench.faults.seed)
        self.powered = True
        self._bench = bench
        self._instrument = instrument
        self._stopping = threading.Event()
        self._selector = selectors.DefaultSelector()
        self._bell, self._bell_push = socket.socketpair()
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._lines: dict[_Line, bytearray] = {}
        # As in many real instruments, half an upload outlives the connection that brought it.
        self._unfinished = bytearray()
        self._broken: set[_Line] = set()  # each is reset when it next speaks
        self._back_at = 0.0  # the end of an outage
        self._silent = False
        self._listener: socket.socket | None = None
        if serial:
            terminal = _Terminal()
            self._attach(terminal)
            self.address = f"ASRL{terminal.path}::INSTR"
        else:
            self._listener = socket.create_server(("127.0.0.1", 0))
            self._selector.register(self._listener, selectors.EVENT_READ)
            self.address = f"TCPIP::127.0.0.1::{self._listener.getsockname()[1]}::SOCKET"

    def stop(self) -> None:
        self._stopping.set()
        self._bell_push.close()
        self.join()

    def interrupt(self, seconds: float, *, silent: bool, keep_connections: bool = False) -> None:
        """Be out of reach for a while. The caller holds the bench's lock."""
        self._back_at, self._silent = time.monotonic() + seconds, silent
        if not keep_connections:
            self._broken.update(
                line for line in list(self._lines) if isinstance(line, socket.socket)
            )

    def run(self) -> None:
        try:
            while not self._stopping.is_set():
                ready = {key.fileobj for key, _ in self._selector.select()}
                heard = [line for line in self._lines if line in ready]
                # The oldest client is heard out first, so that no command overtakes another.
                if heard:
                    self._receive(heard[0])
                elif self._listener is not None and self._listener in ready:
                    self._accept(self._listener)
        finally:
            for each in (*self._lines, self._listener, self._bell, self._selector):
                if each is not None:
                    each.close()

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            line = listener.accept()[0]
            self._attach(line)
            line.settimeout(_SEND_TIMEOUT)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _attach(self, line: _Line) -> None:
        self._lines[line], self._unfinished = self._unfinished, bytearray()
        self._selector.register(line, selectors.EVENT_READ)

    def _hang_up(self, line: _Line, *, reset: bool = False) -> None:
        """Forget what the line had brought, and close it unless it is a serial cable."""
        self._lines[line].clear()
        self._broken.discard(line)
        if isinstance(line, socket.socket):
            if reset:
                with contextlib.suppress(OSError):
                    line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._selector.unregister(line)
            del self._lines[line]
            line.close()

    def _receive(self, line: _Line) -> None:
        received = self._lines[line]
        try:
            data = line.recv(65_536)
        except OSError:
            data = b""
        away = time.monotonic() < self._back_at
        if away and self._silent and data:
            received.clear()
        elif away or not self.powered or line in self._broken:
            self._hang_up(line, reset=True)
        elif not data:
            if b"#" in received:
                self._unfinished = received.copy()
            self._hang_up(line)
        elif len(received) > LARGEST_MESSAGE:
            self._instrument.complain(ScpiError(-363, "Input buffer overrun"))
            self._hang_up(line)
        else:
            received += data
            while (message := take_message(received)) is not None:
                if message:
                    self._answer(line, message)

    def _answer(self, line: _Line, message: list[Command]) -> None:
        faults, instrument = self._bench.faults, self._instrument
        fault = self.saboteur.choose(message, faults)
        if fault:
            instrument.note("fault", fault, message[0].header)
        if fault == "hang":
            self._stopping.wait(faults.delay)
        if self._bench.latency:
            self._stopping.wait(self._bench.latency)
        reply = b""
        # A connection may drop before or after the command has got through.
        if fault != "drop" or self.saboteur.toss():
            with self._bench.lock:
                self._bench.advance()
                instrument.overloaded = fault == "overload"
                reply = instrument.execute(message)
        if fault == "drop":
            self._hang_up(line, reset=self.saboteur.toss())
        elif reply and fault != "silence":
            if fault == "late":
                self._stopping.wait(faults.delay)
            elif fault == "partial":
                reply = self.saboteur.cut(reply)
            elif fault == "garbled":
                reply = self.saboteur.garble(reply)
            with contextlib.suppress(OSError):
                line.sendall(reply)
