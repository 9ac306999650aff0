"""The command that works a log's costs out again: `recompute`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.cli.interchange import Force
from shotloop.daemon.cli.overwriting import refuse_to_replace
from shotloop.daemon.core import formatting
from shotloop.daemon.core.errors import InputError


def recompute(
    log: Annotated[Path, typer.Argument(help="A log, which is not changed.")],
    out: Annotated[Path, typer.Option(help="The new log.")],
    minimize: Annotated[str | None, typer.Option(help="A reading, or a formula.")] = None,
    maximize: Annotated[str | None, typer.Option(help="A reading, or a formula.")] = None,
    function: Annotated[str | None, typer.Option(help="A cost function, as file.py:name.")] = None,
    force: Force = False,
) -> None:
    """Work out a log's costs from its readings for another objective, into a new log."""
    from shotloop.daemon.config.objective import ObjectiveSpec
    from shotloop.daemon.log.reader import open_log
    from shotloop.daemon.replay.recosting import write_recosted

    if sum(choice is not None for choice in (minimize, maximize, function)) != 1:
        raise InputError("give one of --minimize, --maximize and --function")
    refuse_to_replace(out, force=force, source=log)
    objective = ObjectiveSpec(minimize=minimize, maximize=maximize, function=function)
    with open_log(log) as opened:
        results = write_recosted(opened, objective, out)
    counts = Counter(result.status for result in results)
    typer.echo(f"Wrote {out}: {', '.join(f'{n} {status}' for status, n in counts.items())}.")
    if note := next((result.note for result in results if result.status == "failed"), None):
        typer.echo(formatting.plain(f"The first that failed: {note}"))
