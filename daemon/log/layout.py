"""Which datasets a log has, and how records become their rows."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.core.records import Attempt, Event, Header, Record, Shot

FORMAT = "shotloop"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Column:
    """How one dataset stores its rows."""

    kind: str
    """ "integer", "number", "array" or "text"."""
    width: int = 0
    """An array's length, or a text's bytes."""
    units: str = ""

    @property
    def dtype(self) -> Any:
        if self.kind == "text":
            return h5py.string_dtype("utf-8", self.width)
        return "<i8" if self.kind == "integer" else "<f8"

    def pieces(self, values: Sequence[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
        """The rows in blocks, each with its first row's index.

        An array is given at its own length, and a missing one or an empty text not at all: HDF5
        stores no padding that was never written, so one long value takes no room in other rows.
        """
        if self.kind not in ("text", "array"):
            yield 0, np.array(values, self.dtype)
            return
        first = 0
        for length, group in itertools.groupby(values, self._length):
            rows = list(group)
            if length:
                stored = [str(row).encode() for row in rows] if self.kind == "text" else rows
                yield first, np.array(stored, self.dtype)
            first += len(rows)

    def _length(self, value: Any) -> int:
        return 0 if value is None else value != "" if self.kind == "text" else len(value)


@dataclass(frozen=True)
class Table:
    """A group of datasets with one row for each record of a kind."""

    name: str
    record: type[Shot | Attempt | Event]
    fields: dict[str, Column]
    root: str | None = None
    """Where its parameters and readings are, if it has any."""


_TIME = Column("number", units="s")
_WORD = Column("text", 16)
_SENTENCE = Column("text", 256)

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
        "note": Column("text", 1),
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
        self.shortest: dict[str, int] = {}
        """Each trace's least length so far, which its chunks should not much exceed."""
        for table in TABLES:
            columns = {f"{table.name}/{name}": column for name, column in table.fields.items()}
            if table.root is not None:
                for name, keys in header.parameters.items():
                    columns[f"{table.root}parameters/{name}"] = _parameter_column(keys)
            self.columns[table.name] = columns
        # The last event holds five settings. Without room for it, every log would be written twice.
        numbers = sum(max(1, _parameter_column(keys).width) for keys in header.parameters.values())
        setting = len(json.dumps(list(header.parameters))) + 26 * numbers
        self.columns["events"]["events/data"] = Column("text", 1024 + 5 * setting)

    def fit(self, records: Sequence[Record]) -> bool:
        """Make room for the records. True if a dataset had to be added or widened."""
        before = {name: dict(columns) for name, columns in self.columns.items()}
        for table in TABLES:
            rows, columns = _rows(table, records), self.columns[table.name]
            for name, column in table.fields.items():
                if column.kind == "text":
                    longest = max((len(_field(row, name).encode()) for row in rows), default=0)
                    _widen(columns, f"{table.name}/{name}", longest)
            for row in rows if table.root is not None else ():
                for name, value in row.readings.items():
                    path = self._reading_path(table, name, value)
                    if isinstance(value, str):
                        _widen(columns, path, len(value.encode()))
                    elif not isinstance(value, float) and (length := len(value)):
                        _widen(columns, path, length)
                        self.shortest[path] = min(self.shortest.get(path, length), length)
        return self.columns != before

    def cells(self, table: Table, records: Sequence[Record]) -> dict[str, list[Any]]:
        """The new rows of each of the table's datasets, None where a reading is missing."""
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
            cells |= {path: [None] * len(rows) for path in columns.keys() - cells.keys()}
            for index, row in enumerate(rows):
                for name, value in row.readings.items():
                    cells[self._reading_path(table, name, value)][index] = value
        return cells

    def _reading_path(self, table: Table, name: str, value: Any) -> str:
        """A reading that changes its kind in mid-run gets a second dataset, so nothing is lost."""
        kind = (
            "text" if isinstance(value, str) else "array" if hasattr(value, "__len__") else "number"
        )
        columns, path = self.columns[table.name], f"{table.root}readings/{name}"
        while path in columns and columns[path].kind != kind:
            path += f" ({kind})"
        if path not in columns:
            columns[path] = Column(kind, 1, self.header.reading_units.get(name, ""))
        return path


def _parameter_column(keys: dict[str, Any]) -> Column:
    units, choices = keys.get("units", ""), keys.get("choices", ())
    if any(isinstance(choice, str) for choice in choices):
        return Column("text", max(len(str(choice).encode()) for choice in choices) or 1, units)
    if knots := keys.get("knots") or len(keys.get("times", ())):
        return Column("array", knots, units)
    return Column("number", units=units)


def _rows(table: Table, records: Sequence[Record]) -> list[Any]:
    return [record for record in records if type(record) is table.record]


def _field(row: Any, name: str) -> Any:
    return json.dumps(row.data) if name == "data" else getattr(row, name)


def _widen(columns: dict[str, Column], path: str, width: int) -> None:
    column = columns[path]
    if width > column.width:
        # Text gets room to spare, since each widening means writing the whole file again.
        columns[path] = Column(
            column.kind, 2 * width if column.kind == "text" else width, column.units
        )
