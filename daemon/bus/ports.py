"""Finds an address for a daemon that must not get in the way of another."""

import socket

from shotloop.daemon.bus.access import split_address


def free_bus(preferred: str | None = None) -> str:
    """A loopback bus address whose two ports are free: the preferred one's, if they are."""
    wanted = split_address(preferred)[1] if preferred else 0
    while True:
        with socket.create_server(("127.0.0.1", 0)) as any_port:
            port = wanted or any_port.getsockname()[1]
        try:
            with (
                socket.create_server(("127.0.0.1", port)),
                socket.create_server(("127.0.0.1", port + 1)),
            ):
                return f"tcp://127.0.0.1:{port}"
        except (OSError, OverflowError):
            wanted = 0
