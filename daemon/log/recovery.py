"""Takes up a journal that a daemon left: migrated if it is old, mended from its log if damaged."""

import heapq
import itertools
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from msgspec import convert

from shotloop.daemon.core import records as r
from shotloop.daemon.core.enums import EndCause
from shotloop.daemon.core.files import draft_of
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.observation import discarded_after
from shotloop.daemon.core.platform import sync_folder, when_free
from shotloop.daemon.core.records import Attempt, Event, Record, RunSettings, Shot
from shotloop.daemon.log.columns import LogError
from shotloop.daemon.log.journal import VERSION, Journal, files_of
from shotloop.daemon.log.migration import change_told_by, records_of_version_1
from shotloop.daemon.log.reader import Log, open_log
from shotloop.daemon.log.successors import newest

# What reading a damaged journal raises. Version 1 has no checksums, so its damage is decoded.
_DAMAGE = (sqlite3.DatabaseError, ValueError, KeyError, TypeError)


def recover(path: Path) -> tuple[Journal, str]:
    """The journal, in today's version and with no less in it than its log; and what was wrong."""
    with ExitStack() as stack:
        log = journal = None
        with suppress(LogError):
            log = stack.enter_context(open_log(path.with_suffix(".h5")))
        try:
            journal = Journal(path)
            if journal.version > VERSION:
                raise OSError(f"{path} has version {journal.version}; upgrade shotloop to go on")
            if journal.version == 1:
                journal = rewrite(path, records_of_version_1(journal), journal)
            counts = journal.check()
            if not log or Counter(log.counts) <= counts:
                return journal, ""
            damage = "it held less than its log"
        except _DAMAGE as error:
            # A full or forbidden disk is no reason to take the journal for damaged.
            if _is_the_disks(error) and path.exists():
                raise
            damage = str(error) if path.exists() else "it had been deleted"
        for file in filter(Path.exists, [*files_of(path), newest(path.with_suffix(".h5"))]):
            shutil.copy(file, f"{file}.damaged")
        return rewrite(path, _salvaged(journal, log), journal), damage


def rewrite(path: Path, records: Iterable[Record], old: Journal | None) -> Journal:
    """Put a new journal in an old one's place. `records` may be reading from the old one."""
    draft = draft_of(path)
    for file in files_of(draft):
        file.unlink(missing_ok=True)
    with closing(Journal(draft, create=True)) as new:
        new.commit(records)
    if old:
        old.close()
    for file in files_of(path)[1:]:
        when_free(file.unlink, missing_ok=True)
    when_free(draft.replace, path)
    sync_folder(path.parent)
    return Journal(path)


def _is_the_disks(error: Exception) -> bool:
    names = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_BUSY")
    return getattr(error, "sqlite_errorname", "").startswith(names)


def _salvaged(journal: Journal | None, log: Log | None) -> Iterator[Record]:
    """The journal's records up to the damage, and then the rest as the log tells it."""
    had: Counter[type] = Counter()
    settings = None
    with suppress(*_DAMAGE):
        if journal:
            old = journal.version == 1
            for record in records_of_version_1(journal) if old else journal.records():
                had[type(record)] += 1
                settings = record if isinstance(record, RunSettings) else settings
                yield record
    if log is None:
        return
    yield log.header
    shots = itertools.chain.from_iterable(log.whole_rows(had[Shot]))
    rest = shots, log.attempts[had[Attempt] :], log.events[had[Event] :]
    rows: Iterable[Shot | Attempt | Event] = heapq.merge(
        *rest, key=lambda row: row.time if isinstance(row, Event) else row.finished
    )
    goal = RunGoal.of(log.header)
    for row in rows:
        if isinstance(row, Shot):
            row.measures = goal.measures(row.values, {"cost": row.cost} | row.readings)
            row.crossed = goal.breaches(goal.hard_limits, row.measures)
        if not isinstance(row, Event):
            request = r.ShotRequest(row.values, getattr(row, "source", ""))
            yield r.ShotIssued(row.number, request, row.started)
        elif steered := _steered(settings, row):
            yield (settings := steered)
        elif change := change_told_by(row):
            yield change
        yield row
    if settings is None:
        yield r.Ending(EndCause.INTERRUPTED, "its settings were lost with its journal")


def _steered(settings: RunSettings | None, event: Event) -> RunSettings | None:
    data = event.data
    if event.kind == "started" and "steering" in data:
        return convert(data["steering"], RunSettings)
    if settings and event.kind == "discarded":
        return replace(settings, discarded=discarded_after(settings.discarded, event))
    if settings and event.kind == "steered":
        if data.keys() <= settings.stop.keys():
            return replace(settings, stop=settings.stop | data)
        return replace(settings, **data)
    return None
