"""The daemon and its tools.

Importing this package needs pyzmq alone, so that a lab's control software can use `Client`.
"""

from typing import TYPE_CHECKING, Any

from shotloop.daemon.bus.client import BusError, Client
from shotloop.daemon.core.current_shot import current_shot
from shotloop.daemon.core.errors import BadShot, NotReady

if TYPE_CHECKING:
    from shotloop.daemon.log.reader import open_log

__all__ = ["BadShot", "BusError", "Client", "NotReady", "current_shot", "open_log"]


def __getattr__(name: str) -> Any:
    if name != "open_log":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shotloop.daemon.log.reader import open_log

    return open_log
