"""The commands that write files for running as a service: `keys` and `systemd`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.cli.options import key_option
from shotloop.daemon.cli.overwriting import write_files
from shotloop.daemon.core.errors import InputError


def keys(
    folder: Annotated[Path, typer.Argument(help="The daemon's key folder; made if need be.")],
    client: Annotated[str, typer.Argument(help="A name for the new client.")] = "client",
    out: Annotated[
        Path | None, typer.Option(help="The client's key file.", show_default="CLIENT.key")
    ] = None,
) -> None:
    """Make a key that lets a client on another computer use the bus."""
    from shotloop.daemon.bus.keys import add_client

    key_file = out or Path(f"{client}.key")
    add_client(folder, client, key_file)
    typer.echo(
        f"Wrote {key_file}. Move it to the client's computer and keep it secret; give it to\n"
        "commands as --key, or to Client as key=. In the experiment file:\n\n"
        f"  [daemon]\n  keys = '{folder.resolve()}'\n\n"
        f"To shut this client out, delete {folder / 'clients' / client}.pub."
    )


def systemd(
    config: Annotated[
        Path | None, typer.Argument(help="The experiment file; without it, only the shared files.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Where to write, laid out like /etc.")] = Path(
        "service-files"
    ),
    user: Annotated[str, typer.Option(help="The account that the service runs as.")] = "shotloop",
    writable: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Another folder that your own code writes to."),
    ] = None,
    daily: Annotated[
        str | None, typer.Option(metavar="TIME", help="Re-tune each day at this time, as 06:30.")
    ] = None,
    key: Annotated[Path | None, key_option("For --daily, a client's key.")] = None,
) -> None:
    """Write the systemd, sysusers and udev files, and say how to install them."""
    from shotloop.daemon.cli.systemd_units import SERVICE_USER, Instance, Timer, shared_files
    from shotloop.daemon.config.load import load_experiment

    texts = shared_files()
    commands = [
        "systemd-sysusers",
        "systemd-tmpfiles --create shotloop.conf",
        "udevadm control --reload",
        "udevadm trigger",  # for the instruments that are already plugged in
        "systemctl daemon-reload",
    ]
    if out.resolve() != Path("/etc"):
        commands.insert(0, f"cp -rT {shlex.quote(str(out))} /etc")
    closed = []
    if config is not None:
        instance = Instance(config.resolve(), load_experiment(config), user, writable or ())
        texts |= instance.drop_in()
        commands += instance.commands()
        closed = instance.closed_folders()
        if daily is not None:
            timer = Timer(instance, daily, key and key.resolve())
            texts |= timer.drop_ins()
            commands += timer.commands()
    elif user != SERVICE_USER or writable or daily:
        raise InputError("--user, --writable and --daily belong to one experiment; give its file")

    write_files({out / place: text for place, text in texts.items()}, replace=True)
    typer.echo("\n".join(f"Wrote {out / place}" for place in texts))
    typer.echo("\nTo install, run these:\n")
    typer.echo("\n".join(f"  sudo {command}" for command in commands))
    for folder in closed:
        typer.echo(
            f"\nThe account {user} cannot enter {folder}, which the service needs. "
            "Give your own account as --user, or move what is in there, as to /opt.",
            err=True,
        )
