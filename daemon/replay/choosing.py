"""Which simulator a log is fired at. A log may choose among the built-in ones, and nothing else."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from shotloop.daemon.config.experiment import SimulationSpec
from shotloop.daemon.config.parameters import ParameterSpec
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.log.columns import LogError
from shotloop.daemon.log.reader import Log
from shotloop.daemon.objective.outcome import ShotFault
from shotloop.daemon.objective.user_functions import load_function
from shotloop.simulators import SIMULATORS, Simulator, load_simulator


def choose(
    log: Log,
    name: str | None = None,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> SimulationSpec:
    """What the user asked for, with the gaps filled from the simulator that made the log."""
    try:
        maker = SimulationSpec.model_validate(log.header.simulation or {"name": ""})
    except ValidationError:
        raise LogError(f"{log.path} is damaged: its header names no valid simulator") from None
    if name is None and not maker.name:
        raise InputError(
            f"{log.path} was not made by a simulator; name one with --simulator, "
            "or learn a model from the log itself with --twin"
        )
    if name is None and maker.name not in SIMULATORS:
        raise InputError(
            f"{log.path} was made by {maker.name!r}, which is not built in, and replay never runs "
            "code that a log names; if you trust it, give it yourself as --simulator FILE.py:NAME"
        )
    name = name or maker.name
    # One built-in simulator's options mean nothing to any other.
    same_kind = name == maker.name or not {name, maker.name} & SIMULATORS.keys()
    return SimulationSpec(
        name=name,
        seed=maker.seed if seed is None else seed,
        options=(maker.options if same_kind else {}) | dict(options or {}),
    )


def load(spec: SimulationSpec, log: Log) -> Simulator:
    """Raises InputError unless the simulator takes the log's parameters."""
    try:
        simulator = load_simulator(spec.name, spec.seed, spec.options)
    except ValueError as error:
        raise InputError(str(error)) from None
    try:
        simulator.check(log.settings(0, 1)[0])
        _check_meaning(simulator, log)
    except ValueError as error:
        raise InputError(f"{log.path} does not fit {spec.name}: {error}") from None
    return simulator


def load_cost(reference: str) -> Callable[..., Any]:
    """A cost function that the user names, from the working folder."""
    if not reference.rpartition(":")[0].endswith(".py"):
        raise InputError(f"the cost function {reference!r} should be given as FILE.py:NAME")
    try:
        return load_function(reference, Path())
    except ShotFault as error:
        raise InputError(str(error)) from None


def _check_meaning(simulator: Simulator, log: Log) -> None:
    for knob in simulator.parameters:
        logged = ParameterSpec.model_validate(log.header.parameters[knob.name])
        if knob.units and logged.units and knob.units != logged.units:
            raise ValueError(f"the simulator's {knob.name} is in {knob.units}, not {logged.units}")
        if knob.knots and knob.duration and (logged.duration or logged.times):
            even = np.linspace(0, knob.duration, knob.knots)
            if not np.allclose(logged.knot_times, even, rtol=1e-6, atol=0):
                raise ValueError(
                    f"the simulator's {knob.name} has even knots over {knob.duration:g} s, and the "
                    f"log's are at other times, up to {logged.knot_times[-1]:g} s"
                )
