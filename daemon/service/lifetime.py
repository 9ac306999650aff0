"""Opens a daemon, and sees that the hardware is safe if an earlier one or this one fails."""

import contextlib
from collections.abc import Iterator

import zmq

from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.daemon.bus.access import bind_bus
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import platform
from shotloop.daemon.core.locks import lock_data_folder, lock_instruments
from shotloop.daemon.service.daemon import Daemon
from shotloop.daemon.service.supervisor import Supervisor


@contextlib.contextmanager
def open_daemon(experiment: Experiment) -> Iterator[Daemon]:
    """Take the data folder, the instruments and the bus, and start the children."""
    settings = experiment.daemon
    keys = experiment.path(settings.keys) if settings.keys else None
    record = HardwareRecord.of(experiment.file or experiment.data_folder)
    platform.raise_descriptor_limit()
    orphans = []
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(lock_data_folder(experiment.data_folder))
            if not record.is_of(experiment):
                # The file has been edited, and may no longer name what was left on.
                _make_safe_if_left_on(record)
            stack.enter_context(lock_instruments(experiment.addresses))
            if experiment.instruments:
                record.store(experiment)
            context = stack.enter_context(zmq.Context())
            bus = stack.enter_context(
                bind_bus(context, settings.bus, keys=keys, allow=settings.allow)
            )
            # The bus's gate judges every connection in its context, and children have no key.
            unguarded = stack.enter_context(zmq.Context())
            supervisor = stack.enter_context(contextlib.closing(Supervisor(unguarded)))
            daemon = Daemon(experiment, bus, supervisor, record)
            stack.enter_context(platform.noting_signals(daemon.note_signal))
            try:
                yield daemon
            except BaseException:
                # Nothing of the main loop can be relied on, so the apparatus is left to itself.
                orphans = daemon.apparatus.child.abandon() if daemon.apparatus else []
                raise
            daemon.announce_exit()
            controller = daemon.manager.controller
            if controller and record.energised and not controller.hardware.failures:
                record.mark(energised=False, left_on=controller.hardware.energised)
    except BaseException:
        with platform.noting_signals(lambda: None):
            for orphan in orphans:
                orphan.wait()
            _make_safe_if_left_on(record)
        raise


def _make_safe_if_left_on(record: HardwareRecord) -> None:
    if record.energised:
        from shotloop.daemon.apparatus.unaided import make_safe_as_recorded

        make_safe_as_recorded(record)
