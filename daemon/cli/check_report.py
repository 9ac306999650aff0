"""What `check` prints beyond its readings: the warm starts, and the instruments' quantities."""

import textwrap
from collections.abc import Iterator
from typing import Any

from shotloop.daemon.apparatus.preflight import Check
from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.cli.terminal import table
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.run.earlier_runs import named_logs
from shotloop.daemon.run.plans import first_records
from shotloop.daemon.trainer.warm_start import check_warm_start
from shotloop.drivers import Quantity


def warm_start_checks(file: Experiment) -> Iterator[Check]:
    """Each is tried as a run of that stage would try it. A pattern may match nothing yet."""
    stages = {f"stages[{i}]": stage.label for i, stage in enumerate(file.stages)}
    for place, stage in (stages or {"optimizer": ""}).items():
        for path in named_logs(file.at_stage(stage)):
            header, _ = first_records(file, Plan(stage=stage or None), 0.0, {})
            try:
                check_warm_start(path, header)
                yield Check(True, f"{place}.warm_start", f"{path.name} can be learned from")
            except InputError as error:
                yield Check(False, f"{place}.warm_start", str(error))


def quantity_tables(experiment: Experiment) -> dict[str, dict[str, dict[str, Any]]]:
    """By instrument, for those whose quantities are known."""
    return {
        name: {
            key: {"access": _access(row), "kind": row.kind, "units": row.units}
            | {"range": _range(row)}
            for key, row in rows.items()
        }
        for name in experiment.instruments
        if (rows := experiment.table(name))
    }


def quantity_lists(experiment: Experiment, *, in_full: bool) -> str:
    """Unless `in_full`, only the names, and not for the drivers that the manual lists."""
    blocks = []
    for name, rows in quantity_tables(experiment).items():
        if in_full:
            cells = [[f"{name}.{key}", *row.values()] for key, row in rows.items()]
            blocks.append(table(cells))
        elif experiment.instruments[name].is_foreign:
            lines = [f"The quantities of {name} (--quantities gives their units and ranges):"]
            for access in ("read, set", "set", "read", "do"):
                if keys := [key for key, row in rows.items() if row["access"] == access]:
                    text = f"  {access:<11}{', '.join(keys)}"
                    lines.append(textwrap.fill(text, 100, subsequent_indent=" " * 13))
            blocks.append("\n".join(lines))
    return "".join(f"{block}\n\n" for block in blocks).removesuffix("\n")


def _access(row: Quantity) -> str:
    if row.kind == "action":
        return "do"
    return ", ".join(["read"] * row.readable + ["set"] * row.writable)


def _range(row: Quantity) -> str:
    if row.choices:
        return ", ".join(map(str, row.choices))
    ends = [(word, end) for word, end in (("from", row.min), ("to", row.max)) if end is not None]
    return " ".join(f"{word} {end:g}" for word, end in ends)
