"""The process that follows the journal into the HDF5 log."""

import sqlite3
import sys
from pathlib import Path

from shotloop.daemon.core import platform
from shotloop.daemon.core.link import Link
from shotloop.daemon.core.records import Header
from shotloop.daemon.log.journal import Journal
from shotloop.daemon.log.layout import TABLES, Layout
from shotloop.daemon.log.writer import LogWriter

LOOK_EVERY = 0.1
_LOGGED = [table.record for table in TABLES]


class Stream:
    def __init__(self, journal: Path, log: Path) -> None:
        self.journal, self.path = Journal(journal), log
        self.written = 0
        self._writer = self._rebuild(None)

    def catch_up(self) -> None:
        before = self.written
        for last, records in self.journal.batches(self.written, kinds=(Header, *_LOGGED)):
            new_header = any(isinstance(record, Header) for record in records)
            if new_header or self._writer.layout.fit(records):
                self._writer = self._rebuild(self._writer)
                break
            self._writer.append(records)
            self.written = last
        if self.written != before:
            self.journal.checkpoint()

    def seal(self) -> None:
        """Close the log, and prove that the journal is no longer needed for what it holds."""
        while self.written < self.journal.last_id:
            self.catch_up()
        self._writer.close()
        self._writer.verify()
        self.journal.close()

    def _rebuild(self, old: LogWriter | None) -> LogWriter:
        """SWMR can add no dataset, and a crashed file is not to be trusted: write a new one."""
        self.written = self.journal.last_id
        header = self.journal.latest(Header)
        assert header is not None
        layout = Layout(header)
        for _, records in self.journal.batches(end=self.written, kinds=_LOGGED):
            layout.fit(records)
        writer = LogWriter(self.path, layout)
        for _, records in self.journal.batches(end=self.written, kinds=_LOGGED):
            writer.append(records)
        if old is not None:
            old.close()
        writer.publish(live=True)
        return writer


def main() -> None:
    link = Link()
    platform.lower_priority(5)
    stream = None
    try:
        while True:
            order = link.receive(LOOK_EVERY if stream else None)
            if order and stream is None:
                stream = Stream(Path(order["journal"]), Path(order["log"]))
                link.send("opened", log=order["log"])
            if stream and order and order["kind"] == "seal":
                stream.seal()
                link.send("sealed", log=order["log"], written=stream.written)
                stream = None
            elif stream:
                stream.catch_up()
    except (OSError, RuntimeError, sqlite3.Error) as error:
        # HDF5 cannot be relied on after a failed write, so a new process starts over.
        link.send("failed", message=str(error))
        link.receive(1.0)
        sys.exit(1)


if __name__ == "__main__":
    main()
