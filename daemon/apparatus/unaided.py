"""Makes safe what a hardware record says was left on. As a program, it takes the record's path."""

import logging
import os
import subprocess
import sys
from pathlib import Path

from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.daemon.apparatus.safe_state import make_safe_unaided
from shotloop.daemon.core import platform
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.locks import InUse

logger = logging.getLogger(__name__)


def make_safe_as_recorded(record: HardwareRecord, *, may_load_drivers: bool = False) -> None:
    """Code that is not ours gets a process of its own, unless `may_load_drivers` is set."""
    try:
        experiment = record.experiment()
        assert experiment is not None
        if experiment.has_foreign_code and not may_load_drivers:
            _in_another_process(record, experiment.folder)
            return
        failures = make_safe_unaided(experiment, record, lambda _: record.energised).failures
    except InUse:
        return
    except InputError as error:
        failures = {"": str(error)}
    for why in failures.values():
        logger.critical("the apparatus is NOT known to be at its safe values: %s", why)


def _in_another_process(record: HardwareRecord, folder: Path) -> None:
    with platform.noting_signals(lambda: None):
        subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(record.path)],
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__,
            cwd=folder if folder.is_dir() else None,
            env=os.environ | {"SHOTLOOP_LOCKS": str(record.path.parent)},
            **platform.own_process_group(),
        )
    if record.energised:
        logger.critical("the apparatus is NOT known to be at its safe values")


if __name__ == "__main__":
    platform.outlive_signals()
    make_safe_as_recorded(HardwareRecord(Path(sys.argv[1])), may_load_drivers=True)
    # A device may have left a thread running, which would keep the process alive.
    os._exit(0)
