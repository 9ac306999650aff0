"""The kinds of apparatus differ in one step alone: how a shot is taken once the knobs are set."""

from typing import Any

from shotloop.daemon.apparatus.actuators import Knobs, Wait
from shotloop.daemon.apparatus.user_code import Instruments, load_function
from shotloop.daemon.core.records import Values
from shotloop.daemon.objective.outcome import Acquire


def load_acquire(knobs: Knobs, wait: Wait) -> Acquire | None:
    """None when the instruments' trigger and readings are the whole shot."""
    experiment = knobs.rig.experiment
    shot = experiment.shot
    if shot.command:
        from shotloop.daemon.apparatus.shell import shell_acquire

        return shell_acquire(experiment)
    if shot.files:
        from shotloop.daemon.apparatus.exchange import exchange_acquire

        return exchange_acquire(experiment)
    if not shot.function:
        return None
    function = load_function(shot.function, experiment.folder)

    def acquire(_: int, values: Values) -> Any:
        if experiment.instruments:
            return function(values, Instruments(knobs, values, wait))
        return function(values)

    return acquire
