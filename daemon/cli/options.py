"""Arguments and options that several commands share."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from shotloop.daemon.core.errors import InputError


def _client_key(path: Path | None) -> Path | None:
    """The daemon's key folder holds files that are easily taken for a client's."""
    if path is None:
        return None
    with suppress(ValueError, KeyError, TypeError):
        keys = json.loads(path.read_text(encoding="utf-8-sig"))
        if all(len(keys[name]) == 40 for name in ("public", "secret", "server")):
            return path
    raise InputError(f"{path} is not a client's key; give the NAME.key that `shotloop keys` wrote")


def key_option(text: str, envvar: str | None = None) -> Any:
    return typer.Option(
        "--key", envvar=envvar, exists=True, dir_okay=False, callback=_client_key, help=text
    )


Config = Annotated[Path, typer.Argument(help="The experiment file.", show_default=False)]
BusAddress = Annotated[
    str, typer.Option("--bus", envvar="SHOTLOOP_BUS", help="The daemon's address.")
]
KeyFile = Annotated[Path | None, key_option("A key from `shotloop keys`.", "SHOTLOOP_KEY")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
FromBest = Annotated[bool, typer.Option("--from-best", help="Start at the last best setting.")]
Resume = Annotated[bool, typer.Option("--resume", help="Carry on an interrupted run.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
Stage = Annotated[str | None, typer.Option(help="Begin at this stage, from the last best setting.")]


def show(result: Any, describe: Callable[[Any], str], as_json: bool) -> None:
    typer.echo(json.dumps(result) if as_json else describe(result))


def value_of(text: str) -> Any:
    """A number, a list in brackets, true or false; anything else is a word."""
    try:
        return json.loads(text)
    except ValueError:
        pass
    try:
        # Python would read the label 1_0 as ten.
        return text if "_" in text else float(text)
    except ValueError:
        return text


def assignments(texts: list[str] | None) -> dict[str, Any]:
    """Arguments such as detuning=-12e6 and coil=[1,2,3]."""
    if wrong := [text for text in texts or () if "=" not in text]:
        raise InputError(f"{wrong[0]!r} should be NAME=VALUE")
    pairs = (text.partition("=") for text in texts or ())
    return {name: value_of(value) for name, _, value in pairs}
