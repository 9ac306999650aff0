"""A CSV file as named columns, however it was saved: separator, title rows, decimal mark."""

import contextlib
import csv
import io
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.core.records import MAX_TEXT
from shotloop.daemon.formats.csv.export import FORMULA_STARTS
from shotloop.daemon.formats.imported_run import read_bytes

MAX_COLUMNS = 4000
MAX_TITLE_ROWS = 100

_SEPARATORS = ",;\t|"
_MISSING = {"", "na", "n/a", "#n/a", "none", "null", "-", "–", "—"}
_TYPOGRAPHY = str.maketrans("−－．（）", "--.()")
_UNITS = re.compile(r"(.*\S)\s*(?:\(([^()]+)\)|\[([^][]*[^][\d][^][]*)\])")
# 1,234 and 1.234 could be either a thousand or one, and prove nothing about the file.
_PLAINLY = {
    mark: re.compile(
        rf"(?![+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$)[+-]?(\d*|\d{{1,3}}([{other}]\d{{3}})+)"
        rf"[{mark}]\d+([eE][+-]?\d+)?|[+-]?\d{{1,3}}([{other}]\d{{3}}){{2,}}"
    )
    for mark, other in (".,", ",.")
}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}\s']\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(eq=False)
class Column:
    heading: str
    cells: list[str]

    @property
    def name(self) -> str:
        return name_and_units(self.heading)[0]

    @property
    def units(self) -> str:
        return name_and_units(self.heading)[1]

    def is_called(self, name: str) -> bool:
        return _is_called(self.heading, name)


