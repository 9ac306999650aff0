"""The write-ahead record of a run, in SQLite. The daemon writes; the others follow."""

import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from shotloop.daemon.core import records as r
from shotloop.daemon.core.codec import pack, unpack
from shotloop.daemon.core.goal import is_trace
from shotloop.daemon.core.records import Record, Shot
from shotloop.daemon.core.results import RunResult

SUFFIX = ".journal"
VERSION = 2

# The tags and the records' field names are the stored format: changing one needs a migration.
TAGS: dict[type[Any], str] = {
    r.Header: "header",
    r.Shot: "shot",
    r.Attempt: "attempt",
    r.Event: "event",
    r.ShotIssued: "issued",
    r.EarlierShots: "earlier shots",
    r.ContextRead: "context",
    r.Queued: "queued",
    r.Cancelled: "cancelled",
    r.ReadingsKept: "readings",
    r.Position: "position",
    r.RunSettings: "settings",
    r.Connected: "connected",
    r.Paused: "paused",
    r.Resumed: "resumed",
    r.StopRequested: "stop requested",
    r.ConfirmationBegun: "confirmation begun",
    r.ConfirmationDropped: "confirmation dropped",
    r.ClockJumped: "clock jumped",
    r.Ending: "ending",
    RunResult: "ended",
}
_KINDS = {tag: kind for kind, tag in TAGS.items()}
_MARK_EVERY = 1000
_BATCH_BYTES = 2_000_000

R = TypeVar("R", bound=Record)


class Journal:
    """One run's records, in order. A damaged one raises sqlite3.Error when it is read."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        uri = f"{path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}"
        self.db = sqlite3.connect(uri, uri=True)
        try:
            self._configure(create=create)
        except sqlite3.Error:
            # Windows could not replace a damaged journal that was left open.
            self.db.close()
            raise
        self._marks = [0]
        self._inodes = self._present_inodes()

    def _configure(self, *, create: bool) -> None:
        self.db.execute("PRAGMA synchronous = FULL")
        # On macOS a plain fsync leaves the data in the drive's cache.
        self.db.execute("PRAGMA fullfsync = ON")
        # The streamer checkpoints, so that no shot waits for it.
        self.db.execute("PRAGMA wal_autocheckpoint = 0")
        self.db.execute("PRAGMA journal_size_limit = 16000000")
        if create:
            if self._one("PRAGMA journal_mode = WAL") != "wal":
                raise sqlite3.OperationalError("it has no write-ahead log; use a local disk")
            # Traces have their own column, so that readers with no use for them skip them.
            # The index spares `latest` a search through all the shots.
            self.db.executescript(
                f"BEGIN; PRAGMA user_version = {VERSION}; CREATE TABLE entries"
                " (id INTEGER PRIMARY KEY, kind TEXT, body BLOB, traces BLOB);"
                " CREATE INDEX rare ON entries (kind) WHERE kind = 'header' OR kind = 'settings';"
                " COMMIT"
            )

    def commit(self, records: Iterable[Record]) -> None:
        """All or none, and on the disk when this returns."""
        with self.db:
            self.db.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?)", map(_row, records))

    @property
    def version(self) -> int:
        """The first release's journals state none."""
        return self._one("PRAGMA user_version") or 1

    @property
    def last_id(self) -> int:
        return self._one("SELECT max(id) FROM entries") or 0

    @property
    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self._one(query))

    @property
    def is_in_place(self) -> bool:
        """False once a file of it has been deleted or replaced, which SQLite does not notice."""
        return self._present_inodes() == self._inodes

    def check(self) -> Counter[type[Record]]:
        """Read every byte, and raise sqlite3.Error if one has changed. Counts each kind."""
        counts: Counter[type[Record]] = Counter()
        for kind, body, traces in self.db.execute("SELECT kind, body, traces FROM entries"):
            counts[_kind(kind)] += 1
            _checked(body)
            if traces:
                _checked(traces)
        return counts

    def batches(
        self,
        after: int = 0,
        end: int | None = None,
        *,
        kinds: Iterable[type[Record]] = TAGS,
        traces: bool = True,
    ) -> Iterator[tuple[int, list[Record]]]:
        """Yield (last id, records) up to `end` or the present end, in pieces that fit in memory.

        No transaction is held between pieces, because it would keep the WAL from being reused.
        """
        end = self.last_id if end is None else end
        tags = [TAGS[kind] for kind in kinds]
        query = (
            f"SELECT id, kind, body, {'traces' if traces else 'NULL'} FROM entries"
            f" WHERE id > ? AND id <= ? AND kind IN ({','.join('?' * len(tags))})"
        )
        while after < end:
            rows, size = [], 0
            with closing(self.db.execute(query, (after, end, *tags))) as cursor:
                after = end
                for row in cursor:
                    rows.append(row)
                    if (size := size + len(row[2]) + len(row[3] or b"")) > _BATCH_BYTES:
                        after = row[0]
                        break
            yield after, [_record(*row[1:]) for row in rows]

    def records(self, *, traces: bool = True) -> Iterator[Record]:
        """One by one, so that all those before a damaged one are given.

        `traces` is of the shots only: readings that await their cost may yet become one.
        """
        wanted = "traces" if traces else f"CASE WHEN kind != '{TAGS[Shot]}' THEN traces END"
        query = f"SELECT kind, body, {wanted} FROM entries"
        return starmap(_record, self.db.execute(query))

    def latest(self, kind: type[R]) -> R | None:
        query = "SELECT kind, body, traces FROM entries WHERE kind = ? ORDER BY id DESC LIMIT 1"
        rows = self.db.execute(query, (TAGS[kind],)).fetchall()
        return _record(*rows[0]) if rows else None  # type: ignore[return-value]

    def shots(self, first: int, limit: int) -> list[Shot]:
        """Rows of the log, without their arrays."""
        shots = f"FROM entries WHERE id > ? AND kind = '{TAGS[Shot]}' LIMIT ? OFFSET ?"
        mark, offset = divmod(first, _MARK_EVERY)
        while len(self._marks) <= mark:
            arguments = (self._marks[-1], 1, _MARK_EVERY - 1)
            if not (found := self.db.execute(f"SELECT id {shots}", arguments).fetchall()):
                return []
            self._marks.append(found[0][0])
        rows = self.db.execute(f"SELECT body {shots}", (self._marks[mark], limit, offset))
        return [without_arrays(unpack(_checked(body), Shot)) for (body,) in rows]

    def close(self) -> None:
        self.db.close()

    def delete(self) -> None:
        self.close()
        for file in files_of(self.path):
            file.unlink(missing_ok=True)

    def _one(self, query: str) -> Any:
        return self.db.execute(query).fetchall()[0][0]

    def _present_inodes(self) -> list[int]:
        try:
            # Not pathlib, as this runs between shots.
            return [os.stat(f"{self.path}{end}").st_ino for end in ("", "-wal")]  # noqa: PTH116
        except OSError:
            return []


