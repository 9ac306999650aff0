"""The experiment file that a log holds, read as data: loading it would load its drivers."""

from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import fold_case, parse_toml
from shotloop.daemon.core.records import Header


def table_of(header: Header, name: str) -> Any:
    tables = fold_case(parse_toml(header.experiment, "the log's experiment"), Experiment)
    return tables.get(name, {})
