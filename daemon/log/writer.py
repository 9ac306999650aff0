"""Writes the HDF5 log. A file is only ever created and appended to, never reopened."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
import numpy as np

from shotloop.daemon.files import draft_of, sync
from shotloop.daemon.log.layout import FORMAT, FORMAT_VERSION, TABLES, Column, Layout
from shotloop.daemon.log.records import Header, Record

_CHUNK_BYTES = 8192
_LONGEST_CHUNK = 131_072


class LogWriter:
    """Fills a draft, which `publish` then puts in the log's place, even under live readers."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout = path, layout
        self._draft = draft_of(path)
        self._draft.unlink(missing_ok=True)
        # Newer formats cannot be read by the HDF5 1.10 to 1.14 that labs have.
        self._file = h5py.File(self._draft, "x", libver=("v110", "v110"))
        self._write_header(layout.header)
        self._datasets = {
            path: self._create(path, column)
            for columns in layout.columns.values()
            for path, column in columns.items()
        }
        self._file.require_group("readings")
        self._committed = {
            table.name: self._file.create_dataset(f"committed/{table.name}", data=[0])
            for table in TABLES
        }

    def append(self, records: Sequence[Record]) -> None:
        for table in TABLES:
            if blocks := self.layout.blocks(table, records):
                committed = self._committed[table.name]
                first = int(committed[0])
                for path, block in blocks.items():
                    self._datasets[path].resize(first + len(block), axis=0)
                    self._datasets[path][first:] = block
                # The count goes last, so that a reader never meets half a row.
                self._file.flush()
                committed[0] = first + len(block)
                self._file.flush()

    def publish(self, *, live: bool) -> None:
        if live:
            self._file.swmr_mode = True
        else:
            self._file.close()
        sync(self._draft)
        self._draft.replace(self.path)

    def close(self) -> None:
        self._file.close()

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
    writer.append(records)
    writer.publish(live=False)
    sync(path)


def verify_log(path: Path, layout: Layout, batches: Iterable[Sequence[Record]]) -> None:
    """Raise OSError unless the closed file holds exactly these records."""
    rows = dict.fromkeys(layout.columns, 0)
    with h5py.File(path) as file:
        for records in batches:
            for table in TABLES:
                first = rows[table.name]
                for name, block in layout.blocks(table, records).items():
                    rows[table.name] = first + len(block)
                    if file[name][first : first + len(block)].tobytes() != block.tobytes():
                        raise OSError(f"{path} differs from its journal in /{name}")
        if any(file[f"committed/{name}"][0] != count for name, count in rows.items()):
            raise OSError(f"{path} has not as many rows as its journal")


def _text(text: str) -> np.ndarray:
    data = text.encode()
    return np.array(data, dtype=h5py.string_dtype("utf-8", max(1, len(data))))
