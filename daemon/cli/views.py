"""The commands that show a run: `report` and `dashboard`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS, BusError, Client
from shotloop.daemon.cli.options import BusAddress, KeyFile
from shotloop.daemon.cli.overwriting import refuse_unless_report

ASK_FOR = 0.5  # seconds


def report(
    log: Annotated[Path, typer.Argument(help="A live, finished or imported log.")],
    out: Annotated[
        Path | None, typer.Option(help="The HTML file. By default the log's name, in this folder.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Of the gain, for the tolerances.")
    ] = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
) -> None:
    """Explain a run in one HTML file."""
    # More threads gain nothing on such small matrices, and a run may need the other cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from shotloop.daemon.log.reader import open_log
    from shotloop.daemon.views.report.document import Report

    out, share = out or Path(f"{log.stem}.html"), None if tolerance is None else tolerance / 100
    refuse_unless_report(out)
    with open_log(log) as opened:
        going = not opened.result and opened.header.experiment and not opened.header.origin
        best = _daemons_best(log, bus, key) if going else None
        Report(opened, best, tolerance=share).save(out)
    typer.echo(f"Report: {out}")


def _daemons_best(log: Path, bus: str, key: Path | None) -> dict[str, Any] | None:
    """The best setting, if a daemon is at work on this log."""
    with suppress(BusError), Client(bus, timeout=ASK_FOR, key=key) as client:
        status = client.status()
        if status["log"] and Path(status["log"]).name == log.name:
            return dict(status["best"] or {}) or None
    return None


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
