"""Reads the shots out of an M-LOOP controller or learner archive."""

import contextlib
import math
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.config.load import read_bytes
from shotloop.daemon.config.parameters import ParameterSpec
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import MAX_READINGS, Shot
from shotloop.daemon.formats.imported_run import MAX_BYTES, ImportedRun, spanning
from shotloop.daemon.formats.mloop.matlab import parse_mat
from shotloop.daemon.formats.mloop.names import parameter_names
from shotloop.daemon.formats.mloop.syntax import TextError, parse
from shotloop.daemon.formats.text import decode
from shotloop.daemon.objective.outcome import storable

MAX_PUNCTUATION = 2_000_000
# What M-LOOP's learners put where the experiment stated no uncertainty.
UNSTATED = 1e-8

_MOST_LINES = 10_000
_CONTROLLER = ("out_params", "in_costs", "in_uncers")
_LEARNER = ("all_params", "all_costs", "all_uncers")
_WANTED = {*_CONTROLLER, *_LEARNER, "out_type", "in_bads", "in_extras", "bad_run_indexs"}
_WANTED |= {"archive_type", "start_datetime", "num_params", "param_names"}
_WANTED |= {"min_boundary", "max_boundary", "best_cost"}

Entries = dict[str, Any]


def read_archive(path: Path, names: list[str] | None = None) -> ImportedRun:
    """`names` replace the archive's own, by position."""
    entries, notes = _entries(path)
    keys = next((keys for keys in (_CONTROLLER, _LEARNER) if {*keys[:2]} <= {*entries}), None)
    if keys is None:
        raise InputError(f"{path} holds no shots: {notes[0] if notes else _why_none(entries)}")
    try:
        return _past_run(entries, keys, names, notes)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{path} cannot be used: {error}") from None


def read_archive_for(path: Path, described: dict[str, dict[str, Any]]) -> ImportedRun:
    """In an experiment's terms: by name if the names agree, else in order, knots included."""
    past = read_archive(path)
    if past.parameters.keys() <= described.keys():
        return past
    specs = {name: ParameterSpec(**keys) for name, keys in described.items()}
    widths = [spec.dimensions for spec in specs.values()]
    if sum(widths) != len(past.parameters):
        raise InputError(
            f"{path} has {len(past.parameters)} parameters, and the experiment has {sum(widths)}"
        )
    for shot in past.shots:
        row = iter(shot.values.values())
        shot.values = {
            name: list(islice(row, width)) if width > 1 else next(row)
            for name, width in zip(specs, widths, strict=True)
        }
    columns = iter(past.parameters.values())
    past.parameters = {
        name: spanning(end for keys in islice(columns, width) for end in keys.values())
        | spec.model_dump(include={"units", "knots", "times", "duration"}, exclude_defaults=True)
        for (name, spec), width in zip(specs.items(), widths, strict=True)
    }
    past.notes.append("its parameters were matched to the experiment's by their order")
    return past


def _why_none(entries: Entries) -> str:
    if "archive_type" not in entries:
        return "it is not an M-LOOP archive"
    if entries["archive_type"] == "controller":
        return "it was cut short before its costs; try the run's learner archive"
    return "this learner kept none; import the run's controller archive"


def _entries(path: Path) -> tuple[Entries, list[str]]:
    if path.suffix.lower() == ".pkl":
        raise InputError(
            f"{path} is a pickle, which could run code; in M-LOOP's environment, save it as "
            ".txt with mloop.utilities.get_dict_from_file and save_dict_to_file"
        )
    data = read_bytes(path, MAX_BYTES)
    if path.suffix.lower() == ".mat":
        return parse_mat(data, str(path), MAX_BYTES), []
    text, _ = decode(data, path)
    try:
        return parse(text, path.name, max_punctuation=MAX_PUNCTUATION), []
    except TextError as error:
        return _salvage(text, path.name, error)


def _salvage(text: str, source: str, first_error: TextError) -> tuple[Entries, list[str]]:
    """M-LOOP writes an entry a line. One may be cut off, or hold an object of the lab's own."""
    entries: Entries = {}
    notes, met = [], set()
    for number, line in enumerate(text.split("\n", _MOST_LINES), 1):
        if (key := line.partition("=")[0].strip()) not in _WANTED:
            continue
        if key in met:
            raise TextError(source, number, f"{key} is given twice")
        met.add(key)
        try:
            entries |= parse(line, source, first_line=number, max_punctuation=MAX_PUNCTUATION)
        except TextError as error:
            notes.append(f"{key} could not be read ({error})")
    if not met:
        raise InputError(f"{first_error}; is it an M-LOOP archive?")
    return entries, notes


