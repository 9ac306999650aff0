"""The `shotloop` program: every command, and how errors end it."""

import io
import sys
from typing import Annotated, Any

import typer

from shotloop.daemon.bus.client import BusError
from shotloop.daemon.cli import (
    hardware,
    interchange,
    labscript,
    mloop,
    replay,
    results,
    running,
    service_files,
    simulation,
    starters,
    steering,
    verbs,
    views,
)
from shotloop.daemon.cli.remote import with_remote
from shotloop.daemon.core.errors import InputError, Refused

app = typer.Typer(
    help="Tunes a physics apparatus unattended. Try `shotloop demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Loading rich would double the time that `--help` takes.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_COMMANDS: tuple[Any, ...] = (
    simulation.demo,
    starters.init,
    hardware.check,
    running.run,
    running.serve,
    hardware.safe,
    simulation.simulate,
    views.dashboard,
    views.report,
    replay.replay,
    replay.recompute,
    mloop.mloop,
    labscript.labscript,
    interchange.import_,
    interchange.export,
    *map(with_remote, (results.best, results.front)),
    results.runs,
    *map(with_remote, verbs.COMMANDS + steering.COMMANDS),
    service_files.keys,
    service_files.systemd,
    starters.schema,
)
for command in _COMMANDS:
    # So that a negative number is a value, and not an unknown option.
    numeric = (name := command.__name__.strip("_").replace("_", "-")) in ("tell", "freeze")
    app.command(name, context_settings={"ignore_unknown_options": numeric})(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"shotloop {version('shotloop')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # On Windows, redirected output is in a code page that has no Γ.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, BusError, Refused, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        if isinstance(error, BusError) and error.code == "no_answer":
            # A daemon that refuses a client is as silent as none.
            typer.echo("If it is, check --bus, and --key if it has keys.", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
