"""Reads another program's run, whichever kind of file it is in, in an experiment's terms."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import read_bytes
from shotloop.daemon.config.objective import ObjectiveSpec
from shotloop.daemon.config.parameters import describe
from shotloop.daemon.config.units import knob_units, reading_units, with_units
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Shot
from shotloop.daemon.formats.columns import NoColumn, same_units
from shotloop.daemon.formats.csv.importer import read_csv
from shotloop.daemon.formats.imported_run import MAX_BYTES, ImportedRun
from shotloop.daemon.formats.mloop.archives import read_archive, read_archive_for
from shotloop.daemon.formats.xopt import read_dump
from shotloop.daemon.objective.evaluate import evaluate
from shotloop.daemon.objective.outcome import Outcome

_KINDS = {".csv": "table", ".tsv": "table", ".yaml": "Xopt", ".yml": "Xopt"}
_KINDS |= {".mat": "M-LOOP", ".pkl": "M-LOOP"}
_ARCHIVE_KEY = re.compile(rb"(?m)^[^\w#\n]*(archive_type|num_params|out_params|all_params) *=")

# Reads the file, given minimize or maximize and a column; or given nothing, for its own cost.
Reader = Callable[[Mapping[str, str]], ImportedRun]


def import_run(
    file: Path,
    objective: Mapping[str, str],
    parameters: Sequence[str],
    experiment: Experiment | None,
    **dialect: str | None,
) -> ImportedRun:
    """`objective` takes the place of the experiment's. `dialect` has a table's options."""
    kind = _kind(file)
    if kind != "table" and any(dialect.values()):
        raise InputError(f"these options are for a table, and {file} is read as a run of {kind}")
    known = (
        with_units(describe(experiment.parameters), knob_units(experiment)) if experiment else {}
    )

    def read(goal: Mapping[str, str]) -> ImportedRun:
        if kind == "table":
            return read_csv(file, objective=goal, parameters=parameters, known=known, **dialect)
        if kind == "Xopt":
            return read_dump(file, objective=goal, parameters=parameters, known=known)
        if goal:
            raise NoColumn(f"{file} is read as a run of M-LOOP, which has its own cost")
        return read_archive_for(file, known) if known else read_archive(file, [*parameters] or None)

    if experiment is None:
        return read(objective)
    if experiment.stages:
        experiment = experiment.with_stage(experiment.stages[0])
    is_settled = objective or not experiment.objective.reading
    past = read(objective) if is_settled else _read_for(experiment, read)
    for name, units in reading_units(experiment).items():
        if not same_units(units, found := past.reading_units.get(name, "")):
            raise InputError(f"{file} has {name} in {found}, but the experiment in {units}")
    return past


def _kind(file: Path) -> str:
    """By the file's suffix. A .txt may be a table or an archive, so there its keys decide."""
    if (suffix := file.suffix.lower()) in (".xlsx", ".xls", ".ods", ".h5", ".npy"):
        raise InputError(f"{file} is not text; save its table as CSV, and import that")
    if suffix in _KINDS:
        return _KINDS[suffix]
    # UTF-16 has a zero after each letter.
    is_archive = _ARCHIVE_KEY.search(read_bytes(file, MAX_BYTES).replace(b"\0", b""))
    return "M-LOOP" if is_archive else "table"


def _read_for(experiment: Experiment, read: Reader) -> ImportedRun:
    """With the experiment's objective as the cost if the file can give it, or else its own."""
    objective = experiment.objective
    (text, sense), *_ = objective.senses
    needs = [name for name in objective.needs(()) if name not in experiment.parameters]
    past, has_own_cost = _by_any(read, {sense: text}, *({sense: name} for name in needs[:1]))
    if past.objective == objective.of_cost:
        return past
    try:
        past.shots = [_recosted(shot, objective, not past.objective) for shot in past.shots]
        past.objective = objective.of_cost
    except ValueError as error:
        if not has_own_cost:
            raise InputError(f"the experiment's objective cannot be worked out: {error}") from None
        past.notes.append(f"its own cost is used, and not the experiment's objective: {error}")
    return past


def _by_any(
    read: Reader, wanted: Mapping[str, str], *others: Mapping[str, str]
) -> tuple[ImportedRun, bool]:
    """And whether it was read by the file's own cost, which is tried second."""
    try:
        return read(wanted), False
    except NoColumn:
        for goal in ({}, *others):
            with suppress(NoColumn):
                return read(goal), not goal
        raise


def _recosted(shot: Shot, objective: ObjectiveSpec, is_own_cost: bool) -> Shot:
    if shot.status != "ok":
        return shot
    outcome = Outcome(shot.cost if is_own_cost else None, readings=shot.readings)
    result = evaluate(outcome, objective, shot.values, cost_stands_in=False)
    # An uncertainty that the file states is that of the cost which this one replaces.
    return replace(shot, status=result.status, cost=result.cost, uncertainty=result.uncertainty)
