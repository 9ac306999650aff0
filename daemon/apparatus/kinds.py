"""The kinds of apparatus differ in one step alone: how a shot is taken once the knobs are set."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from shotloop.daemon.apparatus.user_instruments import Instruments
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import platform
from shotloop.daemon.core.records import Values
from shotloop.daemon.objective.outcome import Acquire
from shotloop.daemon.objective.user_functions import as_logged, load_function

_SCRIPTS = (".py", ".sh", ".m", ".jl", ".r", ".js", ".mjs", ".bat", ".cmd", ".ps1")


def script_of(experiment: Experiment) -> dict[str, str]:
    """The text of the script that a command runs, by its path. It is read for each shot."""
    words = platform.split_command(experiment.shot.command or [])
    for word in (word for word in words if word.lower().endswith(_SCRIPTS)):
        with suppress(OSError):
            return {word: as_logged(experiment.path(word).read_bytes())}
    return {}


def load_acquire(
    experiment: Experiment, instruments: Callable[[Values], Instruments]
) -> Acquire | None:
    """None when the instruments' trigger and readings are the whole shot."""
    shot = experiment.shot
    if shot.command:
        from shotloop.daemon.apparatus.shell import shell_acquire

        return shell_acquire(experiment)
    if shot.files:
        from shotloop.daemon.apparatus.exchange import Exchange

        return Exchange(experiment).acquire
    if not shot.function:
        return None
    function = load_function(shot.function, experiment.folder)

    def acquire(_: int, values: Values) -> Any:
        return function(values, instruments(values)) if experiment.instruments else function(values)

    return acquire
