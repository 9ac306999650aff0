"""The daemon's side of the data folder: its memory, the journal, and the streamer's orders."""

import json
import re
import shutil
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.parameters import describe
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.files import write_durably
from shotloop.daemon.core.link import Message
from shotloop.daemon.core.platform import sync_folder
from shotloop.daemon.core.records import Header, Record, Shot
from shotloop.daemon.log.journal import SUFFIX, Journal
from shotloop.daemon.run.turn import Memory

MEMORY_FILE = "memory.json"
SPARE_BYTES = 16_000_000


def load_memory(folder: Path) -> Memory:
    path = folder / MEMORY_FILE
    try:
        return Memory(**json.loads(path.read_bytes())) if path.exists() else Memory()
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}); mend it or move it away") from None


def save_memory(folder: Path, memory: Memory) -> None:
    write_durably(folder / MEMORY_FILE, json.dumps(asdict(memory), indent=1).encode())


class DataFolder:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.folder = experiment, experiment.data_folder.resolve()
        self.memory = load_memory(self.folder)
        self.journal: Journal | None = None
        self.log: Path | None = None
        self.log_exists = False
        self.sealed = True
        self._order: Message | None = None

    def recover(self) -> Header | None:
        """Open the journal that an earlier daemon left, if there is one with anything in it."""
        for path in sorted(self.folder.glob(f"*{SUFFIX}"), key=lambda p: -p.stat().st_mtime):
            try:
                journal = Journal(path, create=True)
                header = journal.latest(Header)
            except sqlite3.Error as error:
                raise OSError(f"cannot read the journal {path}: {error}") from None
            if header:
                self._adopt(journal)
                return header
            journal.delete()
        return None

    def begin(self, name: str) -> None:
        self.retire()
        stem = re.sub(r"[^\w-]+", "_", name)[:50] + time.strftime("_%Y-%m-%d_%H-%M-%S")
        stems = (stem + f"_{count}" * (count > 1) for count in range(1, 10**6))
        free = next(stem for stem in stems if not any(self.folder.glob(f"{stem}.*")))
        try:
            journal = Journal(self.folder / f"{free}{SUFFIX}", create=True)
        except sqlite3.Error as error:
            raise OSError(str(error)) from None
        sync_folder(self.folder)
        self._adopt(journal)

    def commit(self, records: Sequence[Record]) -> None:
        assert self.journal is not None
        self.sealed = False
        try:
            self.journal.commit(records)
        except sqlite3.Error as error:
            raise OSError(f"cannot write to {self.journal.path}: {error}") from None

    def next_order(self, *, seal: bool) -> Message | None:
        """What the streamer should be told now, if it has not been already."""
        if self.journal is None or self.sealed:
            return None
        kind = "seal" if seal else "follow"
        if self._order and self._order["kind"] in (kind, "seal"):
            return None
        self._order = {"kind": kind, "journal": str(self.journal.path), "log": str(self.log)}
        return self._order

    def streamer_lost(self) -> None:
        self._order = None

    def hear(self, message: Message) -> None:
        if self.journal and message["log"] == str(self.log):
            self.log_exists = True
            if message["kind"] == "sealed":
                self._order, self.sealed = None, message["written"] == self.journal.last_id

    def retire(self) -> None:
        """Delete a journal whose log is sealed. Its shot numbers must be remembered first."""
        if self.journal:
            assert self.sealed
            save_memory(self.folder, self.memory)
            journal, self.journal = self.journal, None
            journal.delete()

    def shortage(self) -> str:
        """Why the run should pause now, while there is still room to finish its log."""
        # The streamer may have to write the whole log again beside the old one.
        needed = SPARE_BYTES + (self.journal.size if self.journal else 0) * 3 // 2
        try:
            free = shutil.disk_usage(self.folder).free
        except OSError as error:
            return f"the data folder {self.folder} is out of reach: {error.strerror}"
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

    def warm_start_log(self, path: Path) -> str:
        from shotloop.daemon.trainer.warm_start import check_warm_start

        check_warm_start(path, describe(self.experiment.parameters))
        return str(path.resolve())

    def _adopt(self, journal: Journal) -> None:
        self.journal, self.log = journal, journal.path.with_suffix(".h5")
        self.sealed, self.log_exists, self._order = False, False, None
