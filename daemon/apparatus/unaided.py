"""Going safe with no daemon. As a program, it takes the path of a hardware record."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.safe_state import apply_safe_state
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.core import platform
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.ipc import SafeReport
from shotloop.daemon.core.locks import InUse, lock_instruments

logger = logging.getLogger(__name__)

RETRY_EVERY = 0.5


def experiments_to_make_safe(config: Path, record: HardwareRecord) -> list[Experiment]:
    """The file; and before it the file as last served, if that was edited with the hardware on."""
    try:
        present = load_experiment(config, hardware_only=True)
    except InputError as error:
        if (served := record.experiment()) is None:
            raise
        logger.warning("%s\nGoing by the file as it was when it was last served.", error)
        return [served]
    with suppress(InputError):
        if record.may_be_on and not record.is_of(present) and (served := record.experiment()):
            return [served, present]
    return [present]


def make_safe_unaided(
    experiment: Experiment, record: HardwareRecord, go_on: Callable[[SafeReport], bool]
) -> SafeReport:
    """With no daemon and no apparatus process. Raises InUse if another program is in charge."""
    return keep_trying(Actuators(InstrumentSet(experiment)), record, go_on)


def keep_trying(
    actuators: Actuators, record: HardwareRecord, go_on: Callable[[SafeReport], bool]
) -> SafeReport:
    """Try until all is safe or `safe_timeout` has passed. `go_on` is asked before each try.

    The instruments are let go between tries, so that a new daemon can take over.
    """
    experiment, report = actuators.experiment, SafeReport()
    deadline = time.monotonic() + experiment.daemon.safe_timeout
    while True:
        with _locked_if_possible(experiment):
            if not go_on(report):
                return report
            latest = apply_safe_state(actuators, {}, report.failures or experiment.instruments)
            actuators.instruments.close()
            if not latest.failures:
                record.mark(energised=False)
        before, read_back = latest.before | report.before, report.read_back | latest.read_back
        report = SafeReport(read_back, latest.failures, before)
        if not report.failures or time.monotonic() > deadline:
            return report
        time.sleep(RETRY_EVERY)


@contextmanager
def _locked_if_possible(experiment: Experiment) -> Iterator[None]:
    """A missing or forbidden lock folder must not keep a coil on."""
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_instruments(experiment.addresses, to_go_safe=True))
        except InUse:
            raise
        except OSError:
            pass
        yield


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
