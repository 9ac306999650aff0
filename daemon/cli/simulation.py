"""The commands that need no hardware: `demo` and `simulate`."""

import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from shotloop.daemon.bus.client import DEFAULT_BUS
from shotloop.daemon.cli.options import AsJson, BusAddress, assignments
from shotloop.daemon.core.platform import quote

# The bench's record is not read here, so little of it is kept.
_KEEP = 100

SimulatorName = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="fibre, mot, evaporation, qubit, beamline, quadratic or gold; limit, trade-off or "
        "hold, which show those features; or FILE.py:Class.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="Chooses the simulated apparatus and its noise.")]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="For the simulator, such as noise=2."),
]


def demo(
    name: SimulatorName = "fibre",
    shots: Annotated[int | None, typer.Option(min=1, help="Instead of the usual budget.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the log.")] = Path("shotloop-demo"),
    seed: Seed = 0,
    options: Options = None,
    bus: BusAddress = DEFAULT_BUS,
    dashboard: Annotated[bool, typer.Option(help="Offer a live page in the browser.")] = True,
    as_json: AsJson = False,
) -> None:
    """Tune a simulated apparatus, with the real daemon and real sockets."""
    from shotloop.daemon.bus.ports import free_bus
    from shotloop.daemon.cli.running import run_once
    from shotloop.daemon.config.load import load_experiment
    from shotloop.daemon.simulation.example_files import Example
    from shotloop.daemon.views.dashboard.launch import dashboard_beside
    from shotloop.simulators import Bench

    example = Example(name, seed, assignments(options))
    with Bench(example.simulator, keep=_KEEP) as bench, ExitStack() as stack:
        path = out / f"{example.name}.demo.toml"
        bus = free_bus(bus)
        example.write(path, bench.addresses, daemon={"data": ".", "bus": bus})
        if not as_json:
            typer.echo(f"{example.about}.\nExperiment file: {path}\nBus: {bus}")
            if dashboard:
                try:
                    typer.echo(f"Watch it at {stack.enter_context(dashboard_beside(bus))}")
                except OSError as error:
                    typer.echo(f"Going on without a live page: {error}", err=True)
        status = run_once(load_experiment(path), shots=shots, as_json=as_json)
    if not as_json:
        typer.echo(f"For a report:  shotloop report {quote(status['log'])} --out report.html")


def simulate(
    name: SimulatorName,
    out: Annotated[Path, typer.Option(help="The folder for the experiment file.")] = Path(),
    seed: Seed = 0,
    options: Options = None,
    latency: Annotated[float, typer.Option(min=0, help="Seconds for each message.")] = 0.0,
    faults: Annotated[
        float, typer.Option(min=0, max=1, help="The chance that a message goes wrong.")
    ] = 0.0,
) -> None:
    """Serve simulated instruments until Ctrl-C, and write an experiment file for them."""
    from shotloop.daemon.simulation.example_files import Example
    from shotloop.simulators import Bench, Faults

    example = Example(name, seed, assignments(options))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    bench = Bench(example.simulator, latency=latency, faults=Faults(faults, seed=seed), keep=_KEEP)
    with suppress(KeyboardInterrupt), bench:
        path = out / f"{example.name}.simulated.toml"
        example.write(path, bench.addresses, keep_edits=True)
        for instrument, address in bench.addresses.items():
            typer.echo(f"{instrument:<10} {address}")
        typer.echo(f"\nIn another terminal:  shotloop run {quote(path)}")
        typer.echo("Ctrl-C switches the instruments off.")
        while True:
            time.sleep(3600)
