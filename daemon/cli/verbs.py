"""One command for each of the bus's everyday commands."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS, BusError, Client
from shotloop.daemon.cli.options import AsJson, BusAddress, FromBest, KeyFile, Stage, assignments
from shotloop.daemon.cli.progress import progress_bar
from shotloop.daemon.core import formatting

Shots = Annotated[int | None, typer.Option(help="The budget, in all.")]
Duration = Annotated[float | None, typer.Option(help="Seconds from the run's start.")]
Options = Annotated[list[str] | None, typer.Option("--option", help="A strategy's NAME=VALUE.")]
Point = Annotated[int | None, typer.Option(help="A point that `front` lists.")]


def send(
    bus: str,
    key: Path | None,
    as_json: bool,
    command: str,
    describe: Callable[[Any], str] = formatting.status,
    /,
    **arguments: Any,
) -> Any:
    with Client(bus, key=key) as client:
        result = client.call(command, **arguments)
    typer.echo(json.dumps(result) if as_json else describe(result))
    return result


def status(
    follow: Annotated[bool, typer.Option("--follow", help="Show a progress bar.")] = False,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Say what the daemon is doing."""
    if follow:
        _follow(Client(bus, key=key))
    send(bus, key, as_json, "status")


def _follow(client: Client) -> None:
    now = client.status()
    with client, progress_bar() as show:
        while now["state"] != "idle":
            show(now)
            time.sleep(0.25)
            try:
                now = client.status()
            except BusError:
                now |= {"state": "disconnected"}
        show(now)


def start(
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
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Start a run, or the first one in the queue."""
    # A path as the shell completes it means nothing in the daemon's own folder.
    logs = [str(Path(log).resolve()) if Path(log).exists() else log for log in warm_start or ()]
    plan: dict[str, Any] = {
        "shots": shots,
        "duration": duration,
        "strategy": strategy,
        "seed": seed,
    }
    plan |= {"options": assignments(option) or None, "freeze": assignments(freeze) or None}
    plan |= {"warm_start": logs or None, "from_previous": from_previous or None, "point": point}
    plan |= {"from_best": from_best or None, "stage": stage, "replace_hold": replace_hold or None}
    if send(bus, key, as_json, "start", **plan)["state"] in ("paused", "halted"):
        raise typer.Exit(1)


def pause(bus: BusAddress = DEFAULT_BUS, key: KeyFile = None, as_json: AsJson = False) -> None:
    """Pause after the present shot."""
    send(bus, key, as_json, "pause")


def resume(bus: BusAddress = DEFAULT_BUS, key: KeyFile = None, as_json: AsJson = False) -> None:
    """Carry on after a pause or a halt."""
    send(bus, key, as_json, "resume")


def stop(
    confirm: Annotated[bool, typer.Option("--confirm", help="Confirm the result first.")] = False,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """End the run after the present shot."""
    send(bus, key, as_json, "stop", confirm=confirm)


def abort(bus: BusAddress = DEFAULT_BUS, key: KeyFile = None, as_json: AsJson = False) -> None:
    """End the run at once and apply the safe values."""
    send(bus, key, as_json, "abort")


def ask(
    context: Annotated[list[str] | None, typer.Option(help="NAME=VALUE, as it is now.")] = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Get the next setting, for an external rig."""

    def describe(answer: Any) -> str:
        if answer["shot"] is None:
            return formatting.plain(f"No shot ({answer['state']}): {answer['reason']}")
        rows = [[name, json.dumps(value)] for name, value in answer["values"].items()]
        return formatting.table([["shot", str(answer["shot"])], *rows])

    send(bus, key, as_json, "ask", describe, context=assignments(context) or None)


def tell(
    shot: Annotated[int, typer.Argument(help="The number that `ask` gave.")],
    cost: Annotated[float | None, typer.Argument(help="Lower is better; nan is bad.")] = None,
    uncertainty: Annotated[float | None, typer.Option(help="A standard deviation.")] = None,
    reading: Annotated[list[str] | None, typer.Option(help="NAME=VALUE to log.")] = None,
    bad: Annotated[bool, typer.Option("--bad", help="The setting is bad.")] = False,
    retake: Annotated[bool, typer.Option("--retake", help="The rig was not ready.")] = False,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Give the result of a shot."""
    if cost is None and not (reading or bad or retake):
        raise typer.BadParameter("give a cost, or --bad or --retake")
    with Client(bus, key=key) as client:
        readings = assignments(reading)
        told = client.tell(
            shot, cost, uncertainty=uncertainty, readings=readings, bad=bad, retake=retake
        )
    kept = "is logged" if told["counted"] else "was logged already"
    typer.echo(json.dumps(told) if as_json else f"Shot {shot} {kept}.")


def shots(
    first: Annotated[int | None, typer.Option(help="The first row; else the latest.")] = None,
    limit: Annotated[int, typer.Option(help="How many rows.")] = 20,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Print shots of the present run."""

    def describe(answer: Any) -> str:
        return formatting.shots(answer["shots"], now["best"] or {})

    with Client(bus, key=key) as client:
        now = client.status()
    if first is None:
        first = max(0, now["shots"] - limit)
    send(bus, key, as_json, "shots", describe, first=first, limit=limit)


COMMANDS = (status, start, pause, resume, stop, abort, ask, tell, shots)
