"""What a table says of each row itself: its number, time and status, or that it is no shot."""

import contextlib
import math
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.formats.csv.cells import SUMMARY, folded, is_missing
from shotloop.daemon.formats.csv.table import Column, Table

_HEADINGS = {
    "number": "number|shot|shot number|run|index|iteration|(xopt|trial) index|trial|unnamed: 0|#|",
    "uncertainty": "uncertainty|uncer",
    "started": "started|timestamp|datetime start",
    "finished": "finished|datetime complete",
    "status": "status|state|trial status",
    "failed": "xopt error",
    **{name: name for name in ("bad", "source", "seen", "note", "discarded")},
}
_TRUTHS = dict.fromkeys(["true", "yes", "y", "1", "1.0"], True)
_TRUTHS |= dict.fromkeys(["false", "no", "n", "0", "0.0"], False)
_WORDS = {
    "ok": "ok good complete completed done finished success succeeded",
    "bad": "bad",
    "failed": "failed fail error aborted abandoned cancelled canceled crashed killed timeout",
    "unfinished": "running waiting pending queued planned candidate staged pruned early_stopped "
    "in_progress not_started scheduled todo",
}
_STATUSES = {word: status for status, words in _WORDS.items() for word in words.split()}
# Unix seconds from 1989 to 2065 lie here. LabVIEW's, a spreadsheet's and milliseconds do not.
_UNIX_TIMES = (6e8, 3e9)
_MOST_SUMMARIES = 8


def leave_out_summaries(table: Table, measured: Column, chosen: list[Column]) -> None:
    """Rows such as Total and Mean. Where the word could be a shot's own text, the user is asked."""
    first, advice = table.columns[0], "put # before a summary row, or else reword the cell"
    labelled = list(map(SUMMARY.fullmatch, first.cells))
    if first.cells and re.search(r"^\W?\d" if first in chosen else r"\d", first.cells[0]):
        table.leave_out("summaries", labelled)
    elif first not in chosen and not all(labelled):
        table.refuse(first, labelled, advice)
    if first not in chosen and re.fullmatch(_HEADINGS["number"], folded(first.name)):
        # Among shot numbers, a word of any language is a summary, and a sign a comment.
        odd = [re.fullmatch(r"\D+|[^\w\s+-].*|--.*", c) and not is_missing(c) for c in first.cells]
        if 2 * sum(map(str.isdigit, first.cells)) > len(first.cells):
            table.refuse(first, odd, "put # before a row that is no shot, or else number it")
    costs = table.numbers(measured)
    for row in range(max(2, len(costs) - _MOST_SUMMARIES), len(costs)):
        total = sum(filter(math.isfinite, costs[:row]))
        if any(math.isclose(total, costs[row] * n, rel_tol=1e-3) for n in (1, row)):
            for column in (column for column in table.columns if column not in chosen):
                is_gap = column is first and all(first.cells[:row]) and not any(first.cells[row:])
                wrong = is_gap or SUMMARY.fullmatch(column.cells[row])
                table.refuse(column, [wrong and n == row for n in range(len(costs))], advice)


def take_fields(table: Table, spare: list[Column]) -> dict[str, Sequence[Any]]:
    """Each field's values. Its namesakes leave `spare`, even those that hold something else."""
    fields: dict[str, Sequence[Any]] = {}
    # The status goes first, since it says which rows are shots at all.
    for field in sorted(_HEADINGS, key="status".__ne__):
        alike = [c for c in spare if re.fullmatch(_HEADINGS[field], folded(c.name))]
        # Exact headings first, since an exported reading may be called Status or shot.
        for column in sorted(alike, key=lambda column: column.heading != field):
            words = {_status(cell) for cell in set(column.cells)}
            if field == "status" and not any(words) and folded(column.name) == "state":
                continue  # An atom's state, perhaps.
            spare.remove(column)
            found = "another came first" if field in fields else _values(table, field, column)
            if isinstance(found, str):
                column.name = column.name or f"column {table.columns.index(column) + 1}"
                table.notes.append(f"{column.name} is kept as a reading, as {found}")
            else:
                fields[field] = found
                table.columns.remove(column)
    return fields


def _values(table: Table, field: str, column: Column) -> list[Any] | str:
    """The field's values, or why the column holds something else."""
    match field:
        case "bad" | "failed" | "discarded":
            truths = [not is_missing(cell) and _TRUTHS.get(cell.lower()) for cell in column.cells]
            if field == "bad":
                table.refuse(column, [truth is None for truth in truths], "expected true or false")
            return "it holds more than true and false" if None in truths else truths
        case "status":
            found = [_status(cell or "ok") for cell in column.cells]
            rule = "expected ok, bad, failed or running; or rename the column"
            table.refuse(column, [status is None for status in found], rule)
            table.leave_out("unfinished", [status == "unfinished" for status in found])
            return [status for status in found if status != "unfinished"]
        case "uncertainty":
            stated = table.numbers(column)
            table.refuse(column, [number < 0 for number in stated], "it cannot be negative")
            return stated
        case "started" | "finished":
            form = table.settled.get("time_format")
            times = [_time(cell, form) for cell in column.cells]
            table.refuse(column, [form and time is None for time in times], f"expected {form}")
            if None not in times:
                return times
            return "its times are not like 2025-03-31 14:05:00 or Unix seconds; see --time-format"
        case "number" | "seen":
            with contextlib.suppress(InputError):
                given = table.numbers(column)
                rising = field == "seen" or all(a < b for a, b in pairwise(given))
                if rising and all(n.is_integer() and 0 <= n < 2**53 for n in given):
                    return list(map(int, given))
            return "it does not count the shots"
    return table.texts(column)


def _status(cell: str) -> str | None:
    """An enum's member may be written with its class, as TrialState.COMPLETE."""
    return _STATUSES.get(re.sub(r"[ -]", "_", cell.lower().rpartition(".")[2] or cell))


def _time(cell: str, form: str | None) -> float | None:
    """Unasked, only forms that have one meaning: 03/04/2025 has two."""
    with contextlib.suppress(ValueError, OverflowError, re.error):
        if form:
            return datetime.strptime(cell, form).timestamp()
        if re.fullmatch(r"[\d.,eE+]+", cell):
            seconds = float(cell.replace(",", "."))
            return seconds if _UNIX_TIMES[0] < seconds < _UNIX_TIMES[1] else None
        return datetime.fromisoformat(cell.replace("/", "-")).timestamp()
    return math.nan if is_missing(cell) else None
