"""The commands that help to write an experiment file or a client: `init` and `schema`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.bus import client
from shotloop.daemon.cli.overwriting import write_files

TEMPLATES = Path(__file__).parent / "templates"


class Kind(StrEnum):
    external = "external"
    function = "function"
    command = "command"
    files = "files"
    instruments = "instruments"
    client = "client"


class Schema(StrEnum):
    experiment = "experiment"
    request = "request"
    reply = "reply"
    status = "status"
    event = "event"


_COMPANIONS = {Kind.function: "shot.py", Kind.command: "run_shot.py"}
_NEXT_STEPS = {
    Kind.external: "Edit the parameters, then: shotloop serve {}",
    Kind.function: "Try it: shotloop run {}",
    Kind.command: "Try it: shotloop run {}",
    Kind.files: "Edit the parameters, then: shotloop run {} --wait",
    Kind.instruments: "Edit the addresses and limits, then: shotloop check {}",
    Kind.client: "It needs only pyzmq and Python 3.8. Put it beside your control software.",
}


def init(
    kind: Annotated[
        Kind, typer.Argument(case_sensitive=False, help="What takes the shots, or the client.")
    ] = Kind.external,
    out: Annotated[
        Path | None, typer.Option(help="By default experiment.toml, or shotloop_client.py.")
    ] = None,
) -> None:
    """Write a commented experiment file, or a copy of the Python client."""
    default = "shotloop_client.py" if kind is Kind.client else "experiment.toml"
    out = out / default if out and out.is_dir() else out or Path(default)
    files = {out: _starter(kind)}
    if companion := _COMPANIONS.get(kind):
        files[out.with_name(companion)] = template(companion)
    write_files(files)
    typer.echo(f"Wrote {' and '.join(map(str, files))}. {_NEXT_STEPS[kind].format(out)}")


def schema(
    of: Annotated[
        Schema, typer.Argument(help="The file, or a kind of message.")
    ] = Schema.experiment,
) -> None:
    """Print the JSON Schema of the experiment file or of the bus's messages."""
    from shotloop.daemon.cli.json_schemas import json_schema

    typer.echo(json.dumps(json_schema(of), indent=2))


def _starter(kind: Kind) -> str:
    if kind is Kind.client:
        return client_source()
    parts = [kind, "common"] if kind is Kind.instruments else [kind, "parameters", "common"]
    text = template(*(f"{part}.toml" for part in parts))
    return text.replace('"python"', json.dumps(sys.executable, ensure_ascii=False))


def template(*names: str) -> str:
    return "".join((TEMPLATES / name).read_text(encoding="utf-8") for name in names)


def client_source() -> str:
    return Path(client.__file__).read_text(encoding="utf-8")
