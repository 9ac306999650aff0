"""The commands that start a daemon: `serve` and `run`."""

import json
import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shotloop.daemon.cli.options import AsJson, Config
from shotloop.daemon.cli.progress import progress_bar, show_messages
from shotloop.daemon.core import formatting

if TYPE_CHECKING:
    from shotloop.daemon.config.experiment import Experiment
    from shotloop.daemon.service.daemon import Daemon

logger = logging.getLogger(__name__)

SHOW_EVERY = 0.2

Resume = Annotated[bool, typer.Option("--resume", help="Carry on an interrupted run.")]


def serve(
    config: Config,
    start: Annotated[bool, typer.Option("--start", help="Start a run if there is none.")] = False,
    resume: Resume = False,
) -> None:
    """Run the daemon, taking commands over the bus."""
    from shotloop.daemon.bus.messages import Plan
    from shotloop.daemon.config.load import load_experiment
    from shotloop.daemon.service.daemon import open_daemon

    show_messages(logging.INFO)
    experiment = load_experiment(config)
    with open_daemon(experiment) as daemon:
        daemon.restore(resume=resume or experiment.daemon.resume)
        daemon.notifier.ready()
        logger.info("serving %s at %s", experiment.name, experiment.daemon.bus)
        if start and not daemon.station.active:
            daemon.run_until(lambda: daemon.signalled or daemon.station.state == "idle")
            if not daemon.signalled:
                daemon.requests.commands.start(Plan())
        daemon.run_until(lambda: daemon.signalled)
        daemon.shut_down()
        if failures := (daemon.status()["parked"] or {}).get("failures"):
            raise OSError(f"the apparatus is NOT known to be safe: {'; '.join(failures.values())}")


def run(
    config: Config,
    shots: Annotated[int | None, typer.Option(min=1, help="Instead of the file's budget.")] = None,
    resume: Resume = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="After a fault, wait for `resume` instead of exiting.")
    ] = False,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Rehearse on stand-ins; no real address is opened.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Do one run with a progress bar, then exit."""
    from shotloop.daemon.config.load import load_experiment

    experiment = load_experiment(config)
    with ExitStack() as stack:
        if simulate:
            from shotloop.daemon.cli.simulation import rehearsal

            experiment = stack.enter_context(rehearsal(experiment))
        run_once(experiment, shots=shots, resume=resume, wait=wait, as_json=as_json)


def run_once(
    experiment: "Experiment",
    *,
    shots: int | None = None,
    resume: bool = False,
    wait: bool = False,
    as_json: bool = False,
) -> dict[str, Any]:
    """Serve one run, print how it ended, and return its last status. Exits unless it ended well."""
    from shotloop.daemon.bus.messages import Extend, Plan
    from shotloop.daemon.service.daemon import open_daemon

    show_messages(logging.WARNING)
    carry_on = resume or experiment.daemon.resume
    with open_daemon(experiment) as daemon:
        station, commands = daemon.station, daemon.requests.commands
        daemon.restore(resume=carry_on)
        station.follows_queue = False
        if station.active and carry_on:
            # Only a person's own word lifts a halt.
            if resume:
                station.active.resume("resumed on request")
            if shots:
                commands.extend(Extend(shots=shots))
        else:
            _close_interrupted(daemon)
            station.start(Plan(shots=shots))
        _watch(daemon, wait=wait)
        daemon.shut_down(make_safe=False)
        status = daemon.status()

    assert station.run is not None
    units = {name: keys.get("units", "") for name, keys in station.run.header.parameters.items()}
    ended = status["result"]
    if as_json:
        typer.echo(json.dumps(ended | {"log": status["log"]}))
    else:
        typer.echo(formatting.result(ended, units))
        if status["fallbacks"] > status["shots"] / 2 >= 10:
            typer.echo(
                f"{status['fallbacks']} shots came too fast for the model and were fallbacks; "
                "set wait_for_model = true under [optimizer] to make each one count."
            )
        typer.echo(f"Log: {status['log']}")
    if status["storage_error"]:
        raise OSError(f"{status['storage_error']}; the journal keeps the shots for the next daemon")
    if ended["cause"] not in ("finished", "stopped") or (ended["parked"] or {}).get("failures"):
        raise typer.Exit(130 if daemon.signalled else 1)
    return status


def _close_interrupted(daemon: "Daemon") -> None:
    if daemon.station.active:
        logger.warning(
            "closing the interrupted run %s; --resume carries one on", daemon.storage.log
        )
        daemon.station.end("interrupted", "the daemon stopped, and a new run took its place")
    daemon.run_until(lambda: daemon.has_finished)
    if daemon.station.state != "idle":
        raise OSError(daemon.status()["storage_error"])


def _watch(daemon: "Daemon", *, wait: bool) -> None:
    station, shown = daemon.station, 0.0

    def finished() -> bool:
        nonlocal shown
        if daemon.signalled:
            station.end("aborted", "interrupted by a signal")
        elif (run := station.active) and run.pause and run.wants_safe and not wait:
            station.end("aborted", run.pause.reason)
        if daemon.has_finished or daemon.turn.now - shown > SHOW_EVERY:
            shown = daemon.turn.now
            show(daemon.status())
        return daemon.has_finished

    with progress_bar() as show:
        daemon.run_until(finished)
        if station.desk and not daemon.signalled:
            desk, ended = station.desk, daemon.turn.now
            daemon.run_until(lambda: daemon.signalled or daemon.turn.now > ended + desk.farewell)
