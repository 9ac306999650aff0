"""Reads a log, live or finished."""

import ctypes
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from msgspec import convert
from numpy.typing import NDArray

from shotloop.daemon.core import platform
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.observation import Spans, discarded_after, trainable
from shotloop.daemon.core.records import Attempt, Event, Header, Record, Shot, Values
from shotloop.daemon.log.columns import Columns, LogError, naming_damage
from shotloop.daemon.log.layout import (
    ATTEMPTS,
    FORMAT,
    FORMAT_VERSION,
    SHOTS,
    TABLES,
    Table,
)
from shotloop.daemon.log.successors import newest

if TYPE_CHECKING:
    import pandas as pd

    from shotloop.optimizer import Space


_BATCH_ROWS, _BATCH_BYTES = 2000, 32_000_000


class Log:
    """The rows that were committed when it was opened. Open it again to see newer ones.

    `shots`, `parameters` and `readings` map names to arrays with one row a shot.
    """

    def __init__(self, path: Path, file: h5py.File) -> None:
        self.path, self._file = path, file
        experiment = file["run/experiment"][()].decode()
        described = json.loads(file["run/header"][()])
        self.header = convert(described | {"experiment": experiment}, Header)
        self.counts: dict[type[Record], int] = {}
        """How many shots, attempts and events it has."""
        for table in TABLES:
            # HDF5 shares its cache with any older handle on the file in this process.
            (committed := file[f"committed/{table.name}"]).refresh()
            self.counts[table.record] = int(committed[0])
        self.shots, self.parameters, self.readings = self._columns(SHOTS)

    def __len__(self) -> int:
        return self.counts[Shot]

    @property
    def cost(self) -> NDArray[np.float64]:
        return self.shots["cost"]

    @cached_property
    def space(self) -> "Space":
        from shotloop.daemon.config.parameters import space_from

        return space_from(self.header.parameters, self.header.constraints)

    @cached_property
    def events(self) -> list[Event]:
        fields = ["time", "kind", "message", "data"]
        with naming_damage(self.path, "/events"):
            rows = _rows(Columns(self._file["events"], fields, self.counts[Event]), fields)
            return [Event(**row | {"data": json.loads(row["data"])}) for row in rows]

    @cached_property
    def attempts(self) -> list[Attempt]:
        """Every try that gave no result, without its traces."""
        return [Attempt(**row) for row in self._records(ATTEMPTS, 0, None, traces=False)]

    @property
    def result(self) -> dict[str, Any] | None:
        """How the run ended, with its best setting and confirmation; None if it has not."""
        return next((event.data for event in self.events if event.kind == "ended"), None)

    @cached_property
    def discarded(self) -> list[list[int]]:
        """Spans of shot numbers, ends included."""
        return reduce(discarded_after, (e for e in self.events if e.kind == "discarded"), [])

    @property
    def informative(self) -> NDArray[np.bool_]:
        """The rows that a model should learn from: not failed, discarded or fired in a pause."""
        return self.trainable()

    def trainable(self, also_excluded: Spans = ()) -> NDArray[np.bool_]:
        """`informative`, less some further spans of shot numbers."""
        shots, excluded = self.shots, [*self.discarded, *also_excluded]
        return np.asarray(trainable(shots["number"], shots["status"], shots["source"], excluded))

    def settings(self, first: int = 0, end: int | None = None) -> list[Values]:
        """Each row's parameters, as the optimiser gives them."""
        return self._settings(self.parameters, first, end)

    def rows(self, first: int = 0, end: int | None = None, *, traces: bool = False) -> list[Shot]:
        """With their readings padded, as in `readings`, and no images."""
        return _as_shots(self._records(SHOTS, first, end, traces=traces))

    def whole_rows(self, first: int = 0) -> Iterator[list[Shot]]:
        """The shots as they were taken, with no padding, in batches that fit in memory."""
        size = sum(self._file["readings"][name].nbytes for name in self.readings)
        step = max(1, min(_BATCH_ROWS, _BATCH_BYTES * len(self) // (size or 1)))
        for start in range(first, len(self), step):
            shots = _as_shots(self._without_readings(SHOTS, start, start + step))
            for name in self.readings:
                column = self.readings.as_given(name, start, start + step)
                for shot, value in zip(shots, column, strict=True):
                    if value is not None:
                        shot.readings[name] = value
            yield shots

    def columns(self) -> dict[str, NDArray[Any]]:
        """Everything but the traces as flat columns: the shots' own, parameters, then readings.

        A waveform gives a column for each knot. A name that is taken gets its group before it.
        """
        flat = dict(self.shots)
        for group, columns in (("parameters", self.parameters), ("readings", self.readings)):
            for name in columns:
                label = f"{group}/{name}" if name in flat else name
                if not columns.is_array(name):
                    flat[label] = columns[name]
                elif columns is self.parameters:
                    flat |= {f"{label}[{i}]": knot for i, knot in enumerate(columns[name].T)}
        return flat

    def table(self) -> "pd.DataFrame":
        """`columns` as a pandas table. pandas is an optional extra."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _columns(self, table: Table) -> tuple[Columns, Columns, Columns]:
        rows, readings = self.counts[table.record], self._file.get(f"{table.root}readings")
        return (
            Columns(self._file[table.name], list(table.fields), rows),
            Columns(self._file[f"{table.root}parameters"], list(self.header.parameters), rows),
            Columns(readings, list(readings or ()), rows),
        )

    def _settings(self, parameters: Columns, first: int, end: int | None) -> list[Values]:
        settings = _rows(parameters, list(parameters), first, end)
        for name, keys in self.header.parameters.items():
            if choices := keys.get("choices"):
                stored = {str(choice): choice for choice in choices} | {c: c for c in choices}
                for values in settings:
                    values[name] = stored[values[name]]
            elif keys.get("integer"):
                for values in settings:
                    values[name] = round(values[name])
        return settings

    def _without_readings(self, table: Table, first: int, end: int | None) -> list[dict[str, Any]]:
        fields, parameters, _ = self._columns(table)
        records = _rows(fields, list(fields), first, end)
        for record, values in zip(records, self._settings(parameters, first, end), strict=True):
            record.update(values=values, readings={})
        return records

    def _records(
        self, table: Table, first: int, end: int | None, *, traces: bool
    ) -> list[dict[str, Any]]:
        records, readings = self._without_readings(table, first, end), self._columns(table)[2]
        for name in readings:
            if (is_array := readings.is_array(name)) and (not traces or readings.is_image(name)):
                continue
            block = readings.read(name, first, end)
            for record, value in zip(records, block if is_array else block.tolist(), strict=True):
                record["readings"][name] = value
        return records


def open_log(path: Path | str) -> Log:
    """Open a live or finished log. It is never changed."""
    path = Path(path)
    # On Windows a log is locked for a moment when it takes an older one's place.
    for _ in range(0 if platform.RENAMES_OPEN_FILES else 10):
        with suppress(LogError, OSError):
            return _open_newest(path)
        time.sleep(0.02)
    return _open_newest(path)


def _open_newest(path: Path) -> Log:
    if not (source := newest(path)).is_file():
        raise LogError(f"there is no log at {path}")
    if not h5py.is_hdf5(source):
        raise LogError(f"{path} is not an HDF5 file; `shotloop import` converts other formats")
    with ExitStack() as on_failure, naming_damage(path):
        file = on_failure.enter_context(_open(source))
        if file.attrs.get("format") != FORMAT.encode():
            raise LogError(f"{path} is an HDF5 file, but not a shotloop log")
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise LogError(
                f"{path} has format version {version}, and this shotloop reads up to "
                f"{FORMAT_VERSION}; upgrade shotloop"
            )
        log = Log(path, file)
        on_failure.pop_all()
    return log


def _open(path: Path) -> h5py.File:
    """A live log opens only in SWMR mode, but that mode would not notice a truncated file."""
    try:
        return h5py.File(path)
    except OSError as error:
        if "truncated" in str(error):
            raise
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    _limit_read_attempts(access)
    return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_SWMR_READ, access))


def _limit_read_attempts(access: h5py.h5p.PropFAID) -> None:
    """In SWMR mode HDF5 reads damaged metadata again and again, doubling its wait without end.

    h5py has no call for this. 29 attempts take about half a second.
    """
    library = ctypes.CDLL(platform.hdf5_library(h5py.h5p.__file__))
    library.H5Pset_metadata_read_attempts(ctypes.c_int64(access.id), 29)


def _as_shots(rows: list[dict[str, Any]]) -> list[Shot]:
    return [Shot(status=ShotStatus(row.pop("status")), **row) for row in rows]


def _rows(
    columns: Columns, names: list[str], first: int = 0, end: int | None = None
) -> list[dict[str, Any]]:
    lists = [columns.read(name, first, end).tolist() for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*lists, strict=True)]
