"""Reads a CSV table of past shots: which column is what, and the shots that they describe."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from shotloop.daemon.apparatus.outcome import MAX_READINGS, MAX_TEXT
from shotloop.daemon.config.parameters import ParameterSpec, build_space
from shotloop.daemon.errors import InputError
from shotloop.daemon.log.csv_export import OWN_COLUMNS
from shotloop.daemon.log.csv_table import Column, Table, is_missing
from shotloop.daemon.log.past import PastRun, spanning
from shotloop.daemon.log.records import Shot
from shotloop.daemon.schema import checked_name

_HEADINGS = {
    "number": ("number", "shot", "shot number", "run", "index", "iteration", "#", ""),
    "uncertainty": ("uncertainty", "uncer"),
    "started": ("started", "timestamp"),
    **{name: (name,) for name in ("status", "bad", "source", "finished", "seen", "note")},
}
_TRUTHS = dict.fromkeys(["true", "yes", "y", "1"], 1.0) | dict.fromkeys(
    ["false", "no", "n", "0"], 0.0
)
_STATUSES = ("ok", "bad", "failed")
_KNOT = re.compile(r"(.+)\[(\d+)\]")


def read_csv(
    path: Path,
    *,
    objective: Mapping[str, str] | None = None,
    parameters: Sequence[str] = (),
    known: Mapping[str, dict[str, Any]] | None = None,
    decimal: str | None = None,
) -> PastRun:
    """`objective` maps minimize or maximize to a column. `known` describes parameters."""
    ((sense, measure),) = (objective or {"minimize": "cost"}).items()
    table = Table(path, measure, decimal)
    measured = table.require(measure)
    chosen = _chosen(table, [*parameters] or [*(known or ())])
    spare = [c for c in table.columns if c is not measured and c not in chosen]
    fields = _take_fields(spare)
    chosen = chosen or _likely_parameters(table, spare)
    readings = [column for column in spare if column not in chosen]
    readings += [measured] if objective and not measured.is_called("cost") else []
    _check_names(table, chosen, readings)

    described, settings = _parameters(table, chosen, known or {})
    shots = [
        Shot(number, dict(zip(settings, values, strict=True)), source="imported")
        for number, *values in zip(_numbers(table, fields), *settings.values(), strict=True)
    ]
    for shot, value in zip(shots, table.numbers(measured), strict=True):
        shot.cost = -value if sense == "maximize" else value
    _fill_fields(table, fields, shots)
    for column in readings:
        for shot, reading in zip(shots, _reading(table, column), strict=True):
            shot.readings[_label(column)] = reading
    return PastRun(
        described,
        shots,
        created=next((shot.started for shot in shots if math.isfinite(shot.started)), None),
        objective={sense: _label(measured)} if measured in readings else {},
        reading_units={_label(column): column.units for column in readings if column.units},
    )


def _label(column: Column) -> str:
    """Export puts its group before a name that is taken. A slash cannot be in a log's names."""
    return re.sub(r"^(parameters|readings)/", "", column.name).replace("/", "_")


def _chosen(table: Table, names: list[str]) -> list[Column]:
    """The columns of these parameters, under the spelling that was asked for."""
    chosen = []
    for name in names:
        column = table.find(f"parameters/{name}") or table.find(name)
        knots = [c for c in table.columns if (m := _KNOT.fullmatch(c.name)) and m[1] == name]
        if column or not knots:
            knots = [column := column or table.require(name)]
            if column.heading != name:
                column.heading = f"{name} ({column.units})" if column.units else name
        chosen += knots
    return chosen


def _take_fields(spare: list[Column]) -> dict[str, Column]:
    """Remove the columns that hold a field of the shot's own, by its name."""
    fields = {}
    for field, headings in _HEADINGS.items():
        # Exact headings first, since an exported reading may be called Status or shot.
        found = [c for c in spare if c.heading == field] or [
            c for c in spare if any(map(c.is_called, headings)) and not c.units
        ]
        if found:
            fields[field] = found[0]
            spare.remove(found[0])
    return fields


def _likely_parameters(table: Table, spare: list[Column]) -> list[Column]:
    headings = tuple(column.heading for column in table.columns)
    first = headings.index("cost") if "cost" in headings else 0
    if headings[first : first + len(OWN_COLUMNS)] == OWN_COLUMNS:
        return [column for column in spare if column.heading in headings[:first]]
    return [column for column in spare if table.is_numeric(column) or not column.cells]


def _check_names(table: Table, parameters: list[Column], readings: list[Column]) -> None:
    if not parameters:
        raise InputError(f"{table.path} has no column of numbers that could be a parameter")
    if len(readings) > MAX_READINGS:
        raise InputError(f"{table.path} has {len(readings)} readings, and may have {MAX_READINGS}")
    headings = Counter(column.heading for column in table.columns)
    for group in (parameters, readings):
        labels = set()
        for column in group:
            try:
                label = checked_name(_label(column))
                if label in labels or headings[column.heading] > 1:
                    raise ValueError("another column has that name")
            except ValueError as error:
                raise InputError(f"{table.path}: the column {column.heading!r}: {error}") from None
            labels.add(label)


