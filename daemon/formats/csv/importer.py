"""Reads a CSV table of past shots: which column is what, and the shots that they describe."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.formats.columns import KNOT, Keys, Knob, by_label, choosing, label_of, run_of
from shotloop.daemon.formats.csv import cells
from shotloop.daemon.formats.csv.export import OWN_COLUMNS
from shotloop.daemon.formats.csv.fields import leave_out_summaries, take_fields
from shotloop.daemon.formats.csv.table import Column, Table
from shotloop.daemon.formats.imported_run import ImportedRun, spanning


def read_csv(
    path: Path,
    *,
    objective: Mapping[str, str] | None = None,
    parameters: Sequence[str] = (),
    known: Mapping[str, Keys] | None = None,
    **settled: str | None,
) -> ImportedRun:
    """`objective` maps minimize or maximize to a column. `known` describes parameters."""
    ((sense, measure),) = (objective or {"minimize": "cost"}).items()
    table, known = Table(path, measure, settled), known or {}
    measured, chosen = table.find(measure), _chosen(table, [*parameters] or [*known])
    leave_out_summaries(table, measured, chosen)
    headings = tuple(column.heading for column in table.columns)
    end = headings.index("cost") if "cost" in headings else 0
    spare = [c for c in table.columns if c is not measured and c not in chosen]
    if headings[end : end + len(OWN_COLUMNS)] == OWN_COLUMNS:
        # An export: its parameters and readings may have any name, even a field's.
        chosen = chosen or [c for c in spare if c.heading in headings[:end] and c.name != "number"]
        spare = [c for c in spare if c.heading in ("number", "discarded", *OWN_COLUMNS)]
    fields = take_fields(table, spare)
    if not chosen:
        numeric = [c for c in spare if (c.is_numeric or not c.cells) and c.name != "xopt_runtime"]
        chosen = [c for c in spare if c.name.startswith("params_")] or numeric  # Optuna's prefix
        table.notes.append("its parameters were not named; check them, or give --parameter")
    fields["cost"] = [-n if sense == "maximize" else n for n in table.numbers(measured)]
    is_cost = cells.is_called(measured.heading, "cost")
    if known and measure != measured.heading:
        measured.name = measure
    kept = [c for c in table.columns if c not in chosen and not (c is measured and is_cost)]
    knobs = by_label(path, [(c.name, _knob(table, c, known.get(label_of(c.name)))) for c in chosen])
    readings = by_label(path, [(column.name, _reading(table, column)) for column in kept])
    past = run_of(path, knobs, known, fields, readings)
    past.notes, past.objective = table.notes, {} if is_cost else {sense: label_of(measured.name)}
    past.reading_units = {label_of(column.name): column.units for column in kept if column.units}
    return past


def _chosen(table: Table, names: list[str]) -> list[Column]:
    """The columns of these parameters, under the spelling that was asked for."""
    asked: dict[Column, str] = {}
    for name in names:
        knots = [c for c in table.columns if (m := KNOT.fullmatch(c.name)) and m[1] == name]
        if knots and all(column.name != name for column in table.columns):
            asked |= {knot: knot.name for knot in knots}
        elif (column := table.find(name, "parameters")) in asked:
            raise InputError(f"{table.path} has one column for {asked[column]!r} and {name!r}")
        else:
            asked[column] = column.name if name == column.heading else name
    for column, name in asked.items():
        column.name = name
    return list(asked)


def _knob(table: Table, column: Column, known: Keys | None) -> Knob:
    values: list[Any]
    if choices := (known or {}).get("choices"):
        options = {str(option): option for option in choices} | {o: o for o in choices}
        read = ((t, cells.quantity(t, table.decimal) or [t]) for t in table.texts(column))
        keys, values = {}, [options.get(text, options.get(number[0])) for text, number in read]
        table.refuse(column, [value is None for value in values], f"expected one of {choices}")
    elif known or column.is_numeric or not column.cells or KNOT.fullmatch(column.name):
        values = table.numbers(column)
        rule = "a parameter needs a number in every row; fill it in, or choose with --parameter"
        table.refuse(column, [not math.isfinite(number) for number in values], rule)
        keys = spanning(values)
    else:
        keys = choosing(sorted(values := table.texts(column)))
        table.notes.append(f"{column.name} holds text, so it is taken as a choice with no order")
    return keys | ({"units": column.units} if column.units else {}), values


def _reading(table: Table, column: Column) -> Sequence[float | str]:
    """A column with anything but numbers in it is kept as text, so nothing is lost."""
    if column.is_numeric or all(map(cells.is_missing, column.cells)):
        with contextlib.suppress(InputError):
            return table.numbers(column)
    return table.texts(column)
