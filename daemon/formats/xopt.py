"""Reads the shots out of a YAML dump of Xopt, or a run that Badger archived."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.formats.columns import (
    KNOT,
    Keys,
    Knob,
    NoColumn,
    by_label,
    choosing,
    label_of,
    run_of,
)
from shotloop.daemon.formats.imported_run import ImportedRun, spanning
from shotloop.daemon.formats.safe_yaml import MAX_VALUES, read_yaml
from shotloop.daemon.objective.outcome import storable

# Xopt writes its data through pandas' to_json, which keeps this many decimals.
DECIMALS = 10
_COARSE = 1000 * 10.0**-DECIMALS
_EXACT = "Xopt's data_dump_file, a CSV table, has every digit"

Columns = dict[str, list[Any]]


def read_dump(
    path: Path,
    *,
    objective: Mapping[str, str] | None = None,
    parameters: Sequence[str] = (),
    known: Mapping[str, Keys] | None = None,
) -> ImportedRun:
    """`objective` and `parameters` name columns of the data, in place of the dump's own."""
    dump = read_yaml(path)
    if not isinstance(dump, dict) or not dump.get("data"):
        raise InputError(f"{path} holds no shots: a run of Xopt or Badger has them under `data`")
    try:
        return _past_run(path, dump, objective, [*parameters] or [*(known or ())], known or {})
    except InputError:
        raise
    except AttributeError:
        raise InputError(f"{path}: its `vocs` and `data` should hold name: value entries") from None
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"{path} cannot be used as a run of Xopt or Badger: {why}") from None


def _past_run(
    path: Path,
    dump: dict[str, Any],
    objective: Mapping[str, str] | None,
    names: Sequence[str],
    known: Mapping[str, Keys],
) -> ImportedRun:
    # Badger before 1.0, then Xopt before 3.0, then both since.
    vocs = dump.get("routine", {}).get("config") or dump.get("vocs")
    vocs = vocs or dump.get("generator", {})["vocs"]
    variables = by_label(path, _entries(vocs["variables"]).items())
    variables = {name: spec for name, spec in variables.items() if not _is(spec, "contextual")}
    columns, notes = by_label(path, _columns(dump["data"]).items()), list[str]()
    ((sense, measure),) = (objective or _objective(path, _entries(vocs["objectives"]))).items()
    knots = [match for name in columns if (match := KNOT.fullmatch(name))]
    measure, chosen = label_of(measure), list[str]()
    for name in map(label_of, names or variables):
        chosen += [knot[0] for knot in knots if knot[1] == name not in columns] or [name]
    if lacking := [name for name in (measure, *chosen) if name not in columns]:
        raise NoColumn(f"{path} has no data for {lacking[0]!r}; {suggest(lacking[0], columns)}")
    columns = _joined(columns, [measure, *chosen], notes)

    if wrong := [value for value in columns[measure] if not isinstance(value, int | float | None)]:
        raise InputError(f"{path}: {measure} should hold numbers, not {str(wrong[0])[:60]!r}")
    measured = [math.nan if value is None else float(value) for value in columns[measure]]
    finite = list(filter(math.isfinite, measured))
    if _is_coarse(finite, 0, 10.0**-DECIMALS, *finite):
        notes.append(f"{measure} has few digits left after rounding to {DECIMALS} places; {_EXACT}")
    if limits := _entries(vocs.get("constraints")):
        notes.append(f"the limits on {', '.join(limits)} are not applied; they are readings here")

    knobs = {
        n: _knob(n, variables.get(n), columns.pop(n), known.get(n, {}))
        for n in dict.fromkeys(chosen)
    }
    fields: Columns = {"failed": columns.pop("xopt_error", [False] * len(measured))}
    # Badger reads the clock after each shot. Before 1.0 its `timestamp` was for people.
    clock = "timestamp_raw" if "timestamp_raw" in columns else "timestamp"
    if clock in columns and all(isinstance(time, int | float) for time in columns[clock]):
        fields["finished"] = list(map(float, columns.pop(clock)))
    if errors := columns.pop("xopt_error_str", None):
        fields["note"] = [str(text or "").strip().rpartition("\n")[2][:500] for text in errors]
    fields["cost"] = [-value if sense == "maximize" else value for value in measured]
    past = run_of(path, knobs, known, fields, columns)
    past.notes, past.objective = notes, {sense: measure}
    for shot in past.shots:
        shot.readings, problem = storable(shot.readings)
        shot.note = shot.note or problem
    return past


