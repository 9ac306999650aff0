"""The command that lists a trade-off's best settings: `front`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS
from shotloop.daemon.cli.options import AsJson, BusAddress, KeyFile
from shotloop.daemon.cli.verbs import send
from shotloop.daemon.core import formatting
from shotloop.daemon.core.errors import InputError


def front(
    source: Annotated[
        Path | None,
        typer.Argument(
            help="A log, or a data folder for its latest. By default the daemon is asked."
        ),
    ] = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """List the best settings of a trade-off, for `go-to-best --point` and `start --point`."""
    if source is None:
        send(bus, key, as_json, "front", formatting.front)
        return
    from shotloop.daemon.core.codec import plain
    from shotloop.daemon.log.summary import summaries_in, summary_of

    runs = summaries_in(source)[0] if source.is_dir() else [summary_of(source)]
    if (points := next((plain(run.front) for run in reversed(runs) if run.front), None)) is None:
        raise InputError(f"{source} has no ended run with several objectives")
    typer.echo(json.dumps(points) if as_json else formatting.front(points))
