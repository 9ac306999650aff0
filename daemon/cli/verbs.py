"""One command for each of the bus's everyday commands."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from shotloop.daemon.bus.client import BusError, Client
from shotloop.daemon.cli import words
from shotloop.daemon.cli.options import (
    FromBest,
    Stage,
    assignments,
    show,
)
from shotloop.daemon.cli.progress import progress_bar
from shotloop.daemon.cli.remote import Remote
from shotloop.daemon.cli.terminal import printable, table

Shots = Annotated[int | None, typer.Option(help="The budget, in all.")]
Duration = Annotated[float | None, typer.Option(help="Seconds from the run's start.")]
Options = Annotated[list[str] | None, typer.Option("--option", help="A strategy's NAME=VALUE.")]
Point = Annotated[int | None, typer.Option(help="A point that `front` lists.")]


def status(
    remote: Remote,
    follow: Annotated[bool, typer.Option("--follow", help="Show a progress bar.")] = False,
) -> None:
    """Say what the daemon is doing."""
    if follow:
        _follow(remote.client())
    remote.send("status")


def _follow(client: Client) -> None:
    now = client.status()
    with client, progress_bar() as update:
        while now["state"] != "idle":
            update(now)
            time.sleep(0.25)
            try:
                now = client.status()
            except BusError:
                now |= {"state": "disconnected"}
        update(now)


def start(
    remote: Remote,
    shots: Shots = None,
    duration: Duration = None,
    strategy: Annotated[str | None, typer.Option(help="Instead of the file's.")] = None,
    option: Options = None,
    seed: Annotated[int | None, typer.Option(help="Instead of the file's.")] = None,
    freeze: Annotated[list[str] | None, typer.Option(help="NAME=VALUE to hold.")] = None,
    warm_start: Annotated[list[str] | None, typer.Option(help="A log in the data folder.")] = None,
    from_previous: Annotated[
        bool, typer.Option("--from-previous", help="Go on from the last run's best and log.")
    ] = False,
    from_best: FromBest = False,
    point: Point = None,
    stage: Stage = None,
    replace_hold: Annotated[
        bool, typer.Option("--replace-hold", help="End a hold that is going on; knobs stay on.")
    ] = False,
) -> None:
    """Start a run, or the first one in the queue."""
    # A path as the shell completes it means nothing in the daemon's own folder.
    logs = [str(Path(log).resolve()) if Path(log).exists() else log for log in warm_start or ()]
    plan: dict[str, Any] = {"options": assignments(option), "freeze": assignments(freeze)}
    plan |= {"warm_start": logs, "from_previous": from_previous, "from_best": from_best}
    plan = {key: value for key, value in (plan | {"replace_hold": replace_hold}).items() if value}
    plan |= {"shots": shots, "duration": duration, "strategy": strategy, "seed": seed}
    plan |= {"point": point, "stage": stage}
    if remote.send("start", **plan)["state"] in ("paused", "halted"):
        raise typer.Exit(1)


def pause(remote: Remote) -> None:
    """Pause after the present shot."""
    remote.send("pause")


def resume(remote: Remote) -> None:
    """Carry on after a pause or a halt."""
    remote.send("resume")


def stop(
    remote: Remote,
    confirm: Annotated[bool, typer.Option("--confirm", help="Confirm the result first.")] = False,
) -> None:
    """End the run after the present shot."""
    remote.send("stop", confirm=confirm)


def abort(remote: Remote) -> None:
    """End the run at once and apply the safe values."""
    remote.send("abort")


def ask(
    remote: Remote,
    context: Annotated[list[str] | None, typer.Option(help="NAME=VALUE, as it is now.")] = None,
) -> None:
    """Get the next setting, for an external rig."""

    def describe(answer: Any) -> str:
        if answer["shot"] is None:
            return printable(f"No shot ({answer['state']}): {answer['reason']}")
        rows = [[name, json.dumps(value)] for name, value in answer["values"].items()]
        return table([["shot", str(answer["shot"])], *rows])

    remote.send("ask", describe, context=assignments(context) or None)


def tell(
    remote: Remote,
    shot: Annotated[int, typer.Argument(help="The number that `ask` gave.")],
    cost: Annotated[float | None, typer.Argument(help="Lower is better; nan is bad.")] = None,
    uncertainty: Annotated[float | None, typer.Option(help="A standard deviation.")] = None,
    reading: Annotated[list[str] | None, typer.Option(help="NAME=VALUE to log.")] = None,
    bad: Annotated[bool, typer.Option("--bad", help="The setting is bad.")] = False,
    retake: Annotated[bool, typer.Option("--retake", help="The rig was not ready.")] = False,
) -> None:
    """Give the result of a shot."""
    if cost is None and not (reading or bad or retake):
        raise typer.BadParameter("give a cost, or --bad or --retake")
    with remote.client() as client:
        readings = assignments(reading)
        told = client.tell(
            shot, cost, uncertainty=uncertainty, readings=readings, bad=bad, retake=retake
        )
    kept = "is logged" if told["counted"] else "was logged already"
    show(told, lambda _: f"Shot {shot} {kept}.", remote.as_json)


def shots(
    remote: Remote,
    first: Annotated[int | None, typer.Option(help="The first row; else the latest.")] = None,
    limit: Annotated[int, typer.Option(help="How many rows.")] = 20,
) -> None:
    """Print shots of the present run."""

    def describe(answer: Any) -> str:
        return words.shots(answer["shots"], now["best"] or {})

    with remote.client() as client:
        now = client.status()
    if first is None:
        first = max(0, now["shots"] - limit)
    remote.send("shots", describe, first=first, limit=limit)


COMMANDS = (status, start, pause, resume, stop, abort, ask, tell, shots)
