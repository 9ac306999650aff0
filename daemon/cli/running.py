"""The commands that start a daemon: `serve` and `run`."""

import json
import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS
from shotloop.daemon.cli import words
from shotloop.daemon.cli.options import AsJson, Config, FromBest, Resume, Stage
from shotloop.daemon.cli.progress import progress_bar, showing_messages
from shotloop.daemon.cli.terminal import printable
from shotloop.daemon.core.errors import InputError

if TYPE_CHECKING:
    from shotloop.daemon.bus.messages import Plan
    from shotloop.daemon.config.experiment import Experiment
    from shotloop.daemon.run.run import Run
    from shotloop.daemon.service.daemon import Daemon

logger = logging.getLogger(__name__)

SHOW_EVERY = 0.2


def serve(
    config: Config,
    start: Annotated[bool, typer.Option("--start", help="Start a run if there is none.")] = False,
    resume: Resume = False,
) -> None:
    """Run the daemon, taking commands over the bus."""
    from shotloop.daemon.bus.messages import Plan
    from shotloop.daemon.config.load import load_experiment
    from shotloop.daemon.core.enums import State
    from shotloop.daemon.service.lifetime import open_daemon

    experiment = load_experiment(config)
    with showing_messages(logging.INFO), open_daemon(experiment) as daemon:
        daemon.restore(resume=resume or experiment.daemon.resume)
        daemon.notifier.ready()
        logger.info("serving %s at %s", experiment.name, experiment.daemon.bus)
        if start and not (daemon.manager.active or daemon.storage.persistent.next_run):
            daemon.run_until(lambda: daemon.signalled or daemon.manager.state is State.IDLE)
            if not daemon.signalled:
                daemon.requests.commands.start(Plan())
        daemon.run_until(lambda: daemon.signalled)
        daemon.shut_down()
        parked = daemon.status().parked
    if parked and parked.failures:
        raise OSError(parked.message)


