"""A logged shot as the objective first saw it, for working out its cost again."""

import re

import numpy as np

from shotloop.daemon.core.records import TRACE_PARTS, Header, Shot
from shotloop.daemon.objective.outcome import Outcome
from shotloop.drivers import Trace

# What the log adds to the name of a reading that has changed its kind.
_KIND = re.compile(r"( \((number|text|array|\d-D \w+)\))+$")


def outcome_of(shot: Shot, header: Header, needs: list[str]) -> Outcome:
    """Its arrays are copies. `needs` are the names that the new objective uses."""
    readings = {_KIND.sub("", name): value for name, value in shot.readings.items()}
    outcome = Outcome(readings=readings | shot.readings)
    for name, value in outcome.readings.items():
        if isinstance(value, np.ndarray):
            axis = [shot.readings.get(f"{name}.{part}") for part in TRACE_PARTS]
            match axis:
                case [float() as start, float() as interval, float() as clipped] if value.ndim == 1:
                    outcome.readings[name] = Trace(value.copy(), start, interval, bool(clipped))
                case _:
                    outcome.readings[name] = value.copy()
    if "cost" in needs and not header.objective and shot.status == "ok":
        outcome.cost = shot.cost
    return outcome
