"""The daemon's side of the data folder: memory.json, the journal, and the streamer's orders."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.units import knob_units
from shotloop.daemon.core import ipc
from shotloop.daemon.core.codec import as_json
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.files import write_durably
from shotloop.daemon.core.platform import is_held_open, sync_folder
from shotloop.daemon.core.records import Header, Record, Shot, Values
from shotloop.daemon.log.history import logs_of, new_stem
from shotloop.daemon.log.journal import SUFFIX, Journal
from shotloop.daemon.log.summary import RunSummary, summary_of
from shotloop.daemon.run.persistent import PersistentState, PreviousBest
from shotloop.daemon.service.full_log import FullLog

MEMORY_FILE = "memory.json"
SPARE_BYTES = 16_000_000
# Of the latest logs, for a best setting. The daemon waits while each one is opened.
MOST_SEARCHED = 12
# A damaged journal may have lost numbers that were given out, so this many are passed over.
NUMBERS_SKIPPED = 1000


def load_persistent(folder: Path) -> PersistentState:
    path = folder / MEMORY_FILE
    try:
        return msgspec.json.decode(
            path.read_bytes() if path.exists() else b"{}", type=PersistentState
        )
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}); mend it or move it away") from None


def save_persistent(folder: Path, persistent: PersistentState) -> None:
    write_durably(folder / MEMORY_FILE, as_json(persistent, for_people=True))


class DataFolder:
    """The files of the present run. Its methods raise OSError when the disk fails them."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.folder = experiment, experiment.data_folder.resolve()
        self.persistent = load_persistent(self.folder)
        self.journal: Journal | None = None
        latest = self.persistent.latest
        self.log = self.folder / latest.log if latest else None
        self.log_exists = False
        self.sealed = True
        self.size = 0
        """Of the journal in bytes, when `shortage` last looked."""
        self._order: ipc.Stream | None = None
        self._full: FullLog | None = None
        self._retired: list[Journal] = []

    def recover(self) -> tuple[Header | None, str]:
        """Open the journal that an earlier daemon left. Returns its header, and any damage."""
        paths = sorted(self.folder.glob(f"*{SUFFIX}"), key=lambda path: -path.stat().st_mtime)
        if self.log and self.persistent.latest and self.persistent.latest.is_open:
            paths.append(self.log.with_suffix(SUFFIX))
        notes, found = [], {}
        for path in dict.fromkeys(paths):
            from shotloop.daemon.log.recovery import recover

            with _as_os_error(f"cannot read the journal {path}"):
                journal, damage = recover(path)
                header = journal.latest(Header)
            if header:
                mended = (
                    f"{path.name} was mended from the log, as {damage}; its last shots may be lost"
                )
                found[path.with_suffix(".h5").name] = journal, header, mended if damage else ""
                continue
            journal.delete()
            notes += [f"nothing of {path.stem} could be recovered, as {damage}"] * bool(damage)
        if not found:
            if self.persistent.latest:
                self.persistent.latest.is_open = False
            return None, "; ".join(notes)
        full = {header.continues for _, header, _ in found.values()}
        journal, header, damage = found.pop(next(name for name in found if name not in full))
        self._adopt(journal)
        if header.continues in found:
            self._full = FullLog(found.pop(header.continues)[0], journal)
        for other, *_ in found.values():
            other.close()
        return header, damage

    def begin(self, header: Header) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.retire()
        return self._adopt(self._new_journal(header, []))

    @property
    def is_rolling_over(self) -> bool:
        return self._full is not None

    def roll_over(self, records: Sequence[Record]) -> Path:
        full, header = self.journal, records[0]
        assert full is not None and self._full is None and isinstance(header, Header)
        # The new journal does not say which shot numbers have been given out.
        self.save()
        journal = self._new_journal(header, records)
        self._full = FullLog(full, journal)
        return self._adopt(journal)

    def _new_journal(self, header: Header, records: Sequence[Record]) -> Journal:
        stem = new_stem(header.name, header.stage)
        stems = (stem + f"_{count}" * (count > 1) for count in range(1, 10**6))
        free = next(stem for stem in stems if not any(self.folder.glob(f"{stem}.*")))
        with _as_os_error(f"cannot make a journal in {self.folder}"):
            journal = Journal(self.folder / f"{free}{SUFFIX}", create=True)
            try:
                journal.commit(records)
                sync_folder(self.folder)
            except (sqlite3.Error, OSError):
                journal.delete()
                raise
        return journal

    def commit(self, records: Sequence[Record]) -> None:
        assert self.journal is not None
        self.sealed = False
        with _as_os_error(f"cannot write to {self.journal.path}"):
            self.journal.commit(records)

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        save_persistent(self.folder, self.persistent)

    def put_back(self) -> None:
        """Write a deleted journal again, from the connection that still has it open."""
        from shotloop.daemon.log.recovery import rewrite

        old = self.journal
        assert old is not None
        self.save()
        with _as_os_error(f"cannot put back {old.path}, which was deleted"):
            self._adopt(rewrite(old.path, old.records(), old))

    def next_order(self, *, seal: bool) -> ipc.Stream | None:
        """What the streamer should be told now, if it has not been already."""
        if full := self._full:
            if self._order or full.sealed:
                return None
            with _as_os_error(f"cannot write to {full.journal.path}"):
                self._order = full.order_to_seal()
            return self._order
        if self.journal is None or self.sealed or (self._order and self._order.seal >= seal):
            return None
        self._order = ipc.Stream(str(self.journal.path), str(self.log), seal)
        return self._order

    def streamer_lost(self) -> None:
        self._order = None

    def handle(self, message: ipc.Opened | ipc.Sealed) -> None:
        if self._full and message.log == str(self._full.log) and isinstance(message, ipc.Sealed):
            self._order, self._full.sealed = None, message.written == self._full.journal.last_id
        elif self.journal and message.log == str(self.log):
            self.log_exists = True
            if isinstance(message, ipc.Sealed):
                self._order, self.sealed = None, message.written == self.journal.last_id

    def retire(self) -> None:
        """Delete a journal whose log is sealed. Its shot numbers must be remembered first."""
        if self.journal:
            assert self.sealed
            if self.persistent.latest:
                self.persistent.latest.is_open = False
            self.save()
            self._retired.append(self.journal)
            self.journal = None
            self.delete_retired()

    @property
    def has_retired(self) -> bool:
        return bool(self._retired)

    def delete_retired(self) -> None:
        """Windows keeps a journal for as long as the trainer has it open, so call this again."""
        if (full := self._full) and full.sealed:
            # Or a later daemon would miss the full journal, and take it for deleted.
            self.save()
            full.save_result()
            self._retired.append(full.journal)
            self._full = None
        for journal in list(self._retired):
            self._retired.remove(journal)
            try:
                journal.delete()
            except OSError as error:
                if not is_held_open(error):
                    raise
                self._retired.append(journal)

    def shortage(self) -> str:
        """Why the run should pause now, while there is still room to finish its log."""
        try:
            # The streamer may have to write the whole log again beside the old one.
            with _as_os_error("its journal cannot be read"):
                self.size = self.journal.size if self.journal else 0
            needed = SPARE_BYTES + self.size * 3 // 2
            free = shutil.disk_usage(self.folder).free
        except OSError as error:
            return f"the data folder {self.folder} is out of reach: {error.strerror or error}"
        if free >= needed:
            return ""
        return f"the disk has {free / 1e6:.0f} MB free, and the log needs {needed / 1e6:.0f} MB"

    def shots(self, first: int, limit: int) -> list[Shot]:
        if self.journal:
            return self.journal.shots(first, limit)
        if self.log is None:
            return []
        from shotloop.daemon.log.reader import open_log

        with open_log(self.log) as log:
            return log.rows(first, first + limit)

    def inside(self, name: str) -> Path:
        path = (self.folder / name).resolve()
        if not path.is_relative_to(self.folder):
            raise ValueError(f"{name!r} is outside the data folder; copy the log into it")
        return path

    def warm_start_log(self, path: Path, header: Header) -> str:
        from shotloop.daemon.trainer.warm_start import check_warm_start

        check_warm_start(path, header)
        return str(path.resolve())

    def last_best(self, experiment: Experiment) -> PreviousBest | None:
        unended = None
        for log in logs_of(experiment.name, self.folder)[:MOST_SEARCHED]:
            with suppress(InputError):
                run = summary_of(log)
                if run.name == experiment.name and run.best and not (run.unmet or run.best.unmet):
                    found = PreviousBest(log.name, _still_meant(run, experiment), run.best.readings)
                    if run.cause:
                        return found
                    unended = unended or found
        return unended

    def _adopt(self, journal: Journal) -> Path:
        self.journal, self.log = journal, journal.path.with_suffix(".h5")
        self.sealed, self.log_exists, self._order, self.size = False, False, None, 0
        return self.log


def _still_meant(run: RunSummary, experiment: Experiment) -> Values:
    """Its best values, but for knobs that have gone or are now in other units."""
    from shotloop.daemon.formats.columns import same_units

    assert run.best is not None
    driven = knob_units(experiment)
    return {
        name: run.best.values[name]
        for name, spec in experiment.parameters.items()
        if name in run.best.values
        and same_units(run.units.get(name, ""), spec.units or driven.get(name, ""))
    }


@contextmanager
def _as_os_error(what: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise OSError(f"{what}: {error}") from None