def run(
    config: Config,
    shots: Annotated[int | None, typer.Option(min=1, help="Instead of the file's budget.")] = None,
    from_best: FromBest = False,
    stage: Stage = None,
    resume: Resume = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="After a fault, wait for `resume` instead of exiting.")
    ] = False,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Rehearse on stand-ins; no real address is opened.")
    ] = False,
    own_function: Annotated[
        bool,
        typer.Option("--own-function", help="With --simulate, call your shot function for real."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Do one run, or the file's stages, with a progress bar, then exit."""
    from shotloop.daemon.config.load import load_experiment

    experiment = load_experiment(config)
    with ExitStack() as stack:
        if simulate:
            from shotloop.daemon.simulation.dry_run import dry_run

            announce = partial(typer.echo, err=True)
            rehearsal = dry_run(experiment, announce, own_function=own_function)
            experiment = stack.enter_context(rehearsal)
            say_where(experiment)
        choices: dict[str, Any] = {"shots": shots, "from_best": from_best, "stage": stage}
        run_once(experiment, resume=resume, wait=wait, as_json=as_json, **choices)


def say_where(experiment: "Experiment") -> None:
    """For a bus that the user may not have chosen, since a bare command would miss it."""
    if (bus := experiment.daemon.bus) != DEFAULT_BUS:
        typer.echo(f"Commands reach this run with --bus {bus}", err=True)


def run_once(
    experiment: "Experiment",
    *,
    resume: bool = False,
    wait: bool = False,
    as_json: bool = False,
    how_to_wait: str = "wait_for_model = true under [optimizer]",
    **choices: Any,
) -> dict[str, Any]:
    """Serve one run, print how it ended, and return its last status. Exits unless it ended well.

    `choices` are those of `start`. `how_to_wait` is in the terms of the file that the user wrote.
    """
    from shotloop.daemon.bus.messages import Plan
    from shotloop.daemon.core.codec import plain
    from shotloop.daemon.run.plans import stage_of
    from shotloop.daemon.service.lifetime import open_daemon

    plan = Plan(**choices)
    try:
        # Before an interrupted run is closed for it.
        stage_of(experiment, plan)
    except ValueError as error:
        raise InputError(str(error)) from None
    # The terminal is let go last, as it may be stalled and the daemon must not wait for it.
    with ExitStack() as terminal:
        terminal.enter_context(showing_messages(logging.WARNING))
        with open_daemon(experiment) as daemon:
            show = terminal.enter_context(progress_bar())
            _begin(daemon, plan, resume=resume)
            runs = _watch(daemon, lambda: show(plain(daemon.status())), wait=wait)
            daemon.shut_down(make_safe=False)
            status: dict[str, Any] = plain(daemon.status())
        # By now the instruments are free for it.
        daemon.hooks.wait()

    if not runs:
        raise OSError(daemon.manager.error or "the next stage was not begun")
    ended, trainer = status["result"], status["trainer"]
    if as_json:
        stages = [plain(run.state.result) | about for run, about in runs.items()]
        typer.echo(json.dumps(stages[-1] | ({"stages": stages} if experiment.stages else {})))
    else:
        typer.echo("\n\n".join(_account(run, about["log"]) for run, about in runs.items()))
        counts = [(run.state.stats.fallbacks, run.state.stats.rows) for run in runs]
        if (advice := words.too_fast(counts, how_to_wait)) and not trainer["restarts"]:
            typer.echo(advice)
    if status["storage_error"]:
        raise OSError(f"{status['storage_error']}; the journal keeps the shots for the next daemon")
    if fault := daemon.manager.error or daemon.hooks.error:
        raise OSError(fault)
    if trainer["error"]:
        raise OSError(
            f"{trainer['error']}, so {status['fallbacks']} shots had no model behind them"
        )
    if ended["cause"] in ("finished", "stopped") and not (ended["best"] or ended["unmet"]):
        raise OSError("no shot was good, so there is no best setting; the log has each one's note")
    parked = ended["parked"] or {}
    if (
        (daemon.signalled and experiment.stages and status["stage"] != experiment.stages[-1].label)
        or ended["cause"] not in ("finished", "stopped")
        or ended["unmet"]
        or parked.get("failures")
        or parked.get("missed")
    ):
        raise typer.Exit(130 if daemon.signalled else 1)
    return status


def _account(run: "Run", log: str) -> str:
    from shotloop.daemon.core.codec import plain

    header = run.state.header
    units = {name: keys.get("units", "") for name, keys in header.parameters.items()}
    title = printable(f"Stage {header.stage}: ") if header.stage else ""
    return f"{title}{words.result(plain(run.state.result), units)}\nLog: {log}"


def _begin(daemon: "Daemon", plan: "Plan", *, resume: bool) -> None:
    """Carry on the interrupted run if that is asked for, or else close it and start a new one."""
    from shotloop.daemon.core.enums import EndCause, State

    manager, carry_on = daemon.manager, resume or daemon.experiment.daemon.resume
    if manager.controller:
        manager.controller.exits_after_run = True
    daemon.restore(resume=carry_on)
    manager.succession.follow_queue(False)
    if manager.active and carry_on:
        # Only a person's own word lifts a halt.
        if resume:
            manager.resume("resumed on request")
        if plan.shots:
            manager.active.extend({"shots": plan.shots})
        return
    if carry_on and daemon.storage.persistent.next_run:
        if resume:
            manager.succession.release()
        return
    manager.succession.drop()
    if manager.active:
        logger.warning(
            "closing the interrupted run %s; --resume carries one on", daemon.storage.log
        )
        manager.end(EndCause.INTERRUPTED, "the daemon stopped, and a new run took its place")
    daemon.run_until(lambda: daemon.has_finished)
    if manager.state is not State.IDLE:
        raise OSError(daemon.status().storage_error)
    manager.start(plan)


def _watch(daemon: "Daemon", show: Callable[[], None], *, wait: bool) -> dict["Run", Any]:
    """Returns the runs that ended, each with its log."""
    from shotloop.daemon.core.enums import EndCause

    manager, clock, shown = daemon.manager, daemon.clock, 0.0
    runs = {}

    def finished() -> bool:
        nonlocal shown
        if (run := manager.run) and run.state.result:
            stage = {"stage": run.state.header.stage} if run.state.header.stage else {}
            runs[run] = {"log": str(daemon.storage.log)} | stage
        run = manager.active
        if daemon.signalled:
            manager.end(EndCause.ABORTED, "interrupted by a signal")
        elif run and (pause := run.state.pause) and pause.settled and run.wants_safe and not wait:
            manager.end(EndCause.ABORTED, pause.reason)
        if daemon.has_finished or clock.now - shown > SHOW_EVERY:
            shown = clock.now
            show()
        return daemon.has_finished

    daemon.run_until(finished)
    if (session := manager.session) and not daemon.signalled:
        ended = clock.now
        daemon.run_until(lambda: daemon.signalled or clock.now > ended + session.farewell)
    return runs
