"""The commands that hand results over: `best`, `front` and `runs`."""

import csv
import io
import json
import keyword
import time
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shotloop.daemon.cli import words
from shotloop.daemon.cli.options import AsJson, show
from shotloop.daemon.cli.remote import Remote
from shotloop.daemon.cli.terminal import printable, table
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.results import Best

if TYPE_CHECKING:
    from shotloop.daemon.log.summary import RunSummary


Source = Annotated[
    Path | None,
    typer.Argument(help="A log, or a data folder for its latest. By default the daemon is asked."),
]


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    python = "python"


def best(
    remote: Remote,
    source: Source = None,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.table,
) -> None:
    """Print the best setting."""
    if source:
        found = _stored_best(source)
    else:
        with remote.client() as client:
            found = client.best()
    if remote.as_json or form is Format.json:
        typer.echo(json.dumps(found))
    elif form is Format.table:
        typer.echo(words.best(found))
    elif found is None:
        raise OSError("there is no best setting before the first good shot")
    elif found["unmet"]:
        raise OSError(f"the best setting is not known to meet the limits: {found['unmet']}")
    else:
        typer.echo((_as_csv if form is Format.csv else _as_python)(found["values"]), nl=False)


def front(remote: Remote, source: Source = None) -> None:
    """List the best settings of a trade-off, for `go-to-best --point` and `start --point`."""
    from shotloop.daemon.core.codec import plain

    if source is None:
        remote.send("front", words.front)
    elif run := next((run for run in reversed(_runs_of(source)) if run.front), None):
        show(plain(run.front), words.front, remote.as_json)
    else:
        raise InputError(f"{source} has no ended run with several objectives")


def runs(
    folder: Annotated[Path, typer.Argument(help="A data folder.")] = Path("data"),
    as_json: AsJson = False,
) -> None:
    """List a folder's runs, oldest first."""
    from shotloop.daemon.core.codec import plain

    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}; give the one that holds the logs")
    found = plain(_runs_of(folder))
    if as_json:
        typer.echo(json.dumps(found))
        return
    rows = [["started", "shots", "end", "best", "basis", "log"]]
    for run in found:
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(run["created"]))
        estimate = [words.cost(run["best"]), run["best"]["basis"]] if run["best"] else ["", ""]
        rows.append(
            [started, str(run["shots"]), run["cause"] or "", *estimate, Path(run["log"]).name]
        )
    typer.echo(table(rows) if found else f"There is no run in {folder}.")


def _runs_of(source: Path) -> list["RunSummary"]:
    from shotloop.daemon.log.summary import summaries_in, summary_of

    summaries, problems = summaries_in(source) if source.is_dir() else ([summary_of(source)], [])
    for problem in problems:
        typer.echo(printable(f"Passed over: {problem}"), err=True)
    return summaries


def _stored_best(source: Path) -> Any:
    from shotloop.daemon.core.codec import plain

    if (run := next((run for run in reversed(_runs_of(source)) if run.best), None)) is None:
        raise InputError(f"there is no run with a good shot in {source}")
    if source.is_dir() or run.cause not in ("finished", "stopped"):
        how = run.cause or "no recorded end"
        typer.echo(printable(f"From {Path(run.log).name} ({how})."), err=True)
    return plain(run.best if run.cause else _as_the_report_has_it(run))


def _as_the_report_has_it(run: "RunSummary") -> Best | None:
    """With no word of the daemon's, a model picks among the shots, as the lowest is partly luck."""
    from shotloop.daemon.core.enums import Basis
    from shotloop.daemon.log.reader import open_log
    from shotloop.daemon.log.summary import paused_best
    from shotloop.daemon.views.analysis.estimates import Comparison
    from shotloop.daemon.views.analysis.evidence import Evidence

    with open_log(run.log) as log:
        if paused_best(log) or run.best is None or log.header.limits:
            return run.best
        shots = Evidence(log)
        found = Comparison(shots, None, None).best
    assert found is not None
    figures = found.values, found.cost, found.uncertainty
    basis = Basis.MODEL if shots.model else Basis.MEASURED
    return Best(*figures, basis, objective=run.best.objective)


def _as_csv(values: Mapping[str, Any]) -> str:
    from shotloop.daemon.formats.csv.export import cell

    columns: dict[str, Any] = {}
    for name, value in values.items():
        is_waveform = isinstance(value, list)
        columns |= (
            {f"{name}[{i}]": v for i, v in enumerate(value)} if is_waveform else {name: value}
        )
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [map(cell, columns), map(cell, columns.values())]
    )
    return text.getvalue()


def _as_python(values: Mapping[str, Any]) -> str:
    def target(name: str) -> str:
        # Python would fold a name such as µ to other letters.
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        return name if is_plain else f"globals()[{name!r}]"

    return "".join(f"{target(name)} = {value!r}\n" for name, value in values.items())
