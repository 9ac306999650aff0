"""The units of a log's columns, as far as the instruments' tables are known in this process."""

from typing import Any

from shotloop.daemon.config.experiment import Experiment


def knob_units(experiment: Experiment) -> dict[str, str]:
    """A knob with no units of its own has those of a quantity that it drives unconverted."""
    return {
        output.knob: experiment.quantity(output.reference).units
        for output in reversed(experiment.outputs.values())
        if experiment.knows(output.reference) and not output.spec.converts
    }


def with_units(
    parameters: dict[str, dict[str, Any]], units: dict[str, str]
) -> dict[str, dict[str, Any]]:
    """A header's parameters, in which units of their own come first."""
    return {k: ({"units": units[k]} if k in units else {}) | v for k, v in parameters.items()}


def reading_units(experiment: Experiment) -> dict[str, str]:
    sources = experiment.context_reads.items()
    units = {k: experiment.quantity(read).units for k, read in sources if experiment.knows(read)}
    for name, reading in experiment.shot.readings.items():
        if not experiment.knows(reading.read):
            continue
        quantity = experiment.quantity(reading.read)
        units[name] = reading.units_from(quantity.units)
        if quantity.kind == "trace" and not reading.reduce:
            units |= {f"{name}.start": "s", f"{name}.interval": "s"}
    return units
