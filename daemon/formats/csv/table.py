"""A CSV file as named columns, however it was saved."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice, zip_longest
from pathlib import Path

from shotloop.daemon.config.load import read_bytes
from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.core.records import MAX_TEXT
from shotloop.daemon.formats.columns import NoColumn, same_units
from shotloop.daemon.formats.csv import cells
from shotloop.daemon.formats.csv.layout import find_header, read_rows
from shotloop.daemon.formats.imported_run import MAX_BYTES
from shotloop.daemon.formats.text import decode

MAX_COLUMNS = 4000
# 31.03 and 14.05 have a point whichever the decimal mark is.
_DAY_OR_HOUR = re.compile(r"([0-2]?\d|3[01])\.[0-5]\d")
_LABEL = re.compile(r"\W\S*\w")


@dataclass(eq=False)
class Column:
    """One column's cells, as text."""

    heading: str
    name: str
    units: str
    cells: Sequence[str]

    @property
    def is_numeric(self) -> bool:
        """Whether numbers are what the column is for, though a cell may be mistyped."""
        filled = [c for c in islice(filter(None, self.cells), 100) if not cells.is_missing(c)]
        # Leading zeros, or more digits than a float holds, make a label.
        labels = all(map(str.isdigit, filled)) and any(re.match(r"0.|.{16}", c) for c in filled)
        # (12.5) and 12.5- may be negatives, and must be refused rather than pass for text.
        numbers = (cell.strip("()").removesuffix("-") for cell in filled)
        return not labels and 2 * sum(map(cells.is_number, numbers)) >= max(len(filled), 1)


