"""Makes an instrument from code that is not ours. The daemon's own process never does."""

import importlib
from contextlib import suppress

from shotloop.daemon.config.devices import device_options
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.rules import Rules
from shotloop.drivers import Driver, DriverError, Instrument
from shotloop.drivers.call_thread import CallThread
from shotloop.drivers.loading import BRIDGES, device_class, load_class

# A user's file may import something as slow as TensorFlow, from a network drive.
LOADING_ALLOWANCE = 300.0


def load_instrument(experiment: Experiment, name: str) -> Instrument:
    """Not yet opened. Raises DriverError."""
    spec, thread = experiment.instruments[name], CallThread(name)
    try:
        # On the device's own thread, as a library may bind itself to the one that imports it.
        cls = thread.call(
            lambda: load_class(spec.driver, experiment.folder), "loading", LOADING_ALLOWANCE
        )
        if not issubclass(cls, Driver):
            kind = device_class(cls)
            spec.check_keys_of(kind)
            return kind(name, cls, device_options(experiment, name), thread)
        spec.check_keys_of(cls)
    except ValueError as error:
        thread.end()
        raise DriverError(f"{name}: {error}") from error
    thread.end()
    return spec.build(name, cls)


def preload(experiment: Experiment) -> None:
    """Import the bridges' packages, so that a spare process is quick to make things safe."""
    for spec in experiment.instruments.values():
        if (package := spec.driver.partition(":")[0].lower()) in BRIDGES:
            with suppress(Exception):  # it is reported when the instrument is opened
                importlib.import_module(f"shotloop.drivers.{package}_bridge")


def late_mistakes(experiment: Experiment) -> list[tuple[str, str]]:
    """The file's mistakes that show only once its instruments' quantities are known."""
    if not experiment.has_foreign_code:
        return []
    return Rules(experiment, lambda *_: True).check_quantities()
