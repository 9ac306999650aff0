"""The commands that reach the instruments with no daemon: `check` and `safe`."""

import contextlib
import json
from typing import Annotated

import typer

from shotloop.daemon.cli.options import AsJson, Config
from shotloop.daemon.core import formatting


def check(
    config: Config,
    offline: Annotated[bool, typer.Option("--offline", help="Check the file alone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check an experiment file and read its instruments, moving nothing."""
    from shotloop.daemon.apparatus.preflight import survey
    from shotloop.daemon.config.load import load_experiment
    from shotloop.daemon.service.locks import lock_instruments

    experiment = load_experiment(config)
    with contextlib.nullcontext() if offline else lock_instruments(experiment):
        lines = [] if offline else list(survey(experiment))
    problems = sum(not line.ok for line in lines)
    if as_json:
        typer.echo(json.dumps({"ok": not problems, "checks": [line._asdict() for line in lines]}))
    else:
        if lines:
            typer.echo(
                formatting.table([["ok" if ok else "FAIL", key, text] for ok, key, text in lines])
            )
        size = f"{len(experiment.parameters)} parameters, {len(experiment.instruments)} instruments"
        typer.echo(
            f"{problems} of these checks failed." if problems else f"{config} is good: {size}."
        )
    raise typer.Exit(bool(problems))


def safe(config: Config, as_json: AsJson = False) -> None:
    """Apply the safe values, with no daemon."""
    from shotloop.daemon.apparatus.safe_state import make_safe
    from shotloop.daemon.config.load import load_experiment
    from shotloop.daemon.core.errors import InputError
    from shotloop.daemon.core.platform import noting_signals
    from shotloop.daemon.service.locks import lock_data_folder, lock_instruments
    from shotloop.daemon.service.storage import load_memory, save_memory

    experiment = load_experiment(config, hardware_only=True)
    with lock_instruments(experiment), noting_signals(lambda: None):
        parked = make_safe(experiment)
        # The apparatus is safe, which a full or forbidden data folder must not be able to undo.
        with contextlib.suppress(OSError, InputError), lock_data_folder(experiment.data_folder):
            memory = load_memory(experiment.data_folder)
            memory.starts = parked.before | memory.starts
            save_memory(experiment.data_folder, memory)
    if as_json:
        typer.echo(json.dumps({"read_back": parked.read_back, "failures": parked.failures}))
    elif not experiment.declares_safe:
        typer.echo(f"{config} declares no safe values, so nothing was moved.")
    else:
        rows = [["safe", name, formatting.value(found)] for name, found in parked.read_back.items()]
        rows = [row for row in rows if row[1].partition(".")[0] not in parked.failures]
        rows += [["NOT SAFE", name, why] for name, why in parked.failures.items()]
        typer.echo(
            formatting.table(rows) if rows else "The safe values were sent; none can be read back."
        )
    raise typer.Exit(bool(parked.failures))
