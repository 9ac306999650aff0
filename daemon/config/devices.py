"""What the experiment file says of an instrument whose code is not ours."""

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.drivers.device import DeviceOptions
from shotloop.drivers.quantity import Kind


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
