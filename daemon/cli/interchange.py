"""The commands that bring past shots in and take logs out: `import` and `export`."""

import json
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shotloop.daemon.cli.options import AsJson
from shotloop.daemon.cli.overwriting import refuse_to_replace
from shotloop.daemon.core import formatting
from shotloop.daemon.core.errors import InputError

if TYPE_CHECKING:
    from shotloop.daemon.formats.imported_run import ImportedRun

Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]

_KINDS = {".csv": "table", ".tsv": "table", ".yaml": "Xopt", ".yml": "Xopt"}
_KINDS |= {".mat": "M-LOOP", ".pkl": "M-LOOP"}
_ARCHIVE_KEY = re.compile(rb"(?m)^[^\w#\n]*(archive_type|num_params|out_params|all_params) *=")


class Decimal(StrEnum):
    point = "point"
    comma = "comma"


def import_(
    file: Annotated[
        Path, typer.Argument(help="A table, an M-LOOP archive, or a run of Xopt or Badger (.yaml).")
    ],
    out: Annotated[Path | None, typer.Option(help="The log; by default FILE with .h5.")] = None,
    experiment: Annotated[
        Path | None, typer.Option(help="An experiment file that names the parameters.")
    ] = None,
    parameter: Annotated[
        list[str] | None,
        typer.Option("--parameter", "-p", help="A parameter's column or name; give one for each."),
    ] = None,
    minimize: Annotated[str | None, typer.Option(help="The column to use as cost.")] = None,
    maximize: Annotated[str | None, typer.Option(help="The column to maximise.")] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="A table's decimal mark.")] = None,
    encoding: Annotated[str | None, typer.Option(help="A table's, such as cp1251.")] = None,
    columns: Annotated[
        str | None, typer.Option(help="Headings for a table that has none, as x,y,cost.")
    ] = None,
    time_format: Annotated[
        str | None, typer.Option(help='A table\'s times, such as "%d/%m/%Y %H:%M".')
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Turn a table, or a run of M-LOOP, Xopt or Badger, into a log."""
    out = out or file.with_suffix(".h5")
    kind = _kind(file)
    refuse_to_replace(out, force=force, source=file)
    if minimize and maximize:
        raise InputError("give --minimize or --maximize, not both")
    if parameter and experiment:
        raise InputError("give --parameter or --experiment, not both")
    senses = {"minimize": minimize, "maximize": maximize}
    objective = {sense: column for sense, column in senses.items() if column}
    known = _described(experiment) if experiment else {}
    mark = {Decimal.point: ".", Decimal.comma: ",", None: None}[decimal]
    dialect = {"decimal": mark, "encoding": encoding, "columns": columns}
    dialect |= {"time_format": time_format}
    if kind == "table":
        from shotloop.daemon.formats.csv.importer import read_csv

        past = read_csv(
            file, objective=objective, parameters=parameter or (), known=known, **dialect
        )
    elif any(dialect.values()) or (objective and kind == "M-LOOP"):
        raise InputError(f"these options are for a table, and {file} is read as a run of {kind}")
    elif kind == "Xopt":
        from shotloop.daemon.formats.xopt import read_dump

        past = read_dump(file, objective=objective, parameters=parameter or (), known=known)
    else:
        from shotloop.daemon.formats.mloop.archives import read_archive, read_archive_for

        past = read_archive_for(file, known) if known else read_archive(file, parameter)
    past.save(out, file)
    summary = _summary(past, out)
    typer.echo(json.dumps(summary) if as_json else _in_words(summary))


def _kind(file: Path) -> str:
    """By the file's suffix. A .txt may be a table or an archive, so there its keys decide."""
    from shotloop.daemon.formats.imported_run import read_bytes

    if (suffix := file.suffix.lower()) in (".xlsx", ".xls", ".ods", ".h5", ".npy"):
        raise InputError(f"{file} is not text; save its table as CSV, and import that")
    if suffix in _KINDS:
        return _KINDS[suffix]
    # UTF-16 has a zero after each letter.
    return "M-LOOP" if _ARCHIVE_KEY.search(read_bytes(file).replace(b"\0", b"")) else "table"


def export(
    log: Annotated[Path, typer.Argument(help="A log, live or finished.")],
    out: Annotated[
        Path | None, typer.Option(help="The .csv file; by default it is printed.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a log's shots as a CSV table."""
    from shotloop.daemon.core.files import draft_of
    from shotloop.daemon.formats.csv.export import write_csv
    from shotloop.daemon.log.reader import open_log

    with open_log(log) as opened:
        if out is None:
            with open(
                sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False
            ) as file:
                write_csv(opened, file)
        else:
            refuse_to_replace(out, force=force, source=log)
            out.parent.mkdir(parents=True, exist_ok=True)
            with draft_of(out).open("w", encoding="utf-8", newline="") as file:
                write_csv(opened, file)
            draft_of(out).replace(out)
            typer.echo(f"Wrote {len(opened)} shots to {out}.")
        if traces := [name for name in opened.readings if opened.readings.is_array(name)]:
            typer.echo(formatting.plain(f"Arrays stay in the log: {', '.join(traces)}."), err=True)


def _described(path: Path) -> dict[str, dict[str, Any]]:
    from shotloop.daemon.config.load import load_experiment
    from shotloop.daemon.config.parameters import describe

    return describe(load_experiment(path, hardware_only=True).parameters)


def _summary(past: "ImportedRun", out: Path) -> dict[str, Any]:
    lowest = past.lowest
    return {
        "log": str(out),
        "shots": len(past.shots),
        "bad": sum(shot.status == "bad" for shot in past.shots),
        "failed": sum(shot.status == "failed" for shot in past.shots),
        "discarded": len(past.discarded),
        "lowest_cost": lowest.cost if lowest else None,
        "lowest_shot": lowest.number if lowest else None,
        "parameters": list(past.parameters),
        "readings": list(dict.fromkeys(name for shot in past.shots for name in shot.readings)),
        "notes": past.notes,
    }


def _in_words(summary: dict[str, Any]) -> str:
    odd = ", ".join(
        f"{summary[key]} {key}" for key in ("bad", "failed", "discarded") if summary[key]
    )
    rows = [["shots", f"{summary['shots']} ({odd})" if odd else str(summary["shots"])]]
    if summary["lowest_cost"] is not None:
        rows.append(["lowest cost", f"{summary['lowest_cost']} (shot {summary['lowest_shot']})"])
    rows += [[key, ", ".join(summary[key])] for key in ("parameters", "readings") if summary[key]]
    rows += [["note", note] for note in summary["notes"]]
    return formatting.table([*rows, ["log", summary["log"]]])
