"""The commands that show a run: `report` and `dashboard`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS, BusError, Client
from shotloop.daemon.cli.options import BusAddress, KeyFile
from shotloop.daemon.cli.overwriting import refuse_unless_report
from shotloop.daemon.cli.terminal import printable
from shotloop.daemon.core.errors import InputError

ASK_FOR = 0.5  # seconds


def report(
    logs: Annotated[
        list[Path],
        typer.Argument(
            metavar="LOG...", help="A live, finished or imported log; or several, or a folder."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="The HTML file. By default the log's name, or runs.html for several."),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Of the gain, for the tolerances.")
    ] = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
) -> None:
    """Explain a run in one HTML file, or show several from day to day."""
    several = len(logs) > 1 or logs[0].is_dir()
    if several and tolerance is not None:
        raise InputError("--tolerance is for the report of one log; leave it out for several")
    refuse_unless_report(out := out or Path("runs.html" if several else f"{logs[0].stem}.html"))
    if several:
        _report_days(logs, out)
    else:
        _report_run(logs[0], out, None if tolerance is None else tolerance / 100, bus, key)
    typer.echo(f"Report: {out}")


def _report_run(log: Path, out: Path, share: float | None, bus: str, key: Path | None) -> None:
    # More threads gain nothing on such small matrices, and a run may need the other cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from shotloop.daemon.log.reader import open_log
    from shotloop.daemon.views.report.document import Report

    with open_log(log) as opened:
        going = not opened.result and opened.header.experiment and not opened.header.origin
        word = _daemons_word(log, bus, key) if going else {}
        Report(opened, **word, tolerance=share).save(out)


def _report_days(sources: list[Path], out: Path) -> None:
    from shotloop.daemon.log.summary import summary_of
    from shotloop.daemon.views.report.days import day_to_day
    from shotloop.daemon.views.report.page import save_page

    listed = (sorted(source.glob("*.h5")) if source.is_dir() else [source] for source in sources)
    runs, problems = [], []
    for log in {os.path.realpath(log): log for logs in listed for log in logs}.values():
        try:
            runs.append(summary_of(log))
        except (InputError, OSError) as error:
            problems.append(str(error))
            typer.echo(printable(f"Passed over: {error}"), err=True)
    if not runs:
        raise InputError(f"there is no log that can be read in {', '.join(map(str, sources[:5]))}")
    save_page(day_to_day(runs, problems), out)


def _daemons_word(log: Path, bus: str, key: Path | None) -> dict[str, Any]:
    """The best setting and the front, if a daemon is at work on this log."""
    with suppress(BusError), Client(bus, timeout=ASK_FOR, key=key) as client:
        status = client.status()
        if status["log"] and Path(status["log"]).name == log.name:
            return {"best": status["best"], "front": client.call("front")}
    return {}


def dashboard(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8710, or any that is free.")
    ] = None,
    browser: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
) -> None:
    """Serve a live page of the daemon's run."""
    from shotloop.daemon.views.dashboard.process import serve_dashboard

    def announce(address: str) -> None:
        typer.echo(f"Dashboard: {address}")
        if browser:
            typer.launch(address)

    # The daemon may come later, but a mistyped address or key should be refused now.
    Client(bus, key=key).subscribe().close()
    serve_dashboard(bus, key, port, announce)
