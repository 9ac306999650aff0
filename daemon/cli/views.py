"""The commands that show a run: `report` and `dashboard`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS, Client
from shotloop.daemon.cli.options import BusAddress, KeyFile


def report(
    log: Annotated[Path, typer.Argument(help="A live, finished or imported log.")],
    out: Annotated[
        Path | None, typer.Option(help="The HTML file. By default the log's name, in this folder.")
    ] = None,
) -> None:
    """Explain a run in one HTML file."""
    # More threads gain nothing on such small matrices, and a run may need the other cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from shotloop.daemon.views.report.document import Report

    out = out or Path(f"{log.stem}.html")
    Report(log).save(out)
    typer.echo(f"Report: {out}")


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
