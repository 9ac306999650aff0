"""Makes an instrument from code that is not ours. The daemon's own process never does."""

import importlib
from collections.abc import Mapping
from contextlib import suppress

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.config.rules import Rules
from shotloop.drivers import Driver, DriverError, Instrument, Quantity
from shotloop.drivers.call_thread import CallThread
from shotloop.drivers.device import DeviceOptions
from shotloop.drivers.loading import BRIDGES, device_class, load_class
from shotloop.drivers.quantity import Kind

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
    driver = spec.build(name, cls)
    _check_table(name, driver.quantities)
    return driver


def _check_table(name: str, table: object) -> None:
    if not isinstance(table, Mapping):
        raise DriverError(f"{name}: the driver's `quantities` must be a dict of Quantity by name")
    for key, row in table.items():
        if not isinstance(row, Quantity):
            raise DriverError(
                f"{name}: the driver's quantity {key!r} must be a Quantity(...) or a setting(...), "
                f"not {row!r:.60}"
            )


def device_options(experiment: Experiment, name: str) -> DeviceOptions:
    spec = experiment.instruments[name]
    read = [each.read for each in experiment.interlocks.values()]
    read += [each.read for each in experiment.shot.readings.values()]
    return DeviceOptions(
        address=spec.address or "",
        arguments=spec.arguments,
        timeout=spec.timeout if "timeout" in spec.model_fields_set else None,
        model=spec.model or "",
        details={key: row.model_dump(exclude_unset=True) for key, row in spec.quantities.items()},
        settings=_kinds_sent(experiment, name),
        readings={key for owner, key in map(split_reference, read) if owner == name},
        backend=spec.backend,
        attributes=spec.attributes,
        identifies=bool(spec.identify),
        has_error_queue=bool(spec.errors),
    )


def _kinds_sent(experiment: Experiment, name: str) -> dict[str, Kind]:
    """For a class that does not say what its quantities take."""
    instrument = experiment.instruments[name]
    kinds: dict[str, Kind] = {
        key: "switch" if isinstance(value, bool) else "any"
        for key, value in (instrument.setup | instrument.safe).items()
    }
    for output in map(experiment.outputs.__getitem__, experiment.knobs_of[name]):
        spec, key = experiment.parameters[output.knob], split_reference(output.reference)[1]
        if spec.kind == "waveform":
            kinds[key] = "waveform"
        elif output.spec.converts:
            kinds[key] = "number"
        else:
            kinds[key] = "any" if spec.choices else "integer" if spec.integer else "number"
    return kinds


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
