"""Makes a run of shots out of named columns, whichever kind of file they came from."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from shotloop.daemon.config.parameters import ParameterSpec, space_from
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import MAX_READINGS, Shot
from shotloop.daemon.core.schema import checked_name
from shotloop.daemon.formats.imported_run import ImportedRun, spanning

KNOT = re.compile(r"(.+)\[(\d+)\]")

T = TypeVar("T")
Keys = dict[str, Any]
# A parameter's keys, as in an experiment file, and its value in each row.
Knob = tuple[Keys, Sequence[Any]]


class NoColumn(InputError):
    """The file lacks a column that was asked for."""


def run_of(
    source: Path,
    knobs: Mapping[str, Knob],
    known: Mapping[str, Keys],
    fields: Mapping[str, Sequence[Any]],
    readings: Mapping[str, Sequence[Any]],
) -> ImportedRun:
    """`fields` has a shot's own fields by name, and the flags bad, failed and discarded."""
    if not knobs:
        raise InputError(f"{source} has no column of numbers that could be a parameter")
    if len(readings) > MAX_READINGS:
        raise InputError(f"{source} has {len(readings)} readings, and may have {MAX_READINGS}")
    try:
        knobs = _with_waveforms(knobs)
        described = {n: _as_known(n, keys, known.get(n)) for n, (keys, _) in knobs.items()}
        space_from(described, [])
    except ValueError as error:
        raise InputError(f"{source} cannot be used: {error}") from None
    past = ImportedRun(described, [])
    for row, values in enumerate(zip(*(column for _, column in knobs.values()), strict=True)):
        own: dict[str, Any] = {"number": row, "source": "imported"}
        own |= {name: column[row] for name, column in fields.items()}
        bad, failed, discarded = own.pop("bad", 0), own.pop("failed", 0), own.pop("discarded", 0)
        shot = Shot(values=dict(zip(knobs, values, strict=True)), **own)
        shot.readings = {name: got[row] for name, got in readings.items() if got[row] is not None}
        if bad or failed or shot.status != "ok" or not math.isfinite(shot.cost):
            failed = failed or shot.status == "failed"
            shot.status = ShotStatus.FAILED if failed else ShotStatus.BAD
            shot.cost = shot.uncertainty = math.nan
        else:
            shot.status = ShotStatus.OK
        if discarded:
            past.discarded.add(shot.number)
        past.shots.append(shot)
    times = (time for shot in past.shots for time in (shot.started, shot.finished))
    past.created = next(filter(math.isfinite, times), None)
    return past


def label_of(name: str) -> str:
    """Export puts its group before a name that is taken. A slash cannot be in a log's names."""
    return re.sub(r"^(parameters|readings)/", "", name).replace("/", "_")


def by_label(source: Path, columns: Iterable[tuple[str, T]]) -> dict[str, T]:
    labelled: dict[str, T] = {}
    for name, column in columns:
        try:
            if (label := checked_name(label_of(name))) in labelled:
                raise ValueError("another column has that name")
        except ValueError as error:
            raise InputError(f"{source}: the column {name[:100]!r}: {error}") from None
        labelled[label] = column
    return labelled


def choosing(values: Iterable[Any]) -> Keys:
    """A choice needs two options, though a run may show only one."""
    options = list(dict.fromkeys(values))
    return {"choices": options + [f"not {lone}" for lone in options if len(options) == 1]}


def same_units(one: str, other: str) -> bool:
    """Micro has two signs and a stand-in, and ohm has two. No unit agrees with any."""
    spellings = {unicodedata.normalize("NFKC", unit).replace("μ", "u") for unit in (one, other)}
    return len(spellings - {""}) < 2


def _with_waveforms(knobs: Mapping[str, Knob]) -> dict[str, Knob]:
    """Columns of numbers named coil[0], coil[1]... are one waveform."""
    groups: dict[str, list[str]] = {}
    for label in knobs:
        name = match[1] if (match := KNOT.fullmatch(label)) else label
        is_waveform = name not in knobs and f"{name}[0]" in knobs and f"{name}[1]" in knobs
        groups.setdefault(name if is_waveform else label, []).append(label)
    joined: dict[str, Knob] = {}
    for name, labels in groups.items():
        group = [knobs[label] for label in sorted(labels, key=lambda label: (len(label), label))]
        if len(group) == 1 or any("choices" in keys for keys, _ in group):
            joined |= {label: knobs[label] for label in labels}
        else:
            if missing := [n for n in range(len(group)) if f"{name}[{n}]" not in knobs]:
                raise ValueError(f"the waveform {name} lacks the column {name}[{missing[0]}]")
            units = [keys.get("units", "") for keys, _ in group]
            if not all(same_units(max(units), each) for each in units):
                raise ValueError(f"the knots of {name} are in different units; give all in one")
            ends = spanning(keys[end] for keys, _ in group for end in ("min", "max"))
            rows = list(map(list, zip(*(values for _, values in group), strict=True)))
            joined[name] = (group[0][0] | ends | {"knots": len(group)}, rows)
    return joined


def _as_known(name: str, found: Keys, known: Keys | None) -> Keys:
    """The experiment's description of the parameter, if the columns agree with it."""
    if known is None:
        return found
    spec = ParameterSpec(**known)
    if not same_units(spec.units, units := found.get("units", "")):
        raise ValueError(f"it has {name} in {units}, but the experiment in {spec.units}")
    if spec.dimensions != found.get("knots", 1):
        raise ValueError(f"it should have {spec.dimensions} columns of numbers for {name}")
    return ({"units": units} if units else {}) | known
