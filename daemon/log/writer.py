"""Writes the HDF5 log. A file that an earlier process left is never reopened."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from shotloop.daemon.core import platform
from shotloop.daemon.core.files import draft_of, sync
from shotloop.daemon.core.records import Header, Record
from shotloop.daemon.log.layout import FORMAT, FORMAT_VERSION, TABLES, Column, Layout

# Newer formats cannot be read by the HDF5 1.10 to 1.14 that labs have. Rows are only
# appended, so each dataset's cache need hold no more than its last chunks.
_FILE_OPTIONS = {"libver": ("v110", "v110"), "rdcc_nbytes": 65536}
_CHUNK_BYTES = 8192
_LONGEST_CHUNK = 131_072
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
        self._file.require_group("readings")
        for table in TABLES:
            self._file.create_dataset(f"committed/{table.name}", data=[0])

    def append(self, records: Sequence[Record]) -> None:
        for table in TABLES:
            if blocks := self.layout.blocks(table, records):
                committed = self._file[f"committed/{table.name}"]
                first = int(committed[0])
                for path, block in blocks.items():
                    self._datasets[path].resize(first + len(block), axis=0)
                    self._datasets[path][first:] = block
                    self._checksums[path] = zlib.crc32(block.tobytes(), self._checksums[path])
                # The count goes last, so that a reader never meets half a row.
                self._file.flush()
                committed[0] = first + len(block)
                self._file.flush()

    def publish(self, *, live: bool) -> None:
        if live and platform.RENAMES_OPEN_FILES:
            self._file.swmr_mode = True
        else:
            self._file.close()
        sync(self._draft)
        self._draft.replace(self.path)
        if live and not self._file:
            self._file = h5py.File(self.path, "r+", **_FILE_OPTIONS)
            self._datasets = {path: self._file[path] for path in self._datasets}
            self._file.swmr_mode = True

    def close(self) -> None:
        self._file.close()

    def verify(self) -> None:
        """Sync the closed log and read it back. Raises OSError unless it holds all that it got."""
        sync(self.path)
        with h5py.File(self.path) as file:
            for table, columns in self.layout.columns.items():
                rows = file[f"committed/{table}"][0]
                for path in columns:
                    dataset, checksum = file[path], 0
                    step = max(1, _READ_BYTES * rows // max(1, dataset.nbytes))
                    for first in range(0, rows, step):
                        checksum = zlib.crc32(dataset[first : min(first + step, rows)], checksum)
                    if checksum != self._checksums[path]:
                        raise OSError(f"{self.path} differs from what was written, in /{path}")

    def _write_header(self, header: Header) -> None:
        self._file.attrs.update(
            format=_text(FORMAT),
            format_version=FORMAT_VERSION,
            name=_text(header.name),
            seed=header.seed,
            created=header.created,
        )
        described = {name: value for name, value in vars(header).items() if name != "experiment"}
        self._file["run/experiment"] = _text(header.experiment)
        self._file["run/header"] = _text(json.dumps(described))

    def _create(self, path: str, column: Column) -> h5py.Dataset:
        row = (column.width,) if column.kind == "array" else ()
        row_bytes = np.dtype(column.dtype).itemsize * (column.width if row else 1)
        dataset = self._file.create_dataset(
            path,
            shape=(0, *row),
            maxshape=(None, *row),
            chunks=(max(1, _CHUNK_BYTES // row_bytes), *(min(n, _LONGEST_CHUNK) for n in row)),
            dtype=column.dtype,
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
