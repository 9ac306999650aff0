"""`shotloop labscript`: writes what a labscript lab needs, from analysislib-mloop's config."""

from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.bus import client
from shotloop.daemon.cli.starters import TEMPLATES
from shotloop.daemon.core import formatting, platform
from shotloop.daemon.core.errors import InputError

EXPERIMENT, ROUTINE = "experiment.toml", "shotloop_routine.py"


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
    if config:
        experiment, routine, notes = translate(config)
        parse_experiment(experiment, out, f"the translation of {config}")
        files = {EXPERIMENT: experiment, ROUTINE: routine}
    elif not upgrade:
        parts = [TEMPLATES / f"{part}.toml" for part in ("labscript", "parameters", "common")]
        experiment = "".join(part.read_text(encoding="utf-8") for part in parts)
        files = {EXPERIMENT: experiment, ROUTINE: lyse_routine("fit_cloud", "atoms")}
    if taken := [name for name in files if (out / name).exists()]:
        raise InputError(f"{out / taken[0]} exists; move it away, or choose another --out")
    for name, source in (
        ("shotloop_labscript.py", TEMPLATES / "shotloop_labscript.py"),
        ("shotloop_client.py", Path(client.__file__)),
    ):
        files[name] = source.read_text(encoding="utf-8")
    out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8")
    for note in notes:
        typer.echo(formatting.plain(note), err=True)
    typer.echo(f"Wrote {', '.join(files)} in {out.resolve()}.")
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
