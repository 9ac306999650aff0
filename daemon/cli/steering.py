"""One command for each of the bus's steering commands."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from shotloop.daemon.cli.options import assignments, show, value_of
from shotloop.daemon.cli.remote import Remote
from shotloop.daemon.cli.terminal import table
from shotloop.daemon.cli.verbs import Duration, Options, Point, Shots
from shotloop.daemon.core import formatting

Name = Annotated[str, typer.Argument(help="A parameter.")]


def _setting(answer: Any) -> str:
    return table([[name, formatting.value(value)] for name, value in answer["values"].items()])


def shoot(
    remote: Remote,
    values: Annotated[list[str], typer.Argument(help="NAME=VALUE; the rest stay as they were.")],
) -> None:
    """Take one shot by hand."""
    remote.send("shoot", _setting, values=assignments(values))


def go_to_best(remote: Remote, point: Point = None) -> None:
    """Pause, move the knobs to the best setting, and wait until they are there."""
    with remote.client() as client:
        answer = client.call("go_to_best", point=point)
        while (now := client.status())["waiting_for"] == formatting.KNOBS_ON_THEIR_WAY:
            time.sleep(0.05)
    parked = now["parked"]
    if not parked or parked["safe"] or parked["failures"] or parked["missed"]:
        why = (parked and parked["missed"]) or now["reason"] or "it was interrupted"
        raise OSError(f"the knobs did not arrive: {why}; {now['apparatus']['message']}")
    show(answer, _setting, remote.as_json)


def freeze(
    remote: Remote,
    name: Name,
    value: Annotated[str | None, typer.Argument(help="By default its best value.")] = None,
) -> None:
    """Hold a parameter at one value."""
    remote.send("freeze", name=name, value=value and value_of(value))


def release(remote: Remote, name: Name) -> None:
    """Let a frozen parameter move again."""
    remote.send("release", name=name)


def set_bounds(
    remote: Remote,
    name: Name,
    low: Annotated[str | None, typer.Option("--min", help="By default the file's.")] = None,
    high: Annotated[str | None, typer.Option("--max", help="By default the file's.")] = None,
) -> None:
    """Search a parameter between new bounds, within the file's."""
    bounds = {"min": low and value_of(low), "max": high and value_of(high)}
    remote.send("set_bounds", name=name, **bounds)


def extend(
    remote: Remote,
    shots: Shots = None,
    duration: Duration = None,
    target_cost: Annotated[float | None, typer.Option(help="Stop at this cost.")] = None,
    shots_without_improvement: Annotated[int | None, typer.Option(help="Stop after these.")] = None,
) -> None:
    """Change the run's budget or its other stop rules."""
    rules = {"target_cost": target_cost, "shots_without_improvement": shots_without_improvement}
    remote.send("extend", shots=shots, duration=duration, **rules)


def set_strategy(remote: Remote, strategy: str, option: Options = None) -> None:
    """Go on with another strategy."""
    remote.send("set_strategy", strategy=strategy, options=assignments(option))


def discard(
    remote: Remote,
    first: int,
    last: int,
    undo: Annotated[bool, typer.Option("--undo", help="Give a discarded span back.")] = False,
) -> None:
    """Keep a span of shots from the model. They stay in the log."""
    remote.send("discard", first=first, last=last, undo=undo)


def queue(
    remote: Remote,
    file: Annotated[
        Path | None, typer.Argument(help="TOML with a [[runs]] table each; none empties the queue.")
    ] = None,
) -> None:
    """Set the runs that follow this one."""
    from shotloop.daemon.config.queue import load_queue

    remote.send("queue", runs=load_queue(file) if file else [])


COMMANDS = (shoot, go_to_best, freeze, release, set_bounds, extend, set_strategy, discard, queue)
