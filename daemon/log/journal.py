"""The write-ahead record of a run, in SQLite. The daemon writes; the others follow."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar, get_args

import numpy as np

from shotloop.daemon.core.codec import pack, unpack
from shotloop.daemon.core.records import Record, Shot

SUFFIX = ".journal"

_KINDS = {kind.__name__: kind for kind in get_args(Record)}
_MARK_EVERY = 1000
_BATCH_BYTES = 2_000_000

R = TypeVar("R", bound=Record)


class Journal:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        uri = f"{path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}"
        self._db = sqlite3.connect(uri, uri=True)
        self._db.execute("PRAGMA synchronous = FULL")
        # The streamer checkpoints, so that no shot waits for it.
        self._db.execute("PRAGMA wal_autocheckpoint = 0")
        self._db.execute("PRAGMA journal_size_limit = 16000000")
        if create:
            self._db.execute("PRAGMA journal_mode = WAL")
            # Traces have their own column, so that readers with no use for them skip them.
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS entries"
                " (id INTEGER PRIMARY KEY, kind TEXT, body BLOB, traces BLOB)"
            )
        self._marks = [0]

    def commit(self, records: Sequence[Record]) -> None:
        """All or none, and on the disk when this returns."""
        with self._db:
            self._db.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?)", map(_row, records))

    @property
    def last_id(self) -> int:
        return self._db.execute("SELECT max(id) FROM entries").fetchone()[0] or 0

    @property
    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self._db.execute(query).fetchone()[0])

    def batches(
        self,
        after: int = 0,
        end: int | None = None,
        *,
        kinds: Iterable[type[Record]] = get_args(Record),
        traces: bool = True,
    ) -> Iterator[tuple[int, list[Record]]]:
        """Yield (last id, records) up to `end` or the present end, in pieces that fit in memory.

        No transaction is held between pieces, because it would keep the WAL from being reused.
        """
        end = self.last_id if end is None else end
        names = [kind.__name__ for kind in kinds]
        query = (
            f"SELECT id, kind, body, {'traces' if traces else 'NULL'} FROM entries"
            f" WHERE id > ? AND id <= ? AND kind IN ({','.join('?' * len(names))})"
        )
        while after < end:
            rows, size = [], 0
            with closing(self._db.execute(query, (after, end, *names))) as cursor:
                after = end
                for row in cursor:
                    rows.append(row)
                    if (size := size + len(row[2]) + len(row[3] or b"")) > _BATCH_BYTES:
                        after = row[0]
                        break
            yield after, [_record(*row[1:]) for row in rows]

    def records(self, *, traces: bool = True) -> Iterator[Record]:
        for _, batch in self.batches(traces=traces):
            yield from batch

    def latest(self, kind: type[R]) -> R | None:
        query = "SELECT kind, body, traces FROM entries WHERE kind = ? ORDER BY id DESC LIMIT 1"
        rows = self._db.execute(query, (kind.__name__,)).fetchall()
        return _record(*rows[0]) if rows else None  # type: ignore[return-value]

    def shots(self, first: int, limit: int) -> list[Shot]:
        """Rows of the log, without their traces."""
        shots = "FROM entries WHERE id > ? AND kind = 'Shot' LIMIT ? OFFSET ?"
        mark, offset = divmod(first, _MARK_EVERY)
        while len(self._marks) <= mark:
            arguments = (self._marks[-1], 1, _MARK_EVERY - 1)
            if not (found := self._db.execute(f"SELECT id {shots}", arguments).fetchall()):
                return []
            self._marks.append(found[0][0])
        rows = self._db.execute(f"SELECT body {shots}", (self._marks[mark], limit, offset))
        return [Shot(**unpack(body)) for (body,) in rows]

    def checkpoint(self) -> None:
        # The WAL starts over only if a checkpoint has caught up, so chase a busy writer a little.
        for _ in range(3):
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        self._db.close()

    def delete(self) -> None:
        self.close()
        for ending in ("", "-wal", "-shm"):
            Path(f"{self.path}{ending}").unlink(missing_ok=True)


def _row(record: Record) -> tuple[str, bytes, bytes | None]:
    body = vars(record)
    readings = body.get("readings", {})
    traces = {name: value for name, value in readings.items() if isinstance(value, np.ndarray)}
    if traces:
        body = body | {"readings": {k: v for k, v in readings.items() if k not in traces}}
    return type(record).__name__, pack(body), pack(traces) if traces else None


def _record(kind: str, body: bytes, traces: bytes | None) -> Record:
    fields = unpack(body)
    if traces:
        fields["readings"] |= unpack(traces)
    record: Record = _KINDS[kind](**fields)
    return record
