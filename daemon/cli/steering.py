"""One command for each of the bus's steering commands."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS, Client
from shotloop.daemon.cli.options import AsJson, BusAddress, KeyFile, assignments, value_of
from shotloop.daemon.cli.verbs import Duration, Options, Point, Shots, send
from shotloop.daemon.core import formatting

Name = Annotated[str, typer.Argument(help="A parameter.")]


def _setting(answer: Any) -> str:
    return formatting.table(
        [[name, formatting.value(value)] for name, value in answer["values"].items()]
    )


def shoot(
    values: Annotated[list[str], typer.Argument(help="NAME=VALUE; the rest stay as they were.")],
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Take one shot by hand."""
    send(bus, key, as_json, "shoot", _setting, values=assignments(values))


def go_to_best(
    point: Point = None, bus: BusAddress = DEFAULT_BUS, key: KeyFile = None, as_json: AsJson = False
) -> None:
    """Pause, move the knobs to the best setting, and wait until they are there."""
    with Client(bus, key=key) as client:
        answer = client.call("go_to_best", point=point)
        while (now := client.status())["waiting_for"] == formatting.KNOBS_ON_THEIR_WAY:
            time.sleep(0.05)
    parked = now["parked"]
    if not parked or parked["safe"] or parked["failures"] or parked["missed"]:
        why = (parked and parked["missed"]) or now["reason"] or "it was interrupted"
        raise OSError(f"the knobs did not arrive: {why}; {now['apparatus']['message']}")
    typer.echo(json.dumps(answer) if as_json else _setting(answer))


def freeze(
    name: Name,
    value: Annotated[str | None, typer.Argument(help="By default its best value.")] = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Hold a parameter at one value."""
    send(bus, key, as_json, "freeze", name=name, value=value and value_of(value))


def release(
    name: Name, bus: BusAddress = DEFAULT_BUS, key: KeyFile = None, as_json: AsJson = False
) -> None:
    """Let a frozen parameter move again."""
    send(bus, key, as_json, "release", name=name)


def set_bounds(
    name: Name,
    low: Annotated[str | None, typer.Option("--min", help="By default the file's.")] = None,
    high: Annotated[str | None, typer.Option("--max", help="By default the file's.")] = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Search a parameter between new bounds, within the file's."""
    bounds = {"min": low and value_of(low), "max": high and value_of(high)}
    send(bus, key, as_json, "set_bounds", name=name, **bounds)


def extend(
    shots: Shots = None,
    duration: Duration = None,
    target_cost: Annotated[float | None, typer.Option(help="Stop at this cost.")] = None,
    shots_without_improvement: Annotated[int | None, typer.Option(help="Stop after these.")] = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Change the run's budget or its other stop rules."""
    rules = {"target_cost": target_cost, "shots_without_improvement": shots_without_improvement}
    send(bus, key, as_json, "extend", shots=shots, duration=duration, **rules)


def set_strategy(
    strategy: str,
    option: Options = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Go on with another strategy."""
    send(bus, key, as_json, "set_strategy", strategy=strategy, options=assignments(option))


def discard(
    first: int,
    last: int,
    undo: Annotated[bool, typer.Option("--undo", help="Give a discarded span back.")] = False,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Keep a span of shots from the model. They stay in the log."""
    send(bus, key, as_json, "discard", first=first, last=last, undo=undo)


def queue(
    file: Annotated[
        Path | None, typer.Argument(help="TOML with a [[runs]] table each; none empties the queue.")
    ] = None,
    bus: BusAddress = DEFAULT_BUS,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Set the runs that follow this one."""
    from shotloop.daemon.config.queue import load_queue

    send(bus, key, as_json, "queue", runs=load_queue(file) if file else [])


COMMANDS = (shoot, go_to_best, freeze, release, set_bounds, extend, set_strategy, discard, queue)
