"""The experiment file that a log holds, read as data: loading it would load its drivers."""

from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import fold_case, parse_toml
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Header


def table_of(header: Header, name: str) -> Any:
    """Empty if there is none, as where another program has put its own settings there."""
    try:
        tables = parse_toml(header.experiment, "the log's experiment")
    except InputError:
        return {}
    return fold_case(tables, Experiment).get(name, {})
