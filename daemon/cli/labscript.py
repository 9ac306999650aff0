"""`shotloop labscript`: writes what a labscript lab needs, from analysislib-mloop's config."""

from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.cli.overwriting import write_files
from shotloop.daemon.cli.starters import client_source, template
from shotloop.daemon.cli.terminal import printable
from shotloop.daemon.core import platform
from shotloop.daemon.core.errors import InputError

EXPERIMENT, ROUTINE, BRIDGE = "experiment.toml", "shotloop_routine.py", "shotloop_labscript.py"


def labscript(
    config: Annotated[
        Path | None, typer.Argument(help="analysislib-mloop's mloop_config.toml or .ini.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path(),
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Only replace the copies of the bridge and client.")
    ] = False,
) -> None:
    """Write an experiment file and a lyse routine for labscript."""
    from shotloop.daemon.config.load import parse_experiment
    from shotloop.daemon.formats.analysislib_mloop import lyse_routine, translate

    files, notes = {}, list[str]()
    if config and upgrade:
        raise InputError(f"--upgrade reads no config; leave out either it or {config}")
    if upgrade and not (out / BRIDGE).is_file():
        raise InputError(f"there is no {BRIDGE} in {out.resolve()}; give its folder as --out")
    if config:
        experiment, routine, notes = translate(config)
        parse_experiment(experiment, out, f"the translation of {config}")
        files = {EXPERIMENT: experiment, ROUTINE: routine}
    elif not upgrade:
        experiment = template("labscript.toml", "parameters.toml", "common.toml")
        files = {EXPERIMENT: experiment, ROUTINE: lyse_routine("fit_cloud", "atoms")}
    write_files({out / name: text for name, text in files.items()})
    copies = {BRIDGE: template(BRIDGE), "shotloop_client.py": client_source()}
    write_files({out / name: text for name, text in copies.items()}, replace=True)
    for note in notes:
        typer.echo(printable(note), err=True)
    typer.echo(f"Wrote {', '.join(files | copies)} in {out.resolve()}.")
    if upgrade:
        typer.echo(f"In lyse, restart the worker process of {ROUTINE}.")
        return
    typer.echo(
        f"1. {'Check' if config else 'Edit'} {EXPERIMENT} and {ROUTINE}.\n"
        "2. In runmanager, add a global named shotloop_shot, with the value -1.\n"
        f"3. In lyse, add {ROUTINE} below your analysis"
        f"{', in place of mloop_multishot.py' if config else ''}.\n"
        f"4. Run `shotloop serve {platform.quote(out / EXPERIMENT)} --start`, and press Engage."
    )
