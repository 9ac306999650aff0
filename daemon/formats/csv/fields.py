"""The columns of a table that say something of the shot itself: its number, time, status..."""

import math
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Shot
from shotloop.daemon.formats.csv.table import Column, Table

_HEADINGS = {
    "number": ("number", "shot", "shot number", "run", "index", "iteration", "#", ""),
    "uncertainty": ("uncertainty", "uncer"),
    "started": ("started", "timestamp"),
    **{name: (name,) for name in ("finished", "status", "bad", "source", "seen", "note")},
}
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "1": 1.0, "1.0": 1.0}
_TRUTHS |= {"false": 0.0, "no": 0.0, "n": 0.0, "0": 0.0, "0.0": 0.0}
# Unix seconds from 1989 to 2065 lie here. LabVIEW's, a spreadsheet's and milliseconds do not.
_UNIX_TIMES = (6e8, 3e9)


class _Unfit(Exception):
    """The column has a field's name, but holds something else."""


def take_fields(
    table: Table, spare: list[Column]
) -> tuple[dict[str, Sequence[Any]], dict[Column, str]]:
    """Each field's values, whose column leaves `spare`; and why any other namesake stays."""
    fields, unfit = {}, {}
    for field, headings in _HEADINGS.items():
        # Exact headings first, since an exported reading may be called Status or shot.
        exact = (column for column in spare if column.heading == field)
        alike = (column for column in spare if any(map(column.is_called, headings)))
        if column := next(exact, None) or next(alike, None):
            try:
                fields[field] = _values(table, field, column)
                spare.remove(column)
            except _Unfit as why:
                column.heading = column.heading or "row"
                unfit[column] = str(why)
    return fields, unfit


def fill_fields(fields: dict[str, Sequence[Any]], shots: list[Shot]) -> None:
    for field, values in fields.items():
        for shot, value in zip(shots, values, strict=True):
            if field != "bad":
                setattr(shot, field, value)
            elif value == 1:
                shot.cost = math.nan
    for shot in shots:
        if shot.status != "ok" or not math.isfinite(shot.cost):
            shot.status = ShotStatus.FAILED if shot.status == "failed" else ShotStatus.BAD
            shot.cost = shot.uncertainty = math.nan


def _values(table: Table, field: str, column: Column) -> Sequence[Any]:
    match field:
        case "bad":
            return table.each(column, lambda c: _TRUTHS.get(c.lower()), "expected true or false")
        case "status":
            statuses = [cell.lower() or "ok" for cell in column.cells]
            wrong = [status not in ("ok", "bad", "failed") for status in statuses]
            _require(table, column, wrong, "expected ok, bad or failed; or rename the column")
            return statuses
        case "uncertainty":
            stated = table.numbers(column)
            _require(table, column, [number < 0 for number in stated], "it cannot be negative")
            return stated
        case "started" | "finished":
            return _times(table, column)
        case "number" | "seen":
            return _counts(table, column, rising=field == "number")
    return table.texts(column)


def _require(table: Table, column: Column, wrong: list[bool], rule: str) -> None:
    if any(wrong):
        raise table.fault(column, wrong.index(True), rule)


def _counts(table: Table, column: Column, *, rising: bool) -> list[int]:
    try:
        given = table.numbers(column)
    except InputError:
        raise _Unfit("it holds more than numbers") from None
    if not all(number.is_integer() and 0 <= number < 2**53 for number in given):
        raise _Unfit("it holds more than whole numbers")
    if rising and not all(a < b for a, b in pairwise(given)):
        raise _Unfit("shot numbers must rise")
    return list(map(int, given))


def _times(table: Table, column: Column) -> list[float]:
    """Only forms that have one meaning: 03/04/2025 has two."""
    unfit = _Unfit("times should be like 2025-03-31 14:05:00, or in Unix seconds")
    try:
        times = table.numbers(column) if table.is_numeric(column) else table.each(column, _iso, "")
    except InputError:
        raise unfit from None
    if any(time < _UNIX_TIMES[0] or time > _UNIX_TIMES[1] for time in times):
        raise unfit
    return times


def _iso(cell: str) -> float | None:
    try:
        return datetime.fromisoformat(cell.replace("/", "-")).timestamp()
    except (ValueError, OverflowError):
        return None