def _past_run(
    entries: Entries, keys: tuple[str, str, str], names: list[str] | None, notes: list[str]
) -> ImportedRun:
    settings, costs = _floats(entries[keys[0]]), _floats(entries[keys[1]]).ravel()
    count = len(costs)
    if keys is _LEARNER and isinstance(exact := entries.get("best_cost"), float):
        # An array keeps eight decimals, but this one cost has all its digits.
        costs[costs == float(np.format_float_positional(exact, 8))] = exact
    if "num_params" in entries:
        width = int(entries["num_params"])
    else:
        width = (
            np.size(entries["min_boundary"]) if "min_boundary" in entries else settings.shape[-1]
        )
    if names is not None and len(names) != width:
        raise ValueError(f"it has {width} parameters, and this experiment has {len(names)}")
    names = names or parameter_names(_listed(entries.get("param_names")), width)
    settings = settings.reshape(-1, width)
    if len(settings) < count or not np.isfinite(settings[:count]).all():
        raise ValueError(f"{keys[0]} lacks a finite setting for some of the {count} costs")
    if len(settings) > count:
        notes.append("the run was interrupted: its last setting has no cost, and is left out")
    parameters = _limits(entries, names, settings := settings[:count])

    bad = ~np.isfinite(costs) | np.array(_padded(entries.get("in_bads"), count, False), bool)
    bad[_flat_indices(entries.get("bad_run_indexs", []))] = True
    if keys is _CONTROLLER and "in_bads" not in entries:
        notes.append("the archive lacks in_bads, so only shots with no cost count as bad")
    stated = _floats(_padded(entries.get(keys[2]), count, 0))
    stated = np.where(bad | (stated <= 0) | (stated == UNSTATED), math.nan, stated)
    sources = _padded(entries.get("out_type"), count, "imported")
    extras = _padded(entries.get("in_extras"), count, {})

    shots, reading_names = [], set[str]()
    for number, setting in enumerate(settings.tolist()):
        shot = Shot(
            number, dict(zip(names, setting, strict=True)), source=str(sources[number])[:100]
        )
        if bad[number]:
            shot.status = ShotStatus.BAD
        else:
            shot.cost, shot.uncertainty = float(costs[number]), float(stated[number])
        if isinstance(extras[number], dict):
            shot.readings, shot.note = storable(extras[number])
            reading_names.update(shot.readings)
        shots.append(shot)
    if len(reading_names) > MAX_READINGS:
        raise ValueError(f"in_extras has more than {MAX_READINGS} different names")
    return ImportedRun(parameters, shots, notes, _start_time(entries))


def _limits(
    entries: Entries, names: list[str], settings: NDArray[np.float64]
) -> dict[str, dict[str, Any]]:
    """The archive's bounds. A value that its rounding pushed just past one is put back."""
    if not {"min_boundary", "max_boundary"} <= entries.keys():
        return {name: spanning(column) for name, column in zip(names, settings.T, strict=True)}
    low, high = (_floats(entries[f"{end}_boundary"]).reshape(len(names)) for end in ("min", "max"))
    within = np.clip(settings, low, high)
    np.copyto(settings, within, where=np.isclose(settings, within, rtol=1e-8, atol=1e-8))
    ends = np.vstack([low, high, settings])
    return {name: spanning(column) for name, column in zip(names, ends.T, strict=True)}


def _floats(value: Any) -> NDArray[np.float64]:
    return np.array(value, dtype=float)


def _listed(value: Any) -> list[Any]:
    """A .mat file does not tell a list of one from its item."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return [] if value is None else value if isinstance(value, list) else [value]


def _padded(value: Any, count: int, filler: Any) -> list[Any]:
    return (_listed(value) + [filler] * count)[:count]


def _flat_indices(indices: Any) -> list[int]:
    """Old archives hold a list for each batch."""
    return [int(index) for batch in _listed(indices) for index in _listed(batch)]


def _start_time(entries: Entries) -> float | None:
    with contextlib.suppress(ValueError):
        return datetime.strptime(str(entries.get("start_datetime")), "%Y-%m-%d_%H-%M").timestamp()
    return None