class Table:
    """The columns under the header that names `key`. `settled` has the user's options."""

    def __init__(self, path: Path, key: str, settled: Mapping[str, str | None]) -> None:
        self.path, self.settled, self.notes = path, settled, list[str]()
        text, encoding = decode(read_bytes(path, MAX_BYTES), path, settled.get("encoding"))
        if not encoding.startswith("utf") and not settled.get("encoding"):
            self.notes.append(f"it is not UTF-8 and was read as {encoding}; see --encoding")
        given = f"# {settled['columns']}\n" if settled.get("columns") else ""
        header, headings, self.separator = find_header(given + text, key, path)
        if (width := len(headings)) > MAX_COLUMNS:
            raise InputError(f"{path} has {width} columns, and may have {MAX_COLUMNS}")
        rows = read_rows(text, header - bool(given), self.separator, path)
        # Files that were joined repeat their header. If all rows begin like #12, it is a label.
        rows = {line: row for line, row in rows.items() if row[:width] != headings}
        marked = [line for line, row in rows.items() if cells.COMMENT.match(row[0])]
        marked = [n for n in marked if len(marked) < len(rows) or not _LABEL.match(rows[n][0])]
        self._note("comments", [line for line in marked if rows.pop(line)])
        first, second, *_ = *islice(rows.values(), 2), list[str](), list[str]()
        over_numbers = compress(first, map(cells.is_number, second))
        is_shot = any(map(cells.is_number, first)) or all(map(cells.is_missing, over_numbers))
        units = [] if is_shot else [cell.strip("[]()-") for cell in rows.pop(min(rows))]
        self.lines, self.columns = list(rows), list[Column]()
        shared = Counter(cells.name_and_units(heading)[0] for heading in headings)
        padded = zip_longest(headings, units, *rows.values(), fillvalue="")
        for heading, unit, *texts in islice(padded, width):
            name, own = cells.name_and_units(heading := cells.unescaped(heading))
            if not same_units(own, unit):
                raise InputError(
                    f"{path}: {name} is in {own} by its heading, but in {unit} by the row below; "
                    "make them agree, or put # before that row"
                )
            name, unit = (heading, unit) if shared[name] > 1 else (name, own or unit)
            self.columns.append(Column(heading, name, unit, texts))
        # Only text may be left off a row's end: a row that lacks a number may have slipped.
        needed = max((i + 1 for i, c in enumerate(self.columns) if c.is_numeric), default=0)
        for line, row in rows.items():
            if (len(row) < needed and not cells.SUMMARY.fullmatch(row[0])) or any(row[width:]):
                raise InputError(
                    f"{path}, line {line}: {len(row)} cells under {width} headings; fill up a "
                    f"short row, quote a cell that holds {self.separator!r}, or begin it with #"
                )
        self.columns = [column for column in self.columns if column.heading or any(column.cells)]

    def leave_out(self, what: str, wrong: Sequence[object]) -> None:
        if any(wrong):
            self._note(what, list(compress(self.lines, wrong)))
            self.lines = list(compress(self.lines, kept := [not flag for flag in wrong]))
            for column in self.columns:
                column.cells = list(compress(column.cells, kept))

    def find(self, name: str, group: str = "") -> Column:
        """By its exact name, or else in any case, as long as only one column fits."""
        found = [c for c in self.columns if c.heading == f"{group}/{name}"]
        found = found or [c for c in self.columns if name in (c.heading, c.name)]
        found = found or [c for c in self.columns if c.name == f"params_{name}"]  # Optuna's
        found = found or [c for c in self.columns if cells.is_called(c.heading, name)]
        if not found:
            hint = suggest(name, [column.name for column in self.columns])
            raise NoColumn(f"{self.path} has no column {name!r}; {hint}")
        if len(found) > 1:
            raise InputError(
                f"{self.path}: {name!r} could be {found[0].heading!r} or {found[1].heading!r}; "
                "rename one, or give its exact heading to --parameter, --minimize or --maximize"
            )
        return found[0]

    def refuse(self, column: Column, wrong: Sequence[object], rule: str) -> None:
        """Raise InputError for the first row that is wrong, if any is."""
        for line, cell in compress(zip(self.lines, column.cells, strict=True), wrong):
            shown = repr(cell[:60]) if cell else "empty"
            raise InputError(f"{self.path}, line {line}: {column.name} is {shown}; {rule}")

    def numbers(self, column: Column) -> list[float]:
        """NaN where a cell is empty. A unit in the cells becomes the column's."""
        mark, joined = self.decimal, "".join(column.cells)
        if "_" not in joined and (mark == "." or "." not in joined):
            with contextlib.suppress(ValueError):
                plain = column.cells if mark == "." else (c.replace(",", ".") for c in column.cells)
                return list(map(float, plain))
        found = [cells.quantity(cell, mark) for cell in column.cells]
        self.refuse(column, [not item for item in found], "expected a number")
        pairs = list(filter(None, found))
        unit = column.units or next((own for _, own in pairs if own), "")
        fits = {own: same_units(own, unit) for _, own in pairs if own} | {"": unit == column.units}
        wrong = [not fits[own] and not math.isnan(number) for number, own in pairs]
        self.refuse(column, wrong, f"the column is in {unit}, so give every number in {unit}")
        column.units = unit
        return [number for number, _ in pairs]

    def texts(self, column: Column) -> list[str]:
        long = [len(cell) > MAX_TEXT for cell in column.cells]
        self.refuse(column, long, f"a text may have {MAX_TEXT} characters")
        return list(map(cells.unescaped, column.cells))

    @cached_property
    def decimal(self) -> str:
        """The file's decimal mark. 12,5 proves it, but 12,500 could be twelve thousand."""
        proof: dict[str, tuple[Column, str]] = {}
        given = self.settled.get("decimal")
        for column in (column for column in self.columns if not given and column.is_numeric):
            marked = list(islice(filter(re.compile("[.,]").search, column.cells), 100))
            for cell in () if all(map(_DAY_OR_HOUR.fullmatch, marked)) else marked:
                marks = "".join(mark for mark in ".," if cells.quantity(cell, mark))
                # Semicolons are the habit of countries where a point marks the thousands.
                if marks != ".," or "," in cell or self.separator == ";":
                    proof.setdefault(marks, (column, cell))
        proven = proof.keys() & {".", ","}
        if len(proven) != 1 and (doubt := proof.get(",") or proof.get(".,")):
            other = f"{proof['.'][1]!r} is in the file too; " if proven else ""
            advice = "say which mark is decimal, with --decimal point or --decimal comma"
            self.refuse(doubt[0], [cell == doubt[1] for cell in doubt[0].cells], other + advice)
        return given or min(proven, default=".")

    def _note(self, what: str, lines: list[int]) -> None:
        if lines:
            more = f" and {len(lines) - 10} more" if len(lines) > 10 else ""
            self.notes.append(f"left out as {what}: line {', '.join(map(str, lines[:10]))}{more}")
