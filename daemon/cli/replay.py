"""The commands that go over a log again: `replay` and `recompute`."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shotloop.daemon.cli import replay_words
from shotloop.daemon.cli.options import AsJson, Force, assignments, show
from shotloop.daemon.cli.overwriting import refuse_to_replace
from shotloop.daemon.cli.terminal import printable
from shotloop.daemon.core.errors import InputError

if TYPE_CHECKING:
    from shotloop.daemon.log.reader import Log

MOST_SHOTS = 100_000
RUNS = 5


def _option(text: str, *names: str, **keys: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **keys)


def replay(
    log: Annotated[Path, typer.Argument(help="The log. It is only read.", show_default=False)],
    simulator: Annotated[
        str | None, _option("Built in, or FILE.py:NAME. By default the one that made the log.")
    ] = None,
    seed: Annotated[int | None, _option("The simulator's or the twin's.", min=0, max=2**53)] = None,
    option: Annotated[
        list[str] | None, _option("For the simulator, or the strategy.", metavar="KEY=VALUE")
    ] = None,
    cost: Annotated[str | None, _option("The cost function, as FILE.py:NAME.")] = None,
    rtol: Annotated[float | None, _option("Relative difference that agrees.", min=0)] = None,
    atol: Annotated[float | None, _option("Absolute difference that agrees.", min=0)] = None,
    ignore: Annotated[list[str] | None, _option("A reading not to compare.")] = None,
    search: Annotated[
        int | None, _option("The most shots that the bench may have fired before the run.", min=0)
    ] = None,
    out: Annotated[Path | None, _option("The new log. By default in replays/ beside LOG.")] = None,
    twin: Annotated[bool, _option("Learn a twin from the log instead.", "--twin")] = False,
    strategy: Annotated[list[str] | None, _option("A strategy to try on the twin.")] = None,
    shots: Annotated[
        list[int] | None, _option("A budget to try on the twin.", min=1, max=MOST_SHOTS)
    ] = None,
    runs: Annotated[
        int | None, _option(f"Of each strategy on the twin; {RUNS} by default.", min=1, max=1000)
    ] = None,
    until: Annotated[int | None, _option("The last shot for the twin to learn from.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fire a log's settings at a simulator, or learn a twin from it.

    No hardware is touched. The exit status is 0 for a match, 1 for a mismatch, 2 for bad input.
    """
    from shotloop.daemon.log.reader import open_log

    for_twin = _given(twin=twin or None, strategy=strategy, shots=shots, runs=runs, until=until)
    for_simulator = _given(
        simulator=simulator, cost=cost, rtol=rtol, atol=atol, ignore=ignore, search=search, out=out
    )
    if for_twin and for_simulator:
        raise InputError(f"{for_simulator} is for a simulator and {for_twin} for a twin; drop one")
    options = assignments(option)
    if for_twin:
        with open_log(log) as opened:
            result = _with_twin(opened, strategy, shots, options, runs or RUNS, until, seed or 0)
        show(result, replay_words.twin, as_json)
        return

    from shotloop.daemon.replay import against_simulator
    from shotloop.daemon.replay.choosing import choose, load_cost
    from shotloop.daemon.replay.residuals import Tolerance

    # What the user's own code prints must not end up in the JSON.
    with open_log(log) as opened, redirect_stdout(sys.stderr):
        result = against_simulator.replay(
            opened,
            choose(opened, simulator, seed, options),
            out,
            cost=load_cost(cost) if cost else None,
            tolerance=Tolerance(rtol or 0.0, atol or 0.0),
            ignore=ignore or (),
            search=search,
        )
    show(result, replay_words.comparison, as_json)
    raise typer.Exit(0 if result["matched"] else 1)


def recompute(
    log: Annotated[Path, typer.Argument(help="A log, which is not changed.")],
    out: Annotated[Path, typer.Option(help="The new log.")],
    minimize: Annotated[str | None, typer.Option(help="A reading, or a formula.")] = None,
    maximize: Annotated[str | None, typer.Option(help="A reading, or a formula.")] = None,
    function: Annotated[str | None, typer.Option(help="A cost function, as file.py:name.")] = None,
    force: Force = False,
) -> None:
    """Work out a log's costs from its readings for another objective, into a new log."""
    from shotloop.daemon.config.objective import ObjectiveSpec
    from shotloop.daemon.log.reader import open_log
    from shotloop.daemon.replay.recosting import write_recosted

    if sum(choice is not None for choice in (minimize, maximize, function)) != 1:
        raise InputError("give one of --minimize, --maximize and --function")
    refuse_to_replace(out, force=force, source=log)
    objective = ObjectiveSpec(minimize=minimize, maximize=maximize, function=function)
    with open_log(log) as opened:
        results = write_recosted(opened, objective, out)
    counts = Counter(result.status for result in results)
    typer.echo(f"Wrote {out}: {', '.join(f'{n} {status}' for status, n in counts.items())}.")
    if note := next((result.note for result in results if result.status == "failed"), None):
        typer.echo(printable(f"The first that failed: {note}"))


def _given(**options: Any) -> str:
    """The first of these options that the user gave."""
    return next((f"--{name}" for name, value in options.items() if value is not None), "")


def _with_twin(
    log: "Log",
    strategies: list[str] | None,
    budgets: list[int] | None,
    options: dict[str, Any],
    runs: int,
    until: int | None,
    seed: int,
) -> dict[str, Any]:
    from rich.console import Console
    from rich.progress import Progress
    from threadpoolctl import threadpool_limits

    from shotloop.daemon.replay.trials import as_logged, trials, usual_budgets
    from shotloop.daemon.replay.twin import Twin
    from shotloop.optimizer import check_strategy

    strategies = list(dict.fromkeys(strategies or (["auto"] if budgets or options else [])))
    try:
        for strategy in strategies:
            check_strategy(strategy, options)
    except ValueError as error:
        raise InputError(str(error)) from None

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    # The matrices are small, and a run may be using the other cores.
    with threadpool_limits(1), bar:
        twin = Twin(log, until=until, seed=seed)
        budgets = budgets or usual_budgets(twin)
        task = bar.add_task("Running on the twin", total=len(strategies) * runs * max(budgets))
        rows = as_logged(twin, budgets) if strategies else []
        for strategy in strategies:
            rows += trials(twin, strategy, budgets, options, runs, seed, lambda: bar.advance(task))
        return {"log": str(log.path), **twin.described(), "trials": rows}
