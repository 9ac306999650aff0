"""Writes the HDF5 log. A file that an earlier process left is never reopened."""

import json
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from shotloop.daemon.core import platform
from shotloop.daemon.core.codec import plain
from shotloop.daemon.core.files import draft_of, sync
from shotloop.daemon.core.records import Header, Record
from shotloop.daemon.log.layout import (
    FORMAT,
    FORMAT_VERSION,
    PADDING,
    SHOTS,
    TABLES,
    Column,
    Layout,
)
from shotloop.daemon.log.successors import put_in_place

# Newer formats cannot be read by the HDF5 1.10 to 1.14 that labs have. Rows are only
# appended, so each dataset's cache need hold no more than its last chunks.
_FILE_OPTIONS = {"libver": ("v110", "v110"), "rdcc_nbytes": 65536}
_CHUNK_BYTES = 8192
_SHORTEST_CHUNK, _LONGEST_CHUNK = 256, 131_072
_IMAGE_FILTERS: dict[str, Any] = {"shuffle": True, "compression": "gzip", "compression_opts": 1}
_READ_BYTES = 32_000_000
_RECORDS_AT_ONCE = 2000


class LogWriter:
    """Fills a draft, which `publish` then puts in the log's place, even under live readers."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout = path, layout
        self._draft = draft_of(path)
        self._draft.unlink(missing_ok=True)
        self._file = h5py.File(self._draft, "x", **_FILE_OPTIONS)
        self._write_header(layout.header)
        self._datasets = {
            path: self._create(path, column)
            for columns in layout.columns.values()
            for path, column in columns.items()
        }
        self._checksums = dict.fromkeys(self._datasets, 0)
        self._extents: dict[str, list[tuple[int, int, tuple[slice, ...]]]] = defaultdict(list)
        """The rows, and the part of them, that each dataset's checksum covers."""
        self._rows = {table.name: 0 for table in TABLES}
        self._as_left: tuple[int, ...] = ()
        self._file.require_group("readings")
        for table in TABLES:
            self._file.create_dataset(f"committed/{table.name}", data=[0])

    @property
    def is_in_place(self) -> bool:
        """False once the published log has been deleted, replaced or written to by another."""
        return self._signature() == self._as_left

    def _signature(self) -> tuple[int, ...]:
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            return ()
        # Windows updates an open file's size and time when it sees fit.
        changes = (stat.st_size, stat.st_mtime_ns) if platform.RENAMES_OPEN_FILES else ()
        return (stat.st_ino, *changes)

    @property
    def shots(self) -> int:
        return self._rows[SHOTS.name]

    def append(self, records: Sequence[Record]) -> None:
        for table in TABLES:
            if cells := self.layout.cells(table, records):
                first = self._rows[table.name]
                end = self._rows[table.name] = first + len(next(iter(cells.values())))
                for path, column in self.layout.columns[table.name].items():
                    self._datasets[path].resize(end, axis=0)
                    for row, block in column.pieces(cells[path]):
                        self._write(path, first + row, block)
                # The count goes last, so that a reader never meets half a row.
                self._file.flush()
                self._file[f"committed/{table.name}"][0] = end
                self._file.flush()
                if self._as_left and (now := self._signature())[:1] == self._as_left[:1]:
                    self._as_left = now

    def _write(self, path: str, first: int, block: np.ndarray) -> None:
        end, across = first + len(block), tuple(map(slice, block.shape[1:]))
        self._datasets[path][first:end, *across] = block
        self._checksums[path] = zlib.crc32(block.tobytes(), self._checksums[path])
        extents = self._extents[path]
        if extents and extents[-1][1:] == (first, across):
            first = extents.pop()[0]
        extents.append((first, end, across))

    def publish(self, *, live: bool) -> None:
        """Afterwards `path` may be that of a successor, if Windows keeps the log for a reader."""
        if live and platform.RENAMES_OPEN_FILES:
            self._file.swmr_mode = True
        else:
            self._file.close()
        sync(self._draft)
        if not live:
            platform.when_free(self._draft.replace, self.path)
            return
        self.path = put_in_place(self._draft, self.path)
        if not self._file:
            self._file = h5py.File(self.path, "r+", **_FILE_OPTIONS)
            self._datasets = {path: self._file[path] for path in self._datasets}
            self._file.swmr_mode = True
        self._as_left = self._signature()

    def close(self) -> None:
        self._file.close()

    def verify(self) -> None:
        """Sync the closed log and read it back. Raises OSError unless it holds all that it got."""
        sync(self.path)
        with h5py.File(self.path) as file:
            for table, columns in self.layout.columns.items():
                whole = file[f"committed/{table}"][0] == self._rows[table]
                for path in columns:
                    if not whole or self._checksum(file[path], path) != self._checksums[path]:
                        raise OSError(f"{self.path} differs from what was written, in /{path}")

    def _checksum(self, dataset: h5py.Dataset, path: str) -> int:
        checksum, step = 0, max(1, _READ_BYTES * len(dataset) // max(1, dataset.nbytes))
        for start, end, across in self._extents[path]:
            for first in range(start, end, step):
                checksum = zlib.crc32(dataset[first : min(first + step, end), *across], checksum)
        return checksum

    def _write_header(self, header: Header) -> None:
        self._file.attrs.update(
            format=_text(FORMAT),
            format_version=FORMAT_VERSION,
            name=_text(header.name),
            seed=header.seed,
            padding=PADDING,
            created=header.created,
        )
        described = {name: value for name, value in plain(header).items() if name != "experiment"}
        self._file["run/experiment"] = _text(header.experiment)
        self._file["run/header"] = _text(json.dumps(described))

    def _create(self, path: str, column: Column) -> h5py.Dataset:
        row = column.row_shape
        across = self.layout.smallest.get(path, row)
        if column.is_image:
            # Whole lines of one image. gzip is the one filter that every reader of HDF5 has.
            lines = max(1, _LONGEST_CHUNK // math.prod(across[1:]))
            storage = _IMAGE_FILTERS | {"chunks": (1, min(across[0], lines), *across[1:])}
        else:
            usual = min(max(_SHORTEST_CHUNK, *across, 0), _LONGEST_CHUNK)
            across = tuple(min(width, usual) for width in row)
            rows = _CHUNK_BYTES // (column.dtype.itemsize * math.prod(across))
            storage = {"chunks": (max(1, rows), *across)}
        dataset = self._file.create_dataset(
            path,
            shape=(0, *row),
            maxshape=(None, *row),
            dtype=column.dtype,
            fillvalue=PADDING if row and column.dtype.kind == "f" else None,
            **storage,
        )
        dataset.attrs["units"] = _text(column.units)
        return dataset


def write_log(path: Path, header: Header, records: Sequence[Record]) -> None:
    """Write a finished log in one go, from shots, attempts and events."""
    layout = Layout(header)
    layout.fit(records)
    writer = LogWriter(path, layout)
    for first in range(0, len(records), _RECORDS_AT_ONCE):
        writer.append(records[first : first + _RECORDS_AT_ONCE])
    writer.publish(live=False)
    writer.verify()


def _text(text: str) -> np.ndarray:
    data = text.encode()
    return np.array(data, dtype=h5py.string_dtype("utf-8", max(1, len(data))))
