"""Which datasets a log has, and how records become their rows."""

import itertools
import json
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.core.records import Attempt, Event, Header, Record, Shot

FORMAT = "shotloop"
# Version 2 adds images, `padding`, and fields of the header.
FORMAT_VERSION = 2

Shape = tuple[int, ...]

# Where a row has no number. It is a NaN with bits of its own, to tell it from one that was read.
PADDING = float(np.array(0x7FF8_0000_0050_4144, "<u8").view("<f8"))


@dataclass(frozen=True)
class Column:
    """How one dataset stores its rows."""

    kind: str
    """ "integer", "number", "text", "array", or an image's, such as "2-D uint16"."""
    size: Shape = ()
    """The room for one row: an array's or an image's shape, or a text's bytes."""
    units: str = ""

    @property
    def row_shape(self) -> Shape:
        return () if self.kind == "text" else self.size

    @property
    def is_image(self) -> bool:
        return len(self.size) > 1

    @property
    def dtype(self) -> Any:
        if self.kind == "text":
            return h5py.string_dtype("utf-8", *self.size)
        if self.is_image:
            return np.dtype(self.kind.split()[1])
        return np.dtype("<i8" if self.kind == "integer" else "<f8")

    def pieces(self, values: Sequence[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
        """The rows in blocks, each with its first row's index.

        An array is given at its own size, and a missing one or an empty text not at all: HDF5
        stores no padding that was never written, so one long value takes no room in other rows.
        """
        if not self.size:
            yield 0, np.array(values, self.dtype)
            return
        first, is_text = 0, self.kind == "text"
        for extent, group in itertools.groupby(values, _has_text if is_text else _shape):
            rows = list(group)
            if all(extent):
                yield (
                    first,
                    np.array([str(v).encode() for v in rows] if is_text else rows, self.dtype),
                )
            first += len(rows)


def _has_text(value: Any) -> Shape:
    return (value not in (None, ""),)


def _shape(value: Any) -> Shape:
    return (0,) if value is None else (len(value),) if isinstance(value, list) else value.shape


@dataclass(frozen=True)
class Table:
    """A group of datasets with one row for each record of a kind."""

    name: str
    record: type[Shot | Attempt | Event]
    fields: dict[str, Column]
    root: str | None = None
    """Where its parameters and readings are, if it has any."""


_TIME = Column("number", units="s")
_WORD = Column("text", (16,))
_SENTENCE = Column("text", (256,))

SHOTS = Table(
    "shots",
    Shot,
    {
        "number": Column("integer"),
        "cost": Column("number"),
        "uncertainty": Column("number"),
        "status": _WORD,
        "source": _WORD,
        "started": _TIME,
        "finished": _TIME,
        "seen": Column("integer"),
        "note": _SENTENCE,
    },
    root="",
)
ATTEMPTS = Table(
    "attempts",
    Attempt,
    {
        "number": Column("integer"),
        "started": _TIME,
        "finished": _TIME,
        "stage": _WORD,
        "instrument": _WORD,
        "message": _SENTENCE,
    },
    root="attempts/",
)
EVENTS = Table(
    "events",
    Event,
    {"time": _TIME, "kind": _WORD, "message": _SENTENCE, "data": _SENTENCE},
)
TABLES = (SHOTS, ATTEMPTS, EVENTS)


class Layout:
    """A log's datasets. It grows to fit the records that it is shown."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.columns: dict[str, dict[str, Column]] = {}
        self.smallest: dict[str, Shape] = {}
        """Each trace's and image's least shape so far, which its chunks should not much exceed."""
        for table in TABLES:
            columns = {f"{table.name}/{name}": column for name, column in table.fields.items()}
            if table.root is not None:
                for name, keys in header.parameters.items():
                    columns[f"{table.root}parameters/{name}"] = _parameter_column(keys)
            self.columns[table.name] = columns
        # The last event holds five settings and some readings. With no room, a log is rewritten.
        numbers = sum(
            max(_parameter_column(keys).size, default=1) for keys in header.parameters.values()
        )
        setting = len(json.dumps(list(header.parameters))) + 26 * numbers
        self.columns["events"]["events/data"] = Column("text", (4096 + 5 * setting,))

    def fit(self, records: Sequence[Record]) -> bool:
        """Make room for the records. True if a dataset had to be added or widened."""
        before = {name: dict(columns) for name, columns in self.columns.items()}
        for table in TABLES:
            rows, columns = _rows(table, records), self.columns[table.name]
            for name, column in table.fields.items():
                if column.kind == "text":
                    longest = max((len(_field(row, name).encode()) for row in rows), default=0)
                    _widen(columns, f"{table.name}/{name}", (longest,))
            for row in rows if table.root is not None else ():
                for name, value in row.readings.items():
                    path = self._reading_path(table, name, value)
                    if isinstance(value, str):
                        _widen(columns, path, (len(value.encode()),))
                    elif hasattr(value, "__len__") and all(shape := _shape(value)):
                        _widen(columns, path, shape)
                        self.smallest[path] = tuple(map(min, self.smallest.get(path, shape), shape))
        return self.columns != before

    def cells(self, table: Table, records: Sequence[Record]) -> dict[str, list[Any]]:
        """The new rows of each of the table's datasets, None for a missing array or text."""
        if not (rows := _rows(table, records)):
            return {}
        columns = self.columns[table.name]
        cells = {
            f"{table.name}/{name}": [_field(row, name) for row in rows] for name in table.fields
        }
        if table.root is not None:
            names = list(self.header.parameters)
            settings = ([row.values[name] for name in names] for row in rows)
            for name, values in zip(names, zip(*settings, strict=True), strict=True):
                cells[f"{table.root}parameters/{name}"] = list(values)
            cells |= {
                path: [None if columns[path].size else PADDING] * len(rows)
                for path in columns.keys() - cells.keys()
            }
            for index, row in enumerate(rows):
                for name, value in row.readings.items():
                    cells[path := self._reading_path(table, name, value)][index] = value
                    if columns[path].is_image:
                        cells[shapes_path(path)][index] = list(value.shape)
        return cells

    def _reading_path(self, table: Table, name: str, value: Any) -> str:
        """A reading that changes its kind in mid-run gets a second dataset, so nothing is lost."""
        kind, axes = "number", 0
        if isinstance(value, str):
            kind, axes = "text", 1
        elif hasattr(value, "__len__"):
            axes = len(_shape(value))
            kind = "array" if axes == 1 else f"{axes}-D {value.dtype.name}"
        columns, path = self.columns[table.name], f"{table.root}readings/{name}"
        while path in columns and columns[path].kind != kind:
            path += f" ({kind})"
        if path not in columns:
            columns[path] = Column(kind, (1,) * axes, self.header.reading_units.get(name, ""))
            if axes > 1:
                columns[shapes_path(path)] = Column("array", (axes,))
        return path


def _parameter_column(keys: dict[str, Any]) -> Column:
    units, choices = keys.get("units", ""), keys.get("choices", ())
    if any(isinstance(choice, str) for choice in choices):
        return Column("text", (max(len(str(choice).encode()) for choice in choices) or 1,), units)
    if knots := keys.get("knots") or len(keys.get("times", ())):
        return Column("array", (knots,), units)
    return Column("number", units=units)


def _rows(table: Table, records: Sequence[Record]) -> list[Any]:
    return [record for record in records if type(record) is table.record]


def _field(row: Any, name: str) -> Any:
    return json.dumps(row.data) if name == "data" else getattr(row, name)


def _widen(columns: dict[str, Column], path: str, size: Shape) -> None:
    column = columns[path]
    if any(map(operator.gt, size, column.size)):
        # Text gets room to spare, since each widening means writing the whole file again.
        size = (2 * size[0],) if column.kind == "text" else tuple(map(max, size, column.size))
        columns[path] = replace(column, size=size)


def shapes_path(image_path: str) -> str:
    """The dataset with each row's own shape, which is NaN where a row has no image."""
    return image_path.replace("readings/", "image_shapes/", 1)
