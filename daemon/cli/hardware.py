"""The commands that reach the instruments with no daemon: `check` and `safe`."""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shotloop.daemon.cli.options import AsJson, Config, assignments
from shotloop.daemon.cli.progress import showing_messages
from shotloop.daemon.cli.terminal import table
from shotloop.daemon.core import formatting
from shotloop.daemon.core.errors import InputError

if TYPE_CHECKING:
    from shotloop.daemon.config.experiment import Experiment

logger = logging.getLogger(__name__)


def check(
    config: Config,
    offline: Annotated[bool, typer.Option("--offline", help="Check the file alone.")] = False,
    quantities: Annotated[
        bool, typer.Option("--quantities", help="List quantities in full, with units and ranges.")
    ] = False,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="KNOB=VALUE", help="Say where a stuck or unreadable knob stands."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check an experiment file and read its instruments, moving nothing."""
    from shotloop.daemon.apparatus.preflight import preflight
    from shotloop.daemon.apparatus.starts import declare_positions
    from shotloop.daemon.cli.check_report import quantity_lists, quantity_tables, warm_start_checks
    from shotloop.daemon.config.load import load_experiment
    from shotloop.daemon.core.locks import lock_instruments, require_local
    from shotloop.daemon.core.platform import noting_signals
    from shotloop.daemon.views.common.amounts import count

    experiment = load_experiment(config)
    require_local(experiment.data_folder)
    declare_positions(experiment, assignments(at))
    with (
        contextlib.nullcontext() if offline else lock_instruments(experiment.addresses),
        _as_in_the_apparatus(experiment),
        noting_signals(_interrupt),
    ):
        lines = list(preflight(experiment, offline=offline))
    lines += warm_start_checks(experiment)
    problems = sum(not line.ok for line in lines)
    if as_json:
        checks, tables = [line._asdict() for line in lines], quantity_tables(experiment)
        typer.echo(json.dumps({"ok": not problems, "checks": checks, "quantities": tables}))
    else:
        if listed := quantity_lists(experiment, in_full=quantities):
            typer.echo(listed)
        if lines:
            typer.echo(table([["ok" if ok else "FAIL", key, text] for ok, key, text in lines]))
        size = count(len(experiment.parameters), "parameter")
        size += f", {count(len(experiment.instruments), 'instrument')}"
        typer.echo(
            f"{problems} of these checks failed." if problems else f"{config} is good: {size}."
        )
    raise typer.Exit(bool(problems))


def safe(config: Config, as_json: AsJson = False) -> None:
    """Apply the safe values, with no daemon."""
    from shotloop.daemon.apparatus.hardware_record import HardwareRecord
    from shotloop.daemon.apparatus.unaided import experiments_to_make_safe, make_safe_unaided
    from shotloop.daemon.core.ipc import SafeReport
    from shotloop.daemon.core.platform import noting_signals

    record = HardwareRecord.of(config)
    signals: list[bool] = []
    warned: set[str] = set()

    def go_on(report: SafeReport) -> bool:
        for name in report.failures.keys() - warned:
            logger.warning("%s; trying again", report.failures[name])
            warned.add(name)
        return not (signals and report.failures)

    read_back: dict[str, Any] = {}
    failures: dict[str, str] = {}
    with showing_messages(logging.WARNING), noting_signals(lambda: signals.append(True)):
        experiments = experiments_to_make_safe(config, record)
        for experiment in experiments:
            with _as_in_the_apparatus(experiment):
                report = make_safe_unaided(experiment, record, go_on)
            read_back, failures = read_back | report.read_back, failures | report.failures
            _remember_starts(experiment, report.before)
    if as_json:
        typer.echo(json.dumps({"read_back": read_back, "failures": failures}))
    elif not any(experiment.declares_safe for experiment in experiments):
        typer.echo(f"There is nothing to make safe: {config} declares no safe values.")
    else:
        rows = [["safe", name, formatting.value(found)] for name, found in read_back.items()]
        rows = [row for row in rows if row[1].partition(".")[0] not in failures]
        rows += [["NOT SAFE", name, why] for name, why in failures.items()]
        typer.echo(table(rows) if rows else "The safe values were sent; none can be read back.")
    raise typer.Exit(bool(failures))


def _interrupt() -> None:
    """So that the devices are closed on the way out."""
    raise KeyboardInterrupt


@contextlib.contextmanager
def _as_in_the_apparatus(experiment: "Experiment") -> Iterator[None]:
    """The user's code runs in the file's folder, and what it prints stays out of our output."""
    from shotloop.daemon.core.locks import lock_path

    with contextlib.ExitStack() as stack:
        if experiment.has_foreign_code:
            os.environ["SHOTLOOP_LOCKS"] = str(lock_path("").parent)  # it may have been relative
            with contextlib.suppress(OSError):
                stack.enter_context(contextlib.chdir(experiment.folder))
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield


def _remember_starts(experiment: "Experiment", starts: dict[str, Any]) -> None:
    from shotloop.daemon.core.locks import lock_data_folder
    from shotloop.daemon.service.storage import load_persistent, save_persistent

    # The apparatus is safe, which a full or forbidden data folder must not be able to undo.
    with contextlib.suppress(OSError, InputError), lock_data_folder(experiment.data_folder):
        persistent = load_persistent(experiment.data_folder)
        persistent.starts = starts | persistent.starts
        save_persistent(experiment.data_folder, persistent)