class Table:
    def __init__(self, path: Path, key_column: str, decimal: str | None = None) -> None:
        """The header is the first row to name `key_column`."""
        self.path, self._decimal = path, decimal
        try:
            text = read_bytes(path).decode("utf-8-sig")
            separator, skipped = self._find_header(text, key_column)
            self._read(text, separator, skipped)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise InputError(f"{path} is not a CSV table: {error}") from None

    def find(self, name: str) -> Column | None:
        exact = (column for column in self.columns if column.heading == name)
        return next(exact, None) or next((c for c in self.columns if c.is_called(name)), None)

    def require(self, name: str) -> Column:
        if (column := self.find(name)) is None:
            hint = suggest(name, [column.name for column in self.columns])
            raise InputError(f"{self.path} has no column {name!r}; {hint}")
        return column

    def fault(self, column: Column, row: int, rule: str) -> InputError:
        cell = repr(column.cells[row][:60]) if column.cells[row] else "empty"
        return InputError(f"{self.path}, line {self.lines[row]}: {column.name} is {cell}; {rule}")

    def is_numeric(self, column: Column) -> bool:
        """Whether numbers are what the column is for, though a cell may be mistyped."""
        filled = [cell for cell in islice(filter(None, column.cells), 200) if not is_missing(cell)]
        numbers = sum(self._number(cell) is not None for cell in filled)
        return numbers > 0 and 2 * numbers >= len(filled)

    def numbers(self, column: Column) -> list[float]:
        """NaN where a cell is empty."""
        if self.decimal == ".":
            with contextlib.suppress(ValueError):
                return list(map(float, column.cells))
        return self.each(column, self._number, "expected a number")

    def texts(self, column: Column) -> list[str]:
        if long := [row for row, cell in enumerate(column.cells) if len(cell) > MAX_TEXT]:
            raise self.fault(column, long[0], f"a text may have {MAX_TEXT} characters")
        return [_unescaped(cell) for cell in column.cells]

    def each(self, column: Column, read: Callable[[str], float | None], rule: str) -> list[float]:
        found = [math.nan if is_missing(cell) else read(cell) for cell in column.cells]
        if None in found:
            raise self.fault(column, found.index(None), rule)
        return [number for number in found if number is not None]

    @cached_property
    def decimal(self) -> str:
        """The decimal mark, which is one for the whole file."""
        if self._decimal:
            return self._decimal
        if not any("," in "".join(column.cells) for column in self.columns):
            return "."
        point, comma = (self._first(_PLAINLY[mark]) for mark in ".,")
        advice = "say which mark is decimal, with --decimal point or --decimal comma"
        if point and comma:
            raise self.fault(*comma, f"{point[0].cells[point[1]]!r} is in the file too; {advice}")
        if not point and not comma and (doubtful := self._first(_DOUBTFUL)):
            raise self.fault(*doubtful, advice)
        return "," if comma else "."

    def _first(self, pattern: re.Pattern[str]) -> tuple[Column, int] | None:
        for column in self.columns:
            for row, cell in enumerate(column.cells):
                if len(cell) < 40 and pattern.fullmatch(cell):
                    return column, row
        return None

    def _number(self, cell: str) -> float | None:
        cell, mark = cell.translate(_TYPOGRAPHY), self.decimal
        if _GROUPED[mark].fullmatch(cell):
            cell = re.sub(rf"[^-+\d{mark}]", "", cell)
        try:
            return None if mark == "," and "." in cell else float(cell.replace(mark, "."))
        except ValueError:
            return None

    def _find_header(self, text: str, key_column: str) -> tuple[str, int]:
        widest: list[str] = []
        for skipped, line in enumerate(islice(io.StringIO(text, newline=""), MAX_TITLE_ROWS)):
            for separator in _SEPARATORS:
                row = [cell for cell in _cells(next(_rows([line], separator), [])) if cell]
                if len(row) > 1 and any(_is_called(cell, key_column) for cell in row):
                    return separator, skipped
                widest = row if len(row) > len(widest) else widest
        raise InputError(
            f"{self.path} has no column {key_column!r} beside its parameters; name the right one "
            f"with --minimize or --maximize ({suggest(key_column, widest)})"
        )

    def _read(self, text: str, separator: str, skipped: int) -> None:
        reader = _rows(islice(io.StringIO(text, newline=""), skipped, None), separator)
        headings = _cells(next(reader))
        if len(headings) > MAX_COLUMNS:
            raise InputError(f"{self.path} has {len(headings)} columns, and may have {MAX_COLUMNS}")
        rows, self.lines = [], list[int]()
        named = 1 + max(index for index, heading in enumerate(headings) if heading)
        for raw in reader:
            row, line = _cells(raw), skipped + reader.line_num
            # Files that were joined repeat their header.
            if not any(row) or row == headings or (row[0].startswith("#") and not any(row[1:])):
                continue
            if any(row[len(headings) :]) or len(row) < named:
                raise InputError(
                    f"{self.path}, line {line}: {len(row)} cells under {len(headings)} "
                    f"headings; fill up a short row, and quote a cell that holds {separator!r}"
                )
            rows.append((row + [""] * len(headings))[: len(headings)])
            self.lines.append(line)
        cells = list(zip(*rows, strict=True)) or [()] * len(headings)
        headings[0] = headings[0].lstrip("# ") or headings[0]  # numpy's savetxt puts it there
        columns = (Column(_unescaped(h), list(c)) for h, c in zip(headings, cells, strict=True))
        self.columns = [column for column in columns if column.heading or any(column.cells)]


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def name_and_units(heading: str) -> tuple[str, str]:
    """From a heading such as "detuning (MHz)". In "coil[3]", the 3 is a knot and no unit."""
    match = _UNITS.fullmatch(heading.translate(_TYPOGRAPHY)) if len(heading) < 200 else None
    return (match[1], match[2] or match[3]) if match else (heading, "")


def _is_called(heading: str, name: str) -> bool:
    heading = _unescaped(heading).lstrip("# ")
    return _folded(name) in (_folded(heading), _folded(name_and_units(heading)[0]))


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name.casefold()).strip()


def _rows(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _cells(row: list[str]) -> list[str]:
    return list(map(str.strip, row))


def _unescaped(cell: str) -> str:
    escaped = cell.startswith("'") and cell[1:].lstrip(" ").startswith(FORMULA_STARTS)
    return cell[1:] if escaped else cell