def _entries(section: Any) -> dict[str, Any]:
    """Badger before 1.0 wrote a list of one-entry mappings."""
    parts = section if isinstance(section, list) else [section or {}]
    return {str(name): spec for part in parts for name, spec in part.items()}


def _is(spec: Any, kind: str) -> bool:
    """Whether the entry is MINIMIZE or {type: MinimizeObjective}, say."""
    word = spec.get("type", spec.get("direction")) if isinstance(spec, dict) else spec
    return isinstance(word, str) and word.lower().startswith(kind)


def _objective(path: Path, objectives: dict[str, Any]) -> dict[str, str]:
    for sense in ("minimize", "maximize"):
        if len(objectives) == 1 and all(_is(spec, sense) for spec in objectives.values()):
            return {sense: next(iter(objectives))}
    raise NoColumn(
        f"{path} has no single objective to minimise or maximise; name one with --minimize or "
        f"--maximize ({suggest('', objectives)})"
    )


def _columns(data: dict[Any, Any]) -> Columns:
    """Xopt keys each column by row numbers in quotes, which YAML sorts as text: 1, 10, 2."""
    keyed = {
        str(name): {int(row): value for row, value in column.items()}
        if isinstance(column, dict)
        else dict(enumerate(column))
        for name, column in data.items()
    }
    rows = sorted({row for column in keyed.values() for row in column})
    if len(rows) * len(keyed) > MAX_VALUES:
        raise ValueError(f"its data have more than {MAX_VALUES} cells")
    return {name: [column.get(row) for row in rows] for name, column in keyed.items()}


def _joined(columns: Columns, alike: list[str], notes: list[str]) -> Columns:
    """Xopt spreads a shot that returned an array over a row for each element. It is one shot."""
    if None in (runtimes := columns.get("xopt_runtime", [None])):
        return columns
    keys = list(zip(runtimes, *(columns[name] for name in alike), strict=True))
    shots = [list(rows) for _, rows in groupby(range(len(keys)), keys.__getitem__)]
    joined, arrays = {}, []
    for name, column in columns.items():
        parts = [[column[row] for row in rows] for rows in shots]
        if any(value != part[0] for part in parts for value in part[1:]):
            arrays.append(name)
        joined[name] = [p if name in arrays and p != [None] else p[0] for p in parts]
    if not arrays:
        return columns
    notes.append(f"{len(keys)} rows are {len(shots)} shots, with arrays in {', '.join(arrays)}")
    return joined


def _knob(name: str, spec: Any, values: list[Any], known: Keys) -> Knob:
    """A value that rounding pushed just past a bound, or off a discrete value, is put back."""
    if choices := known.get("choices") or (not known and _is(spec, "discrete") and spec["values"]):
        options = {round(o, DECIMALS) if isinstance(o, float) else o: o for o in choices}
        if stray := [value for value in values if value not in options and value not in choices]:
            raise ValueError(f"{name} should be one of {choices}, not {stray[0]!r}")
        if len(choices) > 1 or isinstance(choices[0], str):
            return choosing(choices), [options.get(value, value) for value in values]
    for shot, value in enumerate(values):
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise ValueError(f"{name} should be a number, not {str(value)[:60]!r}, in shot {shot}")
    bounds = (spec.get("domain") if isinstance(spec, dict) else spec) or values
    low, high = float(min(bounds)), float(max(bounds))
    if _is_coarse(values, low, high):
        raise ValueError(f"{name} was lost by rounding to {DECIMALS} places; {_EXACT}")
    for shot, value in enumerate(values):
        within = min(max(value, low), high)
        values[shot] = float(within if abs(within - value) < 10.0**-DECIMALS else value)
    return spanning([low, high, *values]), values


def _is_coarse(values: list[float], *ends: float) -> bool:
    """Whether the values were rounded, to steps of over a thousandth of the range of `ends`."""
    rounded = all(value == round(value, DECIMALS) for value in values)
    return rounded and 0 < max(ends) - min(ends) < _COARSE
