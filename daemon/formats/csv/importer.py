"""Reads a CSV table of past shots: which column is what, and the shots that they describe."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shotloop.daemon.config.parameters import ParameterSpec, build_space
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import MAX_READINGS, Shot
from shotloop.daemon.core.schema import checked_name
from shotloop.daemon.formats.csv.export import OWN_COLUMNS
from shotloop.daemon.formats.csv.fields import fill_fields, take_fields
from shotloop.daemon.formats.csv.table import Column, Table, is_missing
from shotloop.daemon.formats.imported_run import ImportedRun, spanning

_KNOT = re.compile(r"(.+)\[(\d+)\]")


def read_csv(
    path: Path,
    *,
    objective: Mapping[str, str] | None = None,
    parameters: Sequence[str] = (),
    known: Mapping[str, dict[str, Any]] | None = None,
    decimal: str | None = None,
) -> ImportedRun:
    """`objective` maps minimize or maximize to a column. `known` describes parameters."""
    ((sense, measure),) = (objective or {"minimize": "cost"}).items()
    table = Table(path, measure, decimal)
    measured = table.require(measure)
    chosen = _chosen(table, [*parameters] or [*(known or ())])
    spare = [c for c in table.columns if c is not measured and c not in chosen]
    fields, unfit = take_fields(table, spare)
    notes = [f"{column.name} is kept as a reading, as {why}" for column, why in unfit.items()]
    chosen = chosen or _likely_parameters(table, [c for c in spare if c not in unfit], notes)
    readings = [column for column in spare if column not in chosen]
    readings += [measured] if objective and not measured.is_called("cost") else []
    _check_names(table, chosen, readings)

    described, settings = _parameters(table, chosen, known or {})
    shots = [
        Shot(row, dict(zip(settings, values, strict=True)), source="imported")
        for row, values in enumerate(zip(*settings.values(), strict=True))
    ]
    for shot, value in zip(shots, table.numbers(measured), strict=True):
        shot.cost = -value if sense == "maximize" else value
    fill_fields(fields, shots)
    for column in readings:
        for shot, reading in zip(shots, _reading(table, column), strict=True):
            shot.readings[_label(column)] = reading
    return ImportedRun(
        described,
        shots,
        notes,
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


def _likely_parameters(table: Table, spare: list[Column], notes: list[str]) -> list[Column]:
    headings = tuple(column.heading for column in table.columns)
    first = headings.index("cost") if "cost" in headings else 0
    if headings[first : first + len(OWN_COLUMNS)] == OWN_COLUMNS:
        return [column for column in spare if column.heading in headings[:first]]
    notes.append("every other column of numbers is taken as a parameter; choose with --parameter")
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
            values: list[Any] = table.texts(first)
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


def _reading(table: Table, column: Column) -> Sequence[float | str]:
    """A column with anything but numbers in it is kept as text, so nothing is lost."""
    try:
        numeric = table.is_numeric(column) or all(map(is_missing, column.cells))
        return table.numbers(column) if numeric else table.texts(column)
    except InputError:
        return table.texts(column)
