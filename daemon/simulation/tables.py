"""The quantities that a rehearsal stands in for, found without making or opening any device.

As a program, it reads an experiment and prints the tables of its foreign drivers, so that their
code stays out of the process that is about to be the daemon.
"""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from shotloop.daemon.apparatus.loading import device_options, late_mistakes
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.config.load import ExperimentError, parse_experiment
from shotloop.daemon.core.errors import InputError
from shotloop.drivers import Driver, DriverError, Quantity
from shotloop.drivers.device import Device, completed
from shotloop.drivers.loading import device_class, load_class
from shotloop.drivers.members import Member, own_members

Rows = dict[str, dict[str, Any]]

DETAILS = ("kind", "units", "min", "max", "choices", "tolerance", "interval", "shape")


def learn_tables(experiment: Experiment) -> None:
    """Add them to the experiment. Raises InputError for a mistake that they show."""
    if not experiment.has_foreign_code:
        return
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=experiment.text.encode(),
        stdout=subprocess.PIPE,
        cwd=experiment.folder,
    )
    if not done.stdout:
        raise InputError(f"loading the drivers ended their process with status {done.returncode}")
    for name, rows in msgspec.json.decode(done.stdout, type=dict[str, Rows | str]).items():
        if isinstance(rows, str):
            raise InputError(f"instruments.{name}: {rows}")
        experiment.tables[name] = {key: _row(keys) for key, keys in rows.items()}
    if mistakes := late_mistakes(experiment):
        raise ExperimentError(str(experiment.file), mistakes)


def _row(keys: dict[str, Any]) -> Quantity:
    verbs: dict[str, Any] = {verb: _never if keys.pop(verb) else None for verb in ("get", "set")}
    return Member(**verbs, **keys)


def _never(*_: object) -> None:
    raise NotImplementedError


def _table(experiment: Experiment, name: str) -> Mapping[str, Quantity]:
    spec = experiment.instruments[name]
    cls = load_class(spec.driver, experiment.folder)
    if issubclass(cls, Driver):
        return cls.quantities
    spec.check_keys_of(kind := device_class(cls))
    options = device_options(experiment, name)
    # What only an open device would show is taken to be as the file uses it.
    table = dict.fromkeys([*options.details, *options.readings], Member("any", get=_never))
    table |= dict.fromkeys(options.settings, Member("any", get=_never, set=_never))
    for owner, action in map(split_reference, experiment.shot.triggers):
        table |= {action: Member("action", set=_never)} if owner == name else {}
    if kind is Device:
        table |= {k: row for k, row in own_members(cls).items() if k not in ("open", "close")}
    return {k: _concrete(experiment, name, k, r) for k, r in completed(table, options).items()}


def _concrete(experiment: Experiment, name: str, key: str, row: Member) -> Member:
    """A stand-in must know whether to hold a number or a text."""
    if row.kind != "any":
        return row
    spec, reference = experiment.instruments[name], f"{name}.{key}"
    values: list[Any] = [spec.setup.get(key), spec.safe.get(key)]
    values += [each.equals for each in experiment.interlocks.values() if each.read == reference]
    for output in experiment.outputs.values():
        if output.reference == reference:
            values += experiment.parameters[output.knob].choices or []
    if any(isinstance(value, str) for value in values):
        return replace(row, kind="text")
    readings = experiment.shot.readings.values()
    if any(each.read == reference and each.reduce for each in readings):
        return replace(row, kind="array")
    return replace(row, kind="switch" if any(isinstance(v, bool) for v in values) else "number")


def _main() -> None:
    # Whatever a driver prints must not get into the answer.
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    experiment = parse_experiment(sys.stdin.buffer.read().decode(), Path.cwd())
    tables: dict[str, Rows | str] = {}
    for name in (name for name, spec in experiment.instruments.items() if spec.is_foreign):
        try:
            tables[name] = {
                key: {"get": row.readable, "set": row.set is not None}
                | {detail: getattr(row, detail) for detail in DETAILS}
                for key, row in _table(experiment, name).items()
            }
        except (ValueError, DriverError) as error:
            tables[name] = str(error)
    with answer:
        answer.write(msgspec.json.encode(tables, enc_hook=_plain))
    # A library may have started a thread, which would keep the process alive.
    os._exit(0)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value)


if __name__ == "__main__":
    _main()
