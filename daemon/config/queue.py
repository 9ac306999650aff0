"""Reads a queue file: a [[runs]] table for each run. The daemon checks what is in them."""

from pathlib import Path
from typing import Any

from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.load import ExperimentError, fold_case, parse_toml, read_text
from shotloop.daemon.config.typos import misread_values
from shotloop.daemon.core.errors import InputError


def load_queue(path: Path) -> list[Any]:
    tables = parse_toml(read_text(path), str(path))
    given = next(iter(tables.values()), None)
    if [name.lower() for name in tables] != ["runs"] or not isinstance(given, list):
        found = f"it has {', '.join(tables)}" if tables else "it is empty"
        raise InputError(f"{path} should hold [[runs]] tables alone, in double brackets; {found}")
    runs = [fold_case(run, Plan) for run in given]
    if mistakes := misread_values({"runs": runs}):
        raise ExperimentError(str(path), mistakes)
    return runs
