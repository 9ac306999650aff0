"""Takes one job at a time from the daemon. Its argument is the path of the hardware record."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from shotloop.daemon.apparatus.guard import Guard, raise_alert
from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.daemon.apparatus.job_context import JobContext
from shotloop.daemon.apparatus.loading import preload
from shotloop.daemon.apparatus.unaided import make_safe_unaided
from shotloop.daemon.apparatus.worker import Apparatus
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core import ipc, platform
from shotloop.daemon.core.link import GUARD, Link, Parent
from shotloop.daemon.core.locks import InUse


def main() -> None:
    record = HardwareRecord(Path(sys.argv.pop()))
    guard: Guard | None = None

    def outlive_daemon() -> None:
        # Whoever reads the daemon's output is waiting for its end.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        if guard and guard.in_charge:
            try:
                guard.outlive_daemon()
            finally:
                guard.instruments.close_for_good()
        elif record.energised:
            _stand_in(record)

    parent = Parent(outlive_daemon)
    link: Link[ipc.ToApparatus] = Link(parent, ipc.ToApparatus)
    greeting = link.receive()
    assert isinstance(greeting, ipc.Configure)
    experiment = parse_experiment(greeting.text, Path(greeting.folder), hardware_only=True)
    if experiment.instruments:
        # Loaded now, so that a spare process can make things safe the moment it is needed.
        import shotloop.drivers.transport  # noqa: F401

        preload(experiment)
    context = JobContext(link, experiment)
    apparatus = Apparatus(experiment, context, record)
    guard = apparatus.guard
    guard.start(Link(parent, ipc.ToGuard, GUARD))
    while not isinstance(job := link.receive(), ipc.Configure):
        context.send(apparatus.perform(job))


def _stand_in(record: HardwareRecord) -> None:
    """If the process in charge is too dead or stuck to make things safe, the spare does."""
    time.sleep(platform.LAST_ACT_BEGINS_WITHIN + 0.1)
    if record.energised and (experiment := record.experiment()):
        with suppress(InUse):
            report = make_safe_unaided(experiment, record, lambda _: record.energised)
            if report.read_back or report.failures:
                raise_alert(experiment, report)


if __name__ == "__main__":
    main()
