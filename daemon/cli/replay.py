"""The `replay` command."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from shotloop.daemon.cli import replay_words
from shotloop.daemon.cli.options import AsJson, assignments


def _option(words: str, **keys: Any) -> Any:
    return typer.Option(help=words, show_default=False, **keys)


def replay(
    log: Annotated[Path, typer.Argument(help="The log. It is only read.", show_default=False)],
    simulator: Annotated[
        str | None, _option("Built in, or FILE.py:NAME. By default the one that made the log.")
    ] = None,
    seed: Annotated[int | None, _option("Instead of the log's seed.", min=0, max=2**53)] = None,
    option: Annotated[
        list[str] | None, _option("For the simulator; may be repeated.", metavar="NAME=VALUE")
    ] = None,
    cost: Annotated[str | None, _option("The cost function, as FILE.py:NAME.")] = None,
    rtol: Annotated[float, _option("Relative difference that still agrees.", min=0)] = 0.0,
    atol: Annotated[float, _option("Absolute difference that still agrees.", min=0)] = 0.0,
    ignore: Annotated[list[str] | None, _option("A reading not to compare.")] = None,
    search: Annotated[
        int | None, _option("The most shots that the bench may have fired before the run.", min=0)
    ] = None,
    out: Annotated[Path | None, _option("The new log. By default in replays/ beside LOG.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fire a log's settings at a simulator, and compare.

    No hardware is touched. The exit status is 0 for a match, 1 for a mismatch, 2 for bad input.
    """
    from shotloop.daemon.log.reader import open_log
    from shotloop.daemon.replay import against_simulator
    from shotloop.daemon.replay.choosing import choose, load_cost
    from shotloop.daemon.replay.residuals import Tolerance

    # What the user's own code prints must not end up in the JSON.
    with open_log(log) as opened, redirect_stdout(sys.stderr):
        result = against_simulator.replay(
            opened,
            choose(opened, simulator, seed, assignments(option)),
            out,
            cost=load_cost(cost) if cost else None,
            tolerance=Tolerance(rtol, atol),
            ignore=ignore or (),
            search=search,
        )
    typer.echo(json.dumps(result) if as_json else replay_words.comparison(result))
    raise typer.Exit(0 if result["matched"] else 1)