class Checkpointer:
    """Moves a journal's write-ahead log into its main file, without holding up the daemon."""

    def __init__(self, path: Path) -> None:
        self._mover, self._reader = Journal(path).db, Journal(path).db

    def checkpoint(self) -> None:
        # The WAL starts over only if a checkpoint has caught up, so chase a busy writer a little.
        for _ in range(3):
            # Before SQLite 3.51.3, commits are lost if the WAL starts over just as a checkpoint
            # begins. While another connection is reading, the two cannot both happen.
            with self._reader:
                self._reader.execute("BEGIN")
                self._reader.execute("SELECT max(id) FROM entries").fetchall()
                self._mover.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        self._mover.close()
        self._reader.close()


def files_of(journal: Path) -> Sequence[Path]:
    return [Path(f"{journal}{ending}") for ending in ("", "-wal", "-shm")]


def without_arrays(shot: Shot) -> Shot:
    readings = {k: v for k, v in shot.readings.items() if not isinstance(v, np.ndarray)}
    return shot if len(readings) == len(shot.readings) else replace(shot, readings=readings)


def _row(record: Record) -> tuple[str, bytes, bytes | None]:
    readings = getattr(record, "readings", {})
    traces = {name: value for name, value in readings.items() if is_trace(value)}
    if traces:
        rest = {name: value for name, value in readings.items() if name not in traces}
        record = replace(record, readings=rest)  # type: ignore[arg-type]
    return TAGS[type(record)], _with_checksum(record), _with_checksum(traces) if traces else None


def _record(tag: str, body: bytes, traces: bytes | None) -> Record:
    record: Record = unpack(_checked(body), _kind(tag))
    if traces:
        record.readings.update(unpack(_checked(traces)))  # type: ignore[union-attr]
    return record


def _kind(tag: str) -> type[Record]:
    if tag not in _KINDS:
        raise sqlite3.DatabaseError(f"a record is of no known kind: {tag!r:.40}")
    return _KINDS[tag]


def _with_checksum(value: Any) -> bytes:
    """SQLite checks its own structure, but not what the rows hold."""
    data = pack(value)
    return zlib.crc32(data).to_bytes(4) + data


def _checked(blob: bytes) -> memoryview:
    if isinstance(blob, bytes) and zlib.crc32(data := memoryview(blob)[4:]).to_bytes(4) == blob[:4]:
        return data
    raise sqlite3.DatabaseError("a record does not match its checksum")
