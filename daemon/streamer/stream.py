"""Keeps a log level with its journal."""

import faulthandler
import time
from contextlib import suppress
from pathlib import Path

from shotloop.daemon.core.records import Header
from shotloop.daemon.log import successors
from shotloop.daemon.log.columns import LogError
from shotloop.daemon.log.journal import Checkpointer, Journal
from shotloop.daemon.log.layout import TABLES, Layout
from shotloop.daemon.log.reader import open_log
from shotloop.daemon.log.writer import LogWriter

HUNG_AFTER = 120.0
_LOGGED = [table.record for table in TABLES]


class LogStream:
    """Writes a journal's log afresh, and then appends what is committed."""

    def __init__(self, journal: Path, log: Path) -> None:
        self.journal, self.path = Journal(journal), log
        self._checkpointer = Checkpointer(journal)
        self.written = logged = 0
        self._promote_at, self._promote_after = 0.0, 1.0
        with suppress(LogError), open_log(log) as earlier:
            logged = len(earlier)
        self._writer = self._rebuild(None, logged)

    def catch_up(self) -> None:
        if not self._writer.is_in_place or self._should_promote():
            self._writer = self._rebuild(self._writer, self._writer.shots)
        for last, records in self.journal.batches(self.written, kinds=(Header, *_LOGGED)):
            new_header = any(isinstance(record, Header) for record in records)
            if new_header or self._writer.layout.fit(records):
                self._writer = self._rebuild(self._writer, self._writer.shots)
                break
            # HDF5 waits for ever on metadata that is damaged under it. A new process starts over.
            faulthandler.dump_traceback_later(HUNG_AFTER, exit=True)
            self._writer.append(records)
            faulthandler.cancel_dump_traceback_later()
            self.written = last
            self._checkpointer.checkpoint()

    def seal(self) -> None:
        """Close the log, and prove that the journal is no longer needed for what it holds."""
        self.catch_up()
        while self.written < self.journal.last_id:
            self.catch_up()
        self._writer.close()
        self._writer.verify()
        self._checkpointer.close()
        self.journal.close()

    def _should_promote(self) -> bool:
        """Whether a successor is being written, and the log's reader has let go."""
        if self._writer.path == self.path:
            self._promote_after = 1.0
            return False
        if time.monotonic() < self._promote_at or not successors.is_free(self.path):
            return False
        # Less and less often, since it fails for as long as the successor has a reader.
        self._promote_after *= 2
        self._promote_at = time.monotonic() + self._promote_after
        return True

    def _rebuild(self, old: LogWriter | None, logged: int) -> LogWriter:
        """SWMR can add no dataset, and a crashed file is not to be trusted: write a new one.

        It takes the place of one with `logged` shots only if it has as many.
        """
        self.written = self.journal.last_id
        header = self.journal.latest(Header)
        if header is None:
            raise OSError(f"{self.journal.path} has lost its header")
        layout = Layout(header)
        for _, records in self.journal.batches(end=self.written, kinds=_LOGGED):
            layout.fit(records)
        writer = LogWriter(self.path, layout)
        for _, records in self.journal.batches(end=self.written, kinds=_LOGGED):
            writer.append(records)
        if writer.shots < logged:
            raise OSError(f"the journal has lost shots that {self.path} holds; restart the daemon")
        if old is not None:
            old.close()
        writer.publish(live=True)
        return writer
