"""`shotloop mloop`: runs an unchanged M-LOOP config."""

from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS
from shotloop.daemon.cli.options import AsJson, Resume
from shotloop.daemon.cli.running import run_once, say_where
from shotloop.daemon.cli.terminal import printable


def mloop(
    config: Annotated[
        Path, typer.Option("-c", "--config", "--configFile", help="M-LOOP's config file.")
    ] = Path("exp_config.txt"),
    like_for_like: Annotated[
        bool,
        typer.Option("--like-for-like", help="Run gp or sann for a model controller, not auto."),
    ] = False,
    print_file: Annotated[
        bool,
        typer.Option("--print", help="Print the equivalent experiment file, and take no shot."),
    ] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0.001, help="Seconds that a shot may take.")
    ] = None,
    bus: Annotated[
        str | None, typer.Option(envvar="SHOTLOOP_BUS", help="Where to take commands.")
    ] = None,
    resume: Resume = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="If the command keeps failing, pause instead of exiting.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run an M-LOOP config, with its file or shell interface."""
    from shotloop.daemon.apparatus.preflight import find_program
    from shotloop.daemon.bus.ports import free_bus
    from shotloop.daemon.config.load import parse_experiment
    from shotloop.daemon.formats.mloop.translate import translate

    # M-LOOP's relative paths start where it is run, wherever the config is.
    folder = Path.cwd()
    if bus is None and not print_file:
        bus = free_bus(DEFAULT_BUS)
    translation = translate(config, folder, like_for_like=like_for_like, bus=bus, timeout=timeout)
    experiment = parse_experiment(translation.text, folder, f"the translation of {config}")
    for note in translation.notes:
        typer.echo(printable(note), err=True)
    if print_file:
        # TOML is UTF-8, whatever the terminal's encoding.
        typer.echo(translation.text.encode(), nl=False)
        return
    say_where(experiment)
    shot = experiment.shot
    if shot.command:
        find_program(shot.command, experiment)
    if shot.files:
        typer.echo(
            f"Writing {shot.files.input} and reading {shot.files.output}. After a pause, carry on "
            f"with `shotloop resume --bus {experiment.daemon.bus}`.",
            err=True,
        )
    # A failing program ends the run, as in M-LOOP. A file client may be mended and resumed.
    wait, how_to_wait = wait or bool(shot.files), f"no_delay = False in {config}"
    run_once(experiment, resume=resume, wait=wait, as_json=as_json, how_to_wait=how_to_wait)
