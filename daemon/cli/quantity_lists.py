"""Lists the instruments' quantities for `check`."""

import textwrap
from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import formatting
from shotloop.drivers import Quantity


def as_data(experiment: Experiment) -> dict[str, dict[str, dict[str, Any]]]:
    """By instrument, for those whose quantities are known."""
    return {
        name: {
            key: {"access": _access(row), "kind": row.kind, "units": row.units}
            | {"range": _range(row)}
            for key, row in table.items()
        }
        for name in experiment.instruments
        if (table := experiment.table(name))
    }


def as_text(experiment: Experiment, *, in_full: bool) -> str:
    """Unless `in_full`, only the names, and not for the drivers that the manual lists."""
    blocks = []
    for name, rows in as_data(experiment).items():
        if in_full:
            cells = [[f"{name}.{key}", *row.values()] for key, row in rows.items()]
            blocks.append(formatting.table(cells))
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
