"""Takes the daemon's orders to follow a journal, and to seal its log."""

import sqlite3
import sys
from pathlib import Path

from shotloop.daemon.core import ipc, platform
from shotloop.daemon.core.link import Link, Parent
from shotloop.daemon.log import successors
from shotloop.daemon.streamer.stream import LogStream

LOOK_EVERY = 0.1


def main() -> None:
    link: Link[ipc.Stream] = Link(Parent(), ipc.Stream)
    platform.lower_priority(5)
    stream, unpromoted = None, None
    try:
        while True:
            order = link.poll(LOOK_EVERY) if stream or unpromoted else link.receive()
            if unpromoted and not stream and not successors.promote_all(unpromoted):
                unpromoted = None
            if order and stream is None:
                stream = LogStream(Path(order.journal), Path(order.log))
                link.send(ipc.Opened(order.log))
            if stream and order and order.seal:
                stream.seal()
                unpromoted = _promote(stream.path)
                link.send(ipc.Sealed(order.log, stream.written))
                stream = None
            elif stream:
                stream.catch_up()
    except (OSError, RuntimeError, MemoryError, sqlite3.Error) as error:
        # HDF5 cannot be relied on after a failed write, so a new process starts over.
        link.send(ipc.Crashed(str(error) or type(error).__name__))
        link.poll(1.0)
        sys.exit(1)


def _promote(log: Path) -> Path | None:
    """Returns the folder, if it has successors whose logs are still open elsewhere."""
    left = successors.promote_all(log.parent)
    if (whole := successors.newest(log)) != log:
        print(
            f"Another program has {log.name} open, so the whole log is in {whole.name} for now. "
            "shotloop reads that one; keep the two together.",
            file=sys.stderr,
        )
    return log.parent if left else None


if __name__ == "__main__":
    main()