def _parameters(
    table: Table, columns: list[Column], known: Mapping[str, dict[str, Any]]
) -> tuple[dict[str, dict[str, Any]], dict[str, list[Any]]]:
    """Each parameter's keys, and its value in each row."""
    described: dict[str, dict[str, Any]] = {}
    settings: dict[str, list[Any]] = {}
    for name, group in _by_parameter(columns).items():
        first = group[0]
        if len(group) == 1 and first.cells and not table.is_numeric(first):
            values: list[Any] = first.texts
            keys: dict[str, Any] = {"choices": sorted(set(values))}
            # A choice needs two options, though the table may show only one.
            keys["choices"] += [f"not {values[0]}"] * (len(keys["choices"]) == 1)
        elif len(group) == 1:
            keys = spanning(values := _finite(table, first))
        else:
            knots = [_finite(table, column) for column in group]
            keys = spanning(value for knot in knots for value in knot) | {"knots": len(knots)}
            values = [list(row) for row in zip(*knots, strict=True)]
        keys |= {"units": first.units} if first.units else {}
        if name in known:
            values = _as_known(table, first, known[name], keys, values)
        described[name], settings[name] = keys | known.get(name, {}), values
        if "choices" in described[name]:
            described[name] = {k: v for k, v in described[name].items() if k not in ("min", "max")}
    try:
        build_space({name: ParameterSpec(**keys) for name, keys in described.items()})
    except ValueError as error:
        raise InputError(f"{table.path} cannot be used: {error}") from None
    return described, settings


def _as_known(
    table: Table, column: Column, known: dict[str, Any], found: dict[str, Any], values: list[Any]
) -> list[Any]:
    spec = ParameterSpec(**known)
    if spec.units and column.units and spec.units != column.units:
        raise InputError(
            f"{table.path} has {column.name} in {column.units}, but the experiment in {spec.units}"
        )
    if spec.choices:
        options = {str(option): option for option in spec.choices} | {o: o for o in spec.choices}
        if stray := [row for row, value in enumerate(values) if value not in options]:
            raise table.fault(column, stray[0], f"expected one of {spec.choices}")
        return [options[value] for value in values]
    knots = len(spec.knot_times) if spec.kind == "waveform" else None
    if found.get("knots") != knots or "choices" in found:
        raise InputError(
            f"{table.path} should have {knots or 1} columns of numbers for {column.name}"
        )
    return values


def _by_parameter(columns: list[Column]) -> dict[str, list[Column]]:
    """Columns named coil[0], coil[1]... are one waveform."""
    labels = {_label(column): column for column in columns}
    groups: dict[str, list[Column]] = {}
    for label, column in labels.items():
        match = _KNOT.fullmatch(label)
        name = match[1] if match else label
        is_waveform = name not in labels and f"{name}[0]" in labels and f"{name}[1]" in labels
        groups.setdefault(name if is_waveform else label, []).append(column)
    for group in groups.values():
        group.sort(key=lambda column: (len(column.name), column.name))
    return groups


def _finite(table: Table, column: Column) -> list[float]:
    numbers = table.numbers(column)
    if not all(map(math.isfinite, numbers)):
        row = next(row for row, number in enumerate(numbers) if not math.isfinite(number))
        advice = "fill it in, or name the real parameters with --parameter"
        raise table.fault(column, row, f"a parameter needs a number in every row; {advice}")
    return numbers


def _numbers(table: Table, fields: dict[str, Column]) -> list[int]:
    """The table's own shot numbers if they are all different, or else 0, 1, 2..."""
    if (column := fields.get("number")) and table.is_numeric(column):
        given = table.numbers(column)
        whole = all(number.is_integer() and 0 <= number < 2**53 for number in given)
        if whole and len(set(given)) == len(given):
            return list(map(int, given))
    return list(range(len(table.lines)))


def _fill_fields(table: Table, fields: dict[str, Column], shots: list[Shot]) -> None:
    for field, column in fields.items():
        for row, (shot, value) in enumerate(zip(shots, _field(table, field, column), strict=True)):
            if field == "bad":
                shot.status = "bad" if value == 1 and shot.status == "ok" else shot.status
            elif field == "status" and value not in _STATUSES:
                raise table.fault(column, row, "expected ok, bad or failed; or rename the column")
            elif field == "uncertainty" and value < 0:
                raise table.fault(column, row, "it cannot be negative")
            elif field != "number":
                setattr(shot, field, value)
    for shot in shots:
        if shot.status != "ok" or not math.isfinite(shot.cost):
            shot.status = "failed" if shot.status == "failed" else "bad"
            shot.cost = shot.uncertainty = math.nan


def _field(table: Table, field: str, column: Column) -> Sequence[Any]:
    match field:
        case "bad":
            return table.each(column, lambda c: _TRUTHS.get(c.lower()), "expected true or false")
        case "status":
            return [cell.lower() or "ok" for cell in column.cells]
        case "started" | "finished" if not table.is_numeric(column):
            return table.each(
                column, _time, "write times as 2025-03-31 14:05:00, or in Unix seconds"
            )
        case "started" | "finished" | "uncertainty":
            return table.numbers(column)
        case "seen":
            return [int(seen) if 0 <= seen < 2**53 else 0 for seen in table.numbers(column)]
    return _texts(table, column)


def _time(cell: str) -> float | None:
    try:
        return datetime.fromisoformat(cell).timestamp()
    except (ValueError, OverflowError):
        return None


def _reading(table: Table, column: Column) -> Sequence[float | str]:
    """A column with anything but numbers in it is kept as text, so nothing is lost."""
    try:
        numeric = table.is_numeric(column) or all(map(is_missing, column.cells))
        return table.numbers(column) if numeric else _texts(table, column)
    except InputError:
        return _texts(table, column)


def _texts(table: Table, column: Column) -> list[str]:
    if long := [row for row, cell in enumerate(column.cells) if len(cell) > MAX_TEXT]:
        raise table.fault(column, long[0], f"a text may have {MAX_TEXT} characters")
    return column.texts
