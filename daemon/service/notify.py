"""Tells systemd how the daemon is doing, by the datagrams that sd_notify(3) describes."""

import contextlib
import math
import os
import socket

# systemd asks for two beats in each watchdog period; four leave room for a slow turn.
BEATS_PER_PERIOD = 4


class Notifier:
    """The daemon's line to its service manager. Without one, every method does nothing.

    Make it before starting any child: it takes systemd's variables out of the environment,
    so that a user's command does not speak for the service.
    """

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval = _watchdog_period() / BEATS_PER_PERIOD
        self._last_beat = -math.inf
        self._status = ""

    def ready(self) -> None:
        """The bus answers, so units ordered after this one may start."""
        self._send("READY=1")

    def status(self, text: str) -> None:
        """Set the line that `systemctl status` shows. Repeating a text costs nothing."""
        # A line break would start another assignment.
        if text != self._status and self._send("STATUS=" + " ".join(text.split())[:500]):
            self._status = text

    def beat(self, now: float) -> None:
        """Feed the watchdog. Call it on every turn of the main loop, with a monotonic time."""
        if self._interval and now - self._last_beat >= self._interval and self._send("WATCHDOG=1"):
            self._last_beat = now

    def stopping(self) -> None:
        """The daemon has begun to shut down."""
        self._send("STOPPING=1")

    def extend(self, seconds: float) -> None:
        """Ask for this long from now to finish starting or stopping, as a slow ramp needs."""
        self._send(f"EXTEND_TIMEOUT_USEC={math.ceil(seconds * 1e6)}")

    def _send(self, message: str) -> bool:
        """Whether the message went. A busy or absent manager never holds up the main loop."""
        if self._address:
            with (
                contextlib.suppress(OSError),
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line,
            ):
                line.setblocking(False)
                line.sendto(message.encode(errors="replace"), self._address)
                return True
        return False


def _watchdog_period() -> float:
    """In seconds; 0 if there is no watchdog, or if it watches another process."""
    microseconds = os.environ.pop("WATCHDOG_USEC", "0")
    watched = os.environ.pop("WATCHDOG_PID", str(os.getpid()))
    return int(microseconds) / 1e6 if watched == str(os.getpid()) else 0.0
