"""The commands that bring past shots in and take logs out: `import` and `export`."""

import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shotloop.daemon.cli.options import AsJson, Force, show
from shotloop.daemon.cli.overwriting import refuse_to_replace
from shotloop.daemon.cli.terminal import printable, table
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.results import Objective

if TYPE_CHECKING:
    from shotloop.daemon.formats.imported_run import ImportedRun


class Decimal(StrEnum):
    point = "point"
    comma = "comma"


def import_(
    file: Annotated[
        Path, typer.Argument(help="A table, an M-LOOP archive, or a run of Xopt or Badger (.yaml).")
    ],
    out: Annotated[Path | None, typer.Option(help="The log; by default FILE with .h5.")] = None,
    experiment: Annotated[
        Path | None, typer.Option(help="An experiment file for the parameters and objective.")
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
    from shotloop.daemon.config.load import load_experiment
    from shotloop.daemon.core.goal import RunGoal
    from shotloop.daemon.formats.importing import import_run

    refuse_to_replace(out := out or file.with_suffix(".h5"), force=force, source=file)
    if minimize and maximize:
        raise InputError("give --minimize or --maximize, not both")
    if parameter and experiment:
        raise InputError("give --parameter or --experiment, not both")
    senses = {"minimize": minimize, "maximize": maximize}
    past = import_run(
        file,
        {sense: column for sense, column in senses.items() if column},
        parameter or (),
        load_experiment(experiment, hardware_only=True) if experiment else None,
        decimal={Decimal.point: ".", Decimal.comma: ",", None: None}[decimal],
        encoding=encoding,
        columns=columns,
        time_format=time_format,
    )
    past.save(out, file)
    objective = RunGoal(past.objective, reading_units=past.reading_units).objectives[0]
    show(_summary(past, out), partial(_in_words, objective), as_json)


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
            typer.echo(printable(f"Arrays stay in the log: {', '.join(traces)}."), err=True)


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


def _in_words(objective: Objective, summary: dict[str, Any]) -> str:
    odd = ", ".join(
        f"{summary[key]} {key}" for key in ("bad", "failed", "discarded") if summary[key]
    )
    rows = [["shots", f"{summary['shots']} ({odd})" if odd else str(summary["shots"])]]
    if summary["lowest_cost"] is not None:
        title = f"{'highest' if objective.maximized else 'lowest'} {objective.name}"
        amount = objective.amount(summary["lowest_cost"], 6)
        rows.append([title, f"{amount} (shot {summary['lowest_shot']})"])
    rows += [[key, ", ".join(summary[key])] for key in ("parameters", "readings") if summary[key]]
    rows += [["note", note] for note in summary["notes"]]
    return table([*rows, ["log", summary["log"]]])
